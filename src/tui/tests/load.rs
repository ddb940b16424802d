//! The screen under `--load`, on the simulator.

use std::time::{Duration, SystemTime};

use super::TestScreen;
use super::fixture::at;
use crate::model::Direction;
use crate::sim::{Effect, Fault, Place, Setup, Simulation, Site};
use crate::survey::{Event, Mode, Request};
use crate::tui::UserRequest;

/// Four racks, of which the second has lost half of its uplinks.
fn start(load_seconds: u64) -> (Simulation, TestScreen) {
    let site = Site {
        rack_size: 4,
        racks_configured: true,
        uplink_mbps: Some(100_000),
        glitches: 0.0,
        ..Site::default()
    };
    let fault = Fault::new(Place::Uplink(2), Effect::LosesUplinks(0.5), Direction::Both);
    let mut setup = Setup::new(site, vec![fault], 1);
    setup.settings.load = Some(Duration::from_secs(load_seconds));
    let simulation = Simulation::new(setup, Mode::Watch(None), SystemTime::UNIX_EPOCH);
    let ui = TestScreen::new(simulation.survey().cluster().clone()).sized(240, 67);
    (simulation, ui)
}

impl TestScreen {
    fn at_second(&mut self, simulation: &mut Simulation, second: u64) -> &mut Self {
        simulation.run_until(at(second)).unwrap();
        (self.cluster, self.now) = (simulation.survey().cluster().clone(), simulation.now());
        self
    }
}

#[test]
fn the_maps_follow_a_load_and_then_the_probes_go_on() {
    let (mut simulation, mut ui) = start(40);
    ui.at_second(&mut simulation, 4)
        .shows(&["measuring"])
        .hides(&["no verdict", "Bandwidth under load"]);
    let under_load = [
        "Latency under load",
        "Bandwidth under load",
        "full load 0:",
        "x stop load",
    ];
    ui.at_second(&mut simulation, 40)
        .shows(&under_load)
        .shows(&["1 finding", "12G"]);
    let before = ui.at_second(&mut simulation, 70).cluster.traffic();
    ui.hides(&under_load)
        .hides(&["ended early"])
        .shows(&["1 finding"]);
    assert!(ui.at_second(&mut simulation, 80).cluster.traffic() > before);
    ui.press("n").shows(&under_load[..2]);
}

#[test]
fn x_stops_the_load_within_a_step() {
    let (mut simulation, mut ui) = start(60);
    ui.at_second(&mut simulation, 2).press("x");
    ui.at_second(&mut simulation, 20).press("x");
    assert_eq!(ui.requests, [UserRequest::StopLoad]);
    simulation
        .handle(Event::Request(Request::StopLoad), |_, _| {})
        .unwrap();
    ui.at_second(&mut simulation, 22)
        .shows(&["--load ended early"])
        .hides(&["full load 0:"]);
}
