//! What keys do, and what holds in every view.

use std::time::Duration;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::buffer::Buffer;

use super::TestScreen;
use super::fixture::{RATE, at, burst, connecting, healthy, power};
use super::incident::{POWER_WASTER, SLOW_SENDER, every_state, incident, on_leaves};
use crate::model::settings::{Origin, Probes};
use crate::model::{
    BaselinePair, Change, Cluster, HostId, Kind, LogTopic, Note, Pair, RailId, RunStage, Topic,
    Transport, TypicalRate,
};
use crate::tui::theme::{Charset, Depth};
use crate::tui::{DisplayMode, Playback, UserRequest};
use crate::units::BitsPerSec;
use crate::wire::power::{Draw, PowerSample};

/// The keys that lead from the map to each view.
const VIEWS: [&str; 11] = ["", "n\n", "ni", "v", "e", "?", "f", "2", "3", "g", "m"];

fn click(column: u16, row: u16) -> Event {
    Event::Mouse(MouseEvent {
        kind: MouseEventKind::Down(MouseButton::Left),
        column,
        row,
        modifiers: KeyModifiers::NONE,
    })
}

fn without_colour(cluster: Cluster) -> TestScreen {
    TestScreen::with(
        cluster,
        Depth::None,
        Charset::Unicode,
        DisplayMode::Interactive,
    )
}

/// The cells that stand out, in a screen without colour.
fn bright_cells(ui: &mut TestScreen) -> usize {
    let text = ui.text();
    let rows = text.lines().filter(|line| line.starts_with('│'));
    rows.map(|row| row.matches(['▒', '▓', '█']).count()).sum()
}

#[test]
fn sixteen_long_names_and_three_panels_fit_the_smallest_usual_terminal() {
    let mut cluster = incident(16, 1);
    for host in cluster.hosts_mut() {
        host.spec.name = format!("compute-hall2-{}.hpc.example.org", host.spec.name);
    }
    let mut ui = TestScreen::new(cluster);
    ui.shows(&["16/16", "Latency", "Bandwidth", "Power", "310 W"]);
    for number in 1..=16 {
        ui.shows(&[&format!("compute-hall2-n{number:02} ")]);
    }
}

#[test]
fn a_healthy_fabric_is_calm_until_it_falls_short_of_the_configured_rate() {
    let mut ui = without_colour(healthy(16, 1, 15));
    assert_eq!(bright_cells(&mut ui), 0);
    ui.cluster.settings_mut().expect_bandwidth = Some(BitsPerSec::from_mbps(400));
    ui.cluster.rails_mut()[0].typical.rates[0].line_rate = ui.cluster.settings().expect_bandwidth;
    assert_eq!(
        bright_cells(&mut ui),
        239,
        "all but the one under the cursor"
    );
    ui.shows(&["376"]);
}

#[test]
fn each_pair_is_compared_with_pairs_of_its_speed() {
    let mut cluster = healthy(16, 1, 15);
    let (rail, slow) = (RailId(0), BitsPerSec::from_mbps(20));
    cluster.hosts_mut()[0].ports[0].facts.link.speed = Some(slow);
    cluster.rails_mut()[0]
        .typical
        .rates
        .push(TypicalRate::new(Some(slow), slow));
    for peer in (1..16).map(HostId) {
        cluster.apply(&burst(rail, Pair::new(HostId(0), peer), slow), at(10));
    }
    assert_eq!(bright_cells(&mut without_colour(cluster)), 0);
}

#[test]
fn one_stray_reading_lights_no_block_but_two_do_and_zoom_opens_it() {
    let mut ui = without_colour(healthy(1024, 1, 64));
    for (to, rate, bright) in [(123, 0.2, 0), (124, 0.3, 1)] {
        let pair = Pair::new(HostId(700), HostId(to));
        ui.cluster
            .apply(&burst(RailId(0), pair, RATE * rate), at(10));
        ui.frame();
        assert_eq!(bright_cells(&mut ui), bright);
    }
    ui.press("\tjjjjjjjjjjll")
        .shows(&["n0701 → n0124", "38 Mb/s"]);
    ui.press("++++++++")
        .shows(&["n0701 → n0124", "█38█"])
        .hides(&["worst of"]);
}

