//! Random faults in random, noisy clusters: each must be named, and nothing else.
//!
//! `FABTOP_PLANTED_RUNS=1000` gives the miss and false-alarm rates that the docs state.

use std::ops::Range;

use fabtop::hostlist::fold;
use fabtop::model::{Direction, HostId, RunOutcome};
use fabtop::sim::{Effect, Fault, Place, Setup, Site};
use fastrand::Rng;

use crate::{check, lines};

const RUNS: u64 = 80;

/// As many as `FABTOP_PLANTED_RUNS` says, or that range of them.
pub fn seeds(default: u64) -> Range<u64> {
    let asked = std::env::var("FABTOP_PLANTED_RUNS").unwrap_or(default.to_string());
    let (first, end) = asked.split_once("..").unwrap_or(("0", &asked));
    first.parse().unwrap()..end.parse().unwrap()
}

struct Planting {
    site: Site,
    faults: Vec<Fault>,
    expected: Vec<String>,
    /// Hosts that no fault has touched yet.
    sound: Vec<u32>,
}

impl Planting {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Sizes are spread evenly on a log scale, and the first seeds take both ends.
        let exponent = [0.0, 1.0]
            .get(seed as usize)
            .copied()
            .unwrap_or_else(|| rng.f64());
        let hosts = (3.0 * (512.0_f64 / 3.0).powf(exponent)).round() as usize;
        let has_racks = hosts >= 9 && rng.u8(..4) > 0;
        let rack_size = if has_racks {
            rng.usize(3..=(hosts / 3).min(40))
        } else {
            usize::MAX
        };
        let mut site = Site {
            hosts,
            rack_size,
            racks_configured: has_racks && rng.bool(),
            ..Site::default()
        };
        if has_racks && rng.bool() {
            site.uplink_mbps = Some(site.port_mbps * rack_size as u64 / 3);
        }
        let mut sound: Vec<_> = (1..=hosts as u32).collect();
        rng.shuffle(&mut sound);
        let mut planting = Self {
            site,
            faults: Vec::new(),
            expected: Vec::new(),
            sound,
        };
        for _ in 0..rng.usize(..=(hosts / 5).clamp(1, 3)) {
            planting.plant(&mut rng);
        }
        planting.expected.sort();
        planting
    }

    fn plant(&mut self, rng: &mut Rng) {
        let host = self.sound.pop().unwrap();
        let direction = rng
            .choice([Direction::Out, Direction::In, Direction::Both])
            .unwrap();
        let slows = Effect::SlowsTo(0.1 + 0.65 * rng.f64());
        let has_uplink_fault = self
            .faults
            .iter()
            .any(|fault| matches!(fault.at, Place::Uplink(_)));
        let has_slow_fault = self
            .faults
            .iter()
            .any(|fault| matches!(fault.does, Effect::SlowsTo(_)));
        let rack = self.site.rack(HostId(host - 1)) + 1;
        let sound_mates = self
            .sound
            .iter()
            .filter(|&&mate| self.site.rack(HostId(mate - 1)) + 1 == rack);
        let is_sound_rack = sound_mates.count() + 1 == self.site.rack_size;
        let (at, does, direction, kind) = match rng.u8(..10) {
            // Only in a small cluster is every pair probed. A wider fault of the same rate would cover it.
            0 | 1 if self.site.hosts <= 64 && !has_uplink_fault => (
                Place::Link(host, self.sound.pop().unwrap()),
                slows,
                Direction::Out,
                "slow_link",
            ),
            2 | 3 if is_sound_rack && !has_slow_fault => {
                self.sound
                    .retain(|&host| self.site.rack(HostId(host - 1)) + 1 != rack);
                (Place::Uplink(rack), slows, direction, "slow_uplink")
            }
            4 => (
                Place::Host(host),
                Effect::Loses(0.01 + 0.04 * rng.f64()),
                direction,
                "loss",
            ),
            5 => (
                Place::Host(host),
                Effect::DelaysMicros(rng.u64(1000..6000)),
                Direction::Both,
                "latency",
            ),
            6 => (
                Place::Host(host),
                Effect::DropsPacketsOver(rng.u16(600..1490)),
                direction,
                "mtu",
            ),
            7 if self.faults.is_empty() => (
                Place::Host(host),
                Effect::Firewall,
                Direction::In,
                "blocked",
            ),
            8 if self.site.hosts > 3 && self.faults.is_empty() => (
                Place::Host(host),
                Effect::Dies,
                Direction::Both,
                "unreachable",
            ),
            _ => (Place::Host(host), slows, direction, "slow_host"),
        };
        self.faults.push(Fault::new(at, does, direction));
        self.expected.push(match kind {
            "slow_link" | "latency" | "unreachable" => format!("{kind} {}", self.names(at)),
            _ => format!("{kind} {} {direction}", self.names(at)),
        });
    }

    fn names(&self, place: Place) -> String {
        let hosts = HostId::all(self.site.hosts).filter(|&host| match place {
            Place::Host(own) => host.0 + 1 == own,
            Place::Link(from, to) => [from, to].contains(&(host.0 + 1)),
            Place::Uplink(rack) | Place::Rack(rack) => self.site.rack(host) + 1 == rack,
            _ => unreachable!("nothing is planted at {place:?}"),
        });
        let names: Vec<_> = hosts.map(|host| self.site.name(host)).collect();
        fold(names.iter().map(String::as_str))
    }
}

#[test]
fn planted_faults_are_named_and_nothing_else_is() {
    let seeds = seeds(RUNS);
    let runs = seeds.end - seeds.start;
    let (mut planted, mut missed, mut false_alarms, mut healthy, mut alarmed) = (0, 0, 0, 0, 0);
    let mut wrong_exits = 0;
    for seed in seeds {
        let Planting {
            site,
            faults,
            expected,
            ..
        } = Planting::new(seed);
        let (cluster, _) = check(Setup::new(site.clone(), faults.clone(), seed));
        let found = lines(&cluster, cluster.verdict().findings.iter());
        let is_one_slow_pair = matches!(&expected[..], [only] if only.starts_with("slow_link"));
        let passes = cluster.outcome() == RunOutcome::Clean;
        wrong_exits += usize::from(passes != expected.is_empty() && !is_one_slow_pair);
        planted += expected.len();
        missed += expected.iter().filter(|line| !found.contains(line)).count();
        false_alarms += found.iter().filter(|line| !expected.contains(line)).count();
        healthy += usize::from(expected.is_empty());
        alarmed += usize::from(expected.is_empty() && !found.is_empty());
        if found != expected || passes != expected.is_empty() {
            println!(
                "seed {seed}: {site:?}\n  {faults:?}\n  expected {expected:?}\n  found    {found:?}\n  {:?}",
                cluster.verdict().not_tested
            );
        }
    }
    println!(
        "{runs} runs: {missed} of {planted} faults missed, {false_alarms} false findings; {alarmed} of {healthy} healthy clusters had one; {wrong_exits} wrong exit codes"
    );
    // A long series is for counting: it may hold the rare miss that the docs own up to.
    let allowed = if runs > RUNS { planted / 200 } else { 0 };
    assert_eq!(wrong_exits, 0);
    assert!(planted > 0 && missed <= allowed && false_alarms <= allowed);
}
