//! One random cable or switch fault, or none, in random leaf-spine fabrics of two and three tiers.
//!
//! `FABTOP_PLANTED_RUNS` sets the seeds, as for the faults of hosts.

use fabtop::model::{Culprit, Direction, Finding, Kind, RunOutcome};
use fabtop::sim::{Answers, Effect, Fabric, Fault, Names, Place, Setup, Site, Switch};
use fastrand::Rng;

use crate::check;
use crate::planted::seeds;

const RUNS: u64 = 60;

/// Sizes are spread evenly on a log scale. The default seeds take both ends, and else small fabrics.
fn size(seed: u64, rng: &mut Rng) -> usize {
    let exponent = match seed {
        0 => 0.0,
        1 => 1.0,
        2..RUNS => 0.55 * rng.f64(),
        _ => rng.f64(),
    };
    (9.0 * (2048.0_f64 / 9.0).powf(exponent)).round() as usize
}

/// Each spine and core has three switches or more around it, or no probe could tell it from a cable.
fn random_site(hosts: usize, rng: &mut Rng) -> Site {
    let rack_size = rng.usize((hosts / 128).max(3)..=(hosts / 3).min(32));
    let leaves = hosts / rack_size;
    let has_pods = leaves > 32 || (leaves >= 6 && rng.bool());
    let leaves_per_pod = has_pods.then(|| rng.usize(2..=(leaves / 3).min(8)));
    let full_uplinks = (rack_size as f64 / (1.0 + 2.0 * rng.f64())).ceil().max(2.0) as usize;
    let spines = rng.usize(2..=full_uplinks.min(8));
    let site = Site::default();
    let fabric = Fabric {
        spines,
        leaves_per_pod,
        cores_per_plane: leaves_per_pod.unwrap_or_default(),
        cable_mbps: Some(site.port_mbps * full_uplinks as u64 / spines as u64),
        answers: rng.choice([Answers::Ingress, Answers::Loopback]).unwrap(),
        names: (rng.choice([Names::Unknown, Names::Configured, Names::Dns])).unwrap(),
        ..Fabric::default()
    };
    Site {
        hosts: (leaves - leaves % leaves_per_pod.unwrap_or(1)) * rack_size,
        rack_size,
        racks_configured: rng.bool(),
        fabric: Some(fabric),
        ..site
    }
}

/// What must never make a finding, though it may keep a cable from being named.
fn make_awkward(fabric: &mut Fabric, rng: &mut Rng) {
    let odd = [Answers::Random, Answers::Silent, Answers::Stray];
    if rng.bool() {
        fabric.answers = rng.choice(odd).unwrap();
    }
    if rng.u8(..4) == 0 {
        fabric.parallel_cables = 2;
    }
}

fn random_fault(site: &Site, rng: &mut Rng) -> (Fault, Kind) {
    let topology = site.topology().unwrap();
    let cable = rng.choice(Vec::from_iter(topology.cables())).unwrap();
    let at = match rng.u8(..4) {
        0 => Place::Switch(cable.upper),
        _ => Place::Cable(cable),
    };
    let direction = (rng.choice([Direction::Out, Direction::In, Direction::Both])).unwrap();
    // A delay in one direction adds half as much to a round trip.
    let least_micros = if direction == Direction::Both {
        1000
    } else {
        2000
    };
    let (does, kind) = match rng.u8(..5) {
        0 => (Effect::SlowsTo(0.1 + 0.4 * rng.f64()), Kind::SlowUplink),
        1 => (Effect::Loses(0.02 + 0.04 * rng.f64()), Kind::Loss),
        2 => (
            Effect::DelaysMicros(rng.u64(least_micros..6000)),
            Kind::Latency,
        ),
        3 => (Effect::DropsPacketsOver(rng.u16(600..1490)), Kind::Mtu),
        _ => (Effect::Outage, Kind::Blocked),
    };
    (Fault::new(at, does, direction), kind)
}

fn names_exactly(finding: &Finding, site: &Site, place: Place) -> bool {
    let is = |node: &str, switch: Switch| match site.fabric.unwrap().names {
        Names::Unknown => {
            (node.parse()).is_ok_and(|address| site.switch_addresses(switch, 0).contains(&address))
        }
        Names::Configured | Names::Dns => node == site.switch_name(switch, 0),
    };
    match (
        place,
        &finding.culprit,
        &finding.cables[..],
        &finding.switches[..],
    ) {
        (Place::Cable(own), Culprit::Cable, [cable], []) => {
            let joins = |lower, upper| is(lower, own.lower) && is(upper, own.upper);
            joins(&cable.a.node, &cable.b.node) || joins(&cable.b.node, &cable.a.node)
        }
        (Place::Switch(own), Culprit::Switch, _, [name]) => is(name, own),
        _ => false,
    }
}

#[test]
fn planted_cables_and_switches_are_named_and_healthy_fabrics_pass() {
    let (mut planted, mut missed, mut passed, mut healthy, mut alarmed) = (0, 0, 0, 0, 0);
    for seed in seeds(RUNS) {
        let mut rng = Rng::with_seed(seed);
        let mut site = random_site(size(seed, &mut rng), &mut rng);
        let fault = (seed % 4 != 3).then(|| random_fault(&site, &mut rng));
        if fault.is_none() {
            make_awkward(site.fabric.as_mut().unwrap(), &mut rng);
        }
        let faults = Vec::from_iter(fault.iter().map(|(fault, _)| fault.clone()));
        let (cluster, ended) = check(Setup::new(site.clone(), faults, seed));
        let found = Vec::from_iter(cluster.verdict().findings.iter().map(|seen| &seen.finding));
        let is_clean = cluster.outcome() == RunOutcome::Clean;
        let is_right = match (&fault, &found[..]) {
            (None, []) => is_clean,
            (Some((fault, kind)), [only]) => {
                !is_clean && only.kind == *kind && names_exactly(only, &site, fault.at)
            }
            _ => false,
        };
        if fault.is_some() {
            planted += 1;
            missed += usize::from(!is_right);
            passed += usize::from(is_clean);
        } else {
            healthy += 1;
            alarmed += usize::from(!is_right);
        }
        if !is_right {
            let (outcome, duration) = (cluster.outcome(), ended.since_start());
            println!("seed {seed}: {site:?}\n  {fault:?}\n  {outcome:?} after {duration:.1?}");
            for finding in found.iter().take(5) {
                println!(
                    "  {} {:?}: {}",
                    finding.kind, finding.culprit, finding.summary
                );
            }
            println!("  {} findings; {:?}", found.len(), cluster.why_incomplete());
        }
    }
    println!(
        "{missed} of {planted} faults not named exactly, and {passed} passed as clean; {alarmed} of {healthy} healthy fabrics did not pass"
    );
    assert_eq!((passed, alarmed), (0, 0));
    assert!(missed * 20 <= planted);
}