#[test]
fn a_large_map_is_folded_over_several_frames_and_then_kept_current() {
    let mut ui = without_colour(healthy(512, 1, 200));
    let mut buffer = Buffer::empty(ui.area);
    let (screen, snapshot) = ui.parts();
    screen.draw(snapshot, Duration::ZERO, &mut buffer);
    assert!(ui.screen.is_unfinished());
    assert_eq!(bright_cells(&mut ui), 0);
    for pair in [0, 1].map(|to| Pair::new(HostId(511), HostId(to))) {
        ui.cluster
            .apply(&burst(RailId(0), pair, RATE * 0.2), at(11));
    }
    assert!((0..4).any(|_| bright_cells(&mut ui) == 1));
}

#[test]
fn a_cell_shows_its_worst_rail_and_brackets_step_through_them() {
    let mut ui = TestScreen::new(incident(8, 2));
    ui.press("\tjj")
        .shows(&["worst of 2", "n03 → n02  on fab1  48 Mb/s"]);
    ui.press("]")
        .shows(&["rail 1/2 fab0"])
        .hides(&["fab1  48 Mb/s"]);
    ui.press("]").shows(&["rail 2/2 fab1", "fab1  48 Mb/s"]);
    ui.press("]")
        .shows(&["worst of 2"])
        .press("[")
        .shows(&["rail 2/2"]);
}

#[test]
fn n_goes_round_the_findings_and_r_retests_the_pair_there() {
    let mut ui = TestScreen::new(incident(16, 1));
    ui.press("/n1\nn")
        .shows(&["n03 → ", "→ check its cable"])
        .press("r");
    assert!(matches!(ui.requests[..], [UserRequest::Retest(_, pair)] if pair.from == SLOW_SENDER));
    ui.press("n").shows(&["n16 → ", "900 µs"]);
    ui.press("n").shows(&["n02  310 W", "→ remove idle=poll"]);
    ui.press("n")
        .shows(&["n03 → "])
        .press("N")
        .shows(&["n02  310 W"]);
}

#[test]
fn a_cleared_finding_leaves_the_map_and_stays_in_the_log() {
    let mut ui = TestScreen::new(incident(16, 1)).sized(200, 50);
    let seen = &mut ui.press("n").cluster.verdict_mut().findings[0];
    seen.cleared = Some(at(12));
    let (topic, text) = (LogTopic::Cleared, seen.finding.summary.clone());
    ui.cluster.apply(&Change::Log { topic, text }, at(12));
    ui.hides(&["n03 sends at", "48M"])
        .shows(&["09:30:12  cleared: n03", "09:30:05  fault: n16", "~ stale"])
        .press("e")
        .shows(&["09:30:04  found    n03 sends at"]);
}

#[test]
fn a_good_reading_from_before_a_finding_gives_way_to_it_and_a_later_one_shows() {
    let mut ui = TestScreen::new(incident(16, 1));
    let pair = Pair::new(SLOW_SENDER, HostId(1));
    ui.cluster.apply(&burst(RailId(0), pair, RATE), at(10));
    ui.press("\tjj").hides(&["affected"]);
    ui.cluster.verdict_mut().findings[0].returned = Some(at(11));
    ui.shows(&["n03 → n02  affected by a finding"]);
    ui.cluster.apply(&burst(RailId(0), pair, RATE), at(12));
    ui.hides(&["affected"]);
}

#[test]
fn probes_that_fail_are_blocked_where_the_finding_calls_them_that() {
    let mut ui = TestScreen::new(every_state());
    ui.press("\tjjjjjjjjj").shows(&["failed: out of sockets"]);
    let mut seen = crate::model::fixture::slow_host();
    (seen.finding.kind, seen.finding.hosts) = (Kind::Blocked, vec![HostId(9)]);
    ui.cluster.verdict_mut().findings.push(seen);
    ui.shows(&["blocked: out of sockets"]).hides(&["!!!"]);
}

