//! The demo's faults, which come and go.

use std::time::Duration;

use fastrand::Rng;

use super::fault::{Effect, Fault, Place};
use super::site::Site;
use crate::model::Direction;
use crate::units::Moment;

const NEW_FAULT_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub struct DemoFaults {
    rng: Rng,
    next_at: Moment,
}

impl DemoFaults {
    /// Also returns the faults that are active from the start.
    pub fn new(site: &Site, seed: u64) -> (Self, Vec<Fault>) {
        let mut demo = Self {
            rng: Rng::with_seed(seed),
            next_at: Moment::START + NEW_FAULT_INTERVAL / 2,
        };
        let mut faults = Vec::new();
        let first = [
            (Effect::SlowsTo(0.25), Direction::Out, 45.0),
            (Effect::WastesWatts(170.0), Direction::Both, 150.0),
            (Effect::DelaysMicros(4300), Direction::Both, 30.0),
            (Effect::RunsJob, Direction::Both, 90.0),
        ];
        for (does, direction, until) in first.into_iter().take(site.hosts / 3) {
            let at = demo.healthy_host(site, &faults);
            faults.push(Fault {
                until_second: Some(until),
                ..Fault::new(at, does, direction)
            });
        }
        faults.extend(demo.cable(site, &faults).map(|cable| Fault {
            until_second: Some(60.0),
            ..Fault::new(cable, Effect::SlowsTo(0.2), Direction::Both)
        }));
        (demo, faults)
    }

    pub fn update(&mut self, site: &Site, faults: &mut Vec<Fault>, now: Moment) {
        if now < self.next_at {
            return;
        }
        self.next_at = now + NEW_FAULT_INTERVAL;
        faults.retain(|fault| fault.is_active(now));
        // Most hosts must stay healthy, or there are no peers to compare with.
        if faults.len() * 3 >= site.hosts {
            return;
        }
        let host = self.healthy_host(site, faults);
        let cable = self.cable(site, faults);
        let share = 0.15 + 0.4 * self.rng.f64();
        let (at, does, direction) = match (self.rng.u8(..10), cable) {
            (0, _) => (host, Effect::SlowsTo(share), Direction::Out),
            (1, _) => (host, Effect::SlowsTo(share), Direction::In),
            (2, Some(cable)) => (cable, Effect::SlowsTo(share.min(0.5)), Direction::Both),
            (3, Some(cable)) => (cable, Effect::Loses(0.02 + share / 10.0), Direction::Both),
            (4, _) => (host, Effect::Loses(share / 10.0), Direction::In),
            (5, _) => (
                host,
                Effect::DelaysMicros(self.rng.u64(800..5000)),
                Direction::Both,
            ),
            (6, _) => (
                host,
                Effect::WastesWatts(80.0 + 200.0 * share),
                Direction::Both,
            ),
            (7, _) => (host, Effect::DropsPacketsOver(1400), Direction::In),
            (8, _) => (host, Effect::Dies, Direction::Both),
            _ => (host, Effect::RunsJob, Direction::Both),
        };
        let from_second = now.since_start().as_secs_f64();
        let until_second = Some(from_second + 40.0 + 40.0 * self.rng.f64());
        faults.push(Fault {
            from_second,
            until_second,
            ..Fault::new(at, does, direction)
        });
    }

    /// `None` on a flat site, and while another cable is at fault.
    fn cable(&mut self, site: &Site, faults: &[Fault]) -> Option<Place> {
        let is_on_cable = |fault: &Fault| matches!(fault.at, Place::Cable(_));
        let topology = site
            .topology()
            .filter(|_| !faults.iter().any(is_on_cable))?;
        let cables = Vec::from_iter(topology.cables());
        self.rng.choice(cables).map(Place::Cable)
    }

    fn healthy_host(&mut self, site: &Site, faults: &[Fault]) -> Place {
        loop {
            let place = Place::Host(self.rng.u32(1..=site.hosts as u32));
            if faults.iter().all(|fault| fault.at != place) {
                return place;
            }
        }
    }
}