#[test]
fn a_hint_names_only_a_flag_that_the_command_takes_and_a_kiosk_names_none() {
    let mut cluster = healthy(4, 1, 3);
    let notes = [
        "most pairs; --all-pairs probes all",
        "n1: busy; try --force-load",
    ];
    cluster.verdict_mut().not_tested = notes.map(|text| Note::new(Topic::Run, text)).into();
    let mut ui = TestScreen::new(cluster.clone());
    ui.screen = ui.screen.without_hints_at(vec!["--all-pairs".into()]);
    ui.shows(&["most pairs", "--force-load"])
        .hides(&["--all-pairs"]);
    TestScreen::with(cluster, Depth::Full, Charset::Unicode, DisplayMode::Kiosk)
        .shows(&["most pairs", "n1: busy"])
        .hides(&["--"]);
}

#[test]
fn a_click_moves_the_cursor_and_a_second_inspects() {
    let mut ui = TestScreen::new(incident(16, 1));
    let text = ui.text();
    let row = text.lines().position(|line| line.contains("n05")).unwrap();
    let column = text
        .lines()
        .nth(row + 2)
        .unwrap()
        .chars()
        .position(|c| c == '╲')
        .unwrap();
    let event = click(column as u16, row as u16);
    ui.send(&event);
    ui.shows(&["n05 → n07"])
        .hides(&["Round trips"])
        .send(&event);
    ui.shows(&["n05 → n07", "n07 → n05", "Round trips"]);
}

#[test]
fn the_filter_takes_parts_globs_ranges_and_racks() {
    for (filter, hosts) in [
        ("N1", 7),
        ("*5", 2),
        ("n[03-06,16]", 5),
        ("r2", 8),
        ("n01,n02", 2),
        ("q", 0),
    ] {
        let mut ui = TestScreen::new(incident(16, 1));
        ui.press("/")
            .press(filter)
            .shows(&[&format!("  {hosts} hosts")]);
        assert_eq!(ui.requests, []);
        ui.press("\n\x1b").shows(&["n01", "n16"]);
    }
}

#[test]
fn sorting_brings_the_culprits_or_the_highest_draw_to_the_top() {
    let mut ui = TestScreen::new(incident(16, 1));
    assert_eq!(
        ui.press("s").screen.state.rows.hosts()[..3],
        [SLOW_SENDER, HostId(15), POWER_WASTER]
    );
    assert_eq!(
        ui.press("s").screen.state.rows.hosts()[..2],
        [POWER_WASTER, SLOW_SENDER]
    );
}

#[test]
fn asymmetry_and_change_compare_with_the_way_back_and_the_baseline() {
    let mut ui = TestScreen::new(incident(16, 1));
    ui.press("jjmmmmm")
        .shows(&["asymmetry -75%"])
        .press("m")
        .shows(&["--baseline"]);
    let before = BaselinePair {
        pair: Pair::new(SLOW_SENDER, POWER_WASTER),
        network: "10.2.0.0/16".into(),
        from_port: None,
        transport: Transport::Tcp,
        rate: Some(RATE * 0.5),
        p50: None,
    };
    ui.cluster.settings_mut().baseline = Some(vec![before].into());
    ui.shows(&["bandwidth change -50%"]);
}

#[test]
fn the_cursor_explains_each_state() {
    let mut ui = TestScreen::new(every_state());
    ui.now = at(75);
    ui.press("\tllllllllllllllj").shows(&["stale: 65 s ago"]);
    for words in [
        "busy: latency only",
        "CPU-bound",
        "blocked: ",
        "failed: out of sockets",
        "not connected: ",
        "n14 is down",
    ] {
        ui.press("jj").shows(&[words]);
    }
    ui.hides(&["no findings"]);
    ui.shows(&["14/16", "n[14-15]: the connection timed out"]);
    ui.sized(200, 50).press("f").shows(&["≥96M"]);
}

#[test]
fn missing_watts_are_explained_once_and_are_never_zero() {
    let mut ui = TestScreen::new(healthy(8, 1, 7)).sized(120, 30);
    ui.cluster.verdict_mut().not_tested = vec![Note::new(
        Topic::MissingWatts,
        "the power of n01: energy_uj is closed",
    )];
    for host in ui.cluster.host_ids() {
        let sample = Box::new(PowerSample {
            draw: Draw::Unknown("energy_uj is closed".into()),
            ..PowerSample::default()
        });
        ui.cluster.apply(&Change::Power { host, sample }, at(11));
        let text = ui.hides(&[" 0 W"]).text();
        assert_eq!(text.matches("energy_uj").count(), 1, "{text}");
    }
    ui.shows(&["n[01-08]"]);
}

#[test]
fn local_agents_share_one_sensor_so_their_watts_are_not_added() {
    let mut ui = TestScreen::new(healthy(4, 1, 3)).sized(200, 50);
    for host in ui.cluster.host_ids() {
        ui.cluster.apply(&power(host, 111.0, 0.0), at(11));
    }
    ui.shows(&["444 W total"]).cluster.settings_mut().origin = Origin::Local;
    ui.shows(&["111 W on this machine"]).hides(&["444 W"]);
}

#[test]
fn the_excess_has_its_yearly_cost() {
    let mut ui = TestScreen::new(incident(16, 1)).sized(200, 50);
    ui.cluster.settings_mut().price_per_kwh = "$0.2".parse().ok();
    ui.shows(&["1,490 kWh", "298"]);
}

#[test]
fn a_stopped_recording_is_shown_before_any_finding() {
    let mut ui = TestScreen::new(incident(16, 1));
    ui.cluster.verdict_mut().notes.push(Note::new(
        Topic::RecordingStopped,
        "the recording stopped: the disk is full",
    ));
    ui.shows(&["the disk is full"])
        .press("nnn")
        .shows(&["the disk is full"]);
}

#[test]
fn no_clean_verdict_comes_before_the_first_sweep_and_unprobed_panels_say_why() {
    let mut ui = TestScreen::new(healthy(4, 1, 3));
    ui.shows(&["no findings"])
        .cluster
        .verdict_mut()
        .status
        .stage = RunStage::FirstSweep;
    ui.hides(&["no findings"]).cluster.settings_mut().probes = Probes::Passive;
    ui.shows(&["Not probed", "passive"]);
}

#[test]
fn an_incomplete_verdict_is_no_all_clear_and_gives_its_reason() {
    let mut ui = TestScreen::new(healthy(4, 1, 3));
    ui.cluster.verdict_mut().status.unexplained_pairs = 2;
    let reason = "no finding explains the bad readings of 2 pairs";
    ui.shows(&["no verdict", reason]).hides(&["no findings"]);
    ui.press("v").shows(&["No verdict at present", reason]);
}

#[test]
fn a_simulation_is_labelled_in_every_view_and_in_its_replay() {
    for (keys, (width, height)) in itertools::iproduct!(VIEWS, [(9, 1), (32, 9), (80, 24)]) {
        let mut ui = TestScreen::new(incident(16, 1)).sized(width, height);
        ui.hides(&["simulated"]).cluster.settings_mut().origin = Origin::Simulated;
        ui.press(keys).shows(&["simulated"]);
        ui.playback = Playback::Replay {
            length: at(90),
            speed: 1.0,
        };
        ui.shows(&["simulated"]);
    }
}

#[test]
fn a_kiosk_masks_names_tours_findings_and_views_and_ignores_all_keys_but_ctrl_c() {
    let mut ui = TestScreen::with(
        incident(16, 1),
        Depth::Full,
        Charset::Unicode,
        DisplayMode::Kiosk,
    )
    .sized(200, 50);
    for stop in [
        "host03 → ",
        "host16 → ",
        "host02  310 W",
        "SWITCH PORT",
        "host03 → ",
    ] {
        ui.press("q?v/\n").shows(&[stop, "host02 is back"]);
        ui.hides(&["n0", "n1", "r1", "10.2."]).uptime += Duration::from_secs(6);
    }
    ui.send(&Event::Key(KeyEvent::new(
        KeyCode::Char('c'),
        KeyModifiers::CONTROL,
    )));
    assert_eq!(ui.requests, [UserRequest::Quit]);
}

#[test]
fn text_from_hosts_stays_text_and_the_ascii_form_is_ascii() {
    let escapes = "\x1b]0;x\x07\u{9b}2J\u{202e}\r\n";
    for keys in VIEWS {
        let mut cluster = on_leaves(16);
        let mut cabling = Box::new(cluster.cabling().clone());
        cabling.switches[0].name.push_str(escapes);
        cabling.host_cables[0].to.port = Some(escapes.into());
        cluster.apply(&Change::Cabling(cabling), at(10));
        cluster.hosts_mut()[2].spec.name.push_str(escapes);
        cluster.hosts_mut()[2].ports[0].facts.name.push_str(escapes);
        cluster.rails_mut()[0].layout.port_name.push_str(escapes);
        cluster.verdict_mut().findings[0].finding.summary = escapes.into();
        cluster.apply(
            &Change::Down {
                host: HostId(0),
                reason: escapes.into(),
            },
            at(11),
        );
        cluster.apply(
            &Change::Log {
                topic: LogTopic::Info,
                text: escapes.into(),
            },
            at(11),
        );
        let frame = TestScreen::new(cluster).sized(200, 50).press(keys).frame();
        assert!(
            frame
                .content
                .iter()
                .all(|cell| crate::text::printable(cell.symbol()) == cell.symbol())
        );

        let mut plain = TestScreen::with(
            on_leaves(16),
            Depth::Full,
            Charset::Ascii,
            DisplayMode::Interactive,
        )
        .sized(200, 50);
        let text = plain
            .press(keys)
            .text()
            .replace("? help", "")
            .replace("?  this help", "");
        assert!(text.is_ascii() && !text.contains('?'), "{text}");
    }
}

#[test]
fn any_keys_and_clicks_at_any_size_cause_no_panic() {
    let keys: Vec<_> = "hjkl\n\n\x1b\x1b\tinNrmM[]++-/sSfvet?0g12233x"
        .chars()
        .collect();
    let clusters = [
        connecting(3),
        healthy(1, 1, 0),
        incident(5, 2),
        every_state(),
        incident(150, 1),
        on_leaves(20),
        on_leaves(300),
    ];
    for (seed, cluster) in (0..).zip(clusters) {
        let mut random = fastrand::Rng::with_seed(seed);
        let depth = [Depth::Full, Depth::None][seed as usize % 2];
        let mut ui = TestScreen::with(cluster, depth, Charset::Unicode, DisplayMode::Interactive);
        for _ in 0..400 {
            let [width, height] =
                [300.0, 80.0].map(|most| 1 + (random.f64().powi(2) * most) as u16);
            ui = ui.sized(width, height);
            ui.press(&random.choice(&keys).unwrap().to_string());
            ui.send(&click(random.u16(..width), random.u16(..height)));
        }
        ui.sized(80, 24)
            .press("\x1b\x1b\x1b\x1b\x1b\x1b\x1b\x1b")
            .shows(&["╭ Power"]);
    }
}

#[test]
fn a_kiosk_tours_at_any_size() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut ui = TestScreen::with(
        on_leaves(40),
        Depth::Full,
        Charset::Unicode,
        DisplayMode::Kiosk,
    );
    for _ in 0..150 {
        ui = ui.sized(random.u16(1..260), random.u16(1..70));
        ui.hides(&["leaf2", "spine3"]).uptime += Duration::from_secs(6);
    }
}
