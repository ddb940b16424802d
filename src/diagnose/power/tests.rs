//! Idle power and lost GPUs, from the samples that hosts send.

use std::time::{Duration, SystemTime};

use super::*;
use crate::model::settings::Settings;
use crate::model::{Change, HostSpec};
use crate::units::{Moment, Share};
use crate::wire::facts::HostFacts;
use crate::wire::power::{CStates, Draw, Gpu, PowerSample, PowerScope, Process};

const NONE: [usize; 0] = [];

fn idle(watts: f64) -> PowerSample {
    PowerSample {
        span: Duration::from_secs(1),
        draw: Draw::Known {
            watts: Watts(watts),
            scope: PowerScope::CpuDram,
        },
        cpu_busy: Some(Share(0.001)),
        ..PowerSample::default()
    }
}

fn polling(watts: f64) -> PowerSample {
    let mut sample = idle(watts);
    sample.evidence.boot_option = Some("idle=poll".to_owned());
    sample
}

fn with_h100s(watts: f64, boards: [f64; 4]) -> PowerSample {
    let gpu = |(slot, watts)| Gpu {
        name: "NVIDIA H100".to_owned(),
        bus_id: format!("0000:0{slot}:00.0"),
        watts: Some(Watts(watts)),
        state: GpuState::Idle,
        clock: Some(Share(345.0 / 1980.0)),
        ..Gpu::default()
    };
    PowerSample {
        gpus: (1..).zip(boards).map(gpu).collect(),
        ..idle(watts)
    }
}

fn go_on(cluster: &mut Cluster, hosts: &[PowerSample], seconds: u64) {
    for second in 0..seconds {
        for (host, sample) in cluster.host_ids().zip(hosts) {
            let sample = Box::new(sample.clone());
            cluster.apply(
                &Change::Power { host, sample },
                Moment::START + Duration::from_secs(second),
            );
        }
    }
}

/// Hosts `n1`, `n2` and so on, after they gave the same samples for some seconds.
fn after(seconds: u64, hosts: &[PowerSample]) -> Cluster {
    let specs = (1..=hosts.len()).map(|number| HostSpec::named(format!("n{number}")));
    let mut cluster = Cluster::new(specs.collect(), Settings::default(), SystemTime::UNIX_EPOCH);
    go_on(&mut cluster, hosts, seconds);
    cluster
}

fn summaries(cluster: &Cluster) -> Vec<String> {
    review(cluster)
        .findings
        .into_iter()
        .map(|finding| finding.summary.to_string())
        .collect()
}

fn suspects(hosts: &[PowerSample]) -> Vec<usize> {
    let found = review(&after(4, hosts)).findings;
    found
        .iter()
        .map(|finding| finding.hosts[0].index())
        .collect()
}

#[track_caller]
fn assert_only_finding_says(hosts: &[PowerSample], words: &str) {
    let found = summaries(&after(4, hosts));
    assert!(
        matches!(&found[..], [only] if only.contains(words)),
        "{found:?}"
    );
}

fn untested(cluster: &Cluster) -> Vec<String> {
    let notes = review(cluster).not_tested.into_iter();
    notes.map(|note| note.text.to_string()).collect()
}

#[test]
fn a_host_that_wastes_power_is_found_with_its_cause_and_cost_and_a_busy_host_is_not() {
    let busy = PowerSample {
        cpu_busy: Some(Share(0.9)),
        ..idle(480.0)
    };
    let mut cluster = after(
        4,
        &[idle(134.0), polling(310.0), idle(140.0), idle(146.0), busy],
    );
    cluster.settings_mut().price_per_kwh = "$0.2".parse().ok();
    let summary = "n2 idles at 310 W, 170 W above its peers: booted with idle=poll; 1,490 kWh a year if always idle, which costs $298";
    assert_eq!(summaries(&cluster), [summary]);
    assert_eq!(
        untested(&cluster),
        ["the idle power of n5: never idle during the run"]
    );
}

#[test]
fn wasteful_hosts_are_found_among_few_and_many_and_scatter_is_not_waste() {
    assert_eq!(suspects(&[134.0, 146.0, 240.0].map(idle)), [2]);
    assert_eq!(
        suspects(&[134.0, 240.0, 146.0, 250.0, 140.0, 260.0].map(idle)),
        [1, 3, 5]
    );
    assert_eq!(
        suspects(&[idle(140.0), polling(240.0), polling(241.0)]),
        [1, 2]
    );
    assert_eq!(suspects(&[idle(140.0), polling(240.0)]), [1]);
    assert_eq!(suspects(&[240.0, 241.0, 242.0].map(polling)), NONE);
    assert_eq!(
        suspects(&[110.0, 125.0, 140.0, 155.0, 170.0].map(idle)),
        NONE
    );
    assert_eq!(suspects(&[8.0, 8.0, 16.0].map(idle)), NONE);
}

#[test]
fn two_hosts_cannot_decide_and_say_so() {
    let cluster = after(4, &[idle(140.0), idle(240.0)]);
    assert!(summaries(&cluster).is_empty());
    assert!(untested(&cluster)[0].contains("too few idle hosts with the same hardware"));
}

#[test]
fn unlike_hardware_and_unlike_scopes_are_not_compared() {
    let node = PowerSample {
        draw: Draw::Known {
            watts: Watts(300.0),
            scope: PowerScope::Node,
        },
        ..idle(0.0)
    };
    let mut cluster = after(
        4,
        &[
            idle(140.0),
            idle(140.0),
            idle(140.0),
            node,
            with_h100s(420.0, [70.0; 4]),
            idle(260.0),
        ],
    );
    assert_eq!(summaries(&cluster).len(), 1);
    cluster.hosts_mut()[5].facts = Some(HostFacts {
        cpus: 256,
        ..HostFacts::default()
    });
    assert!(summaries(&cluster).is_empty());
}

#[test]
fn a_suspect_is_watched_for_some_seconds_and_a_passing_draw_is_forgotten() {
    let (high, low) = ([140.0, 140.0, 240.0].map(idle), [140.0; 3].map(idle));
    let mut cluster = after(1, &high);
    assert!(is_undecided(&cluster) && summaries(&cluster).is_empty());
    assert!(untested(&cluster)[0].contains("n3: above that of its peers"));
    let mut passing = cluster.clone();
    go_on(&mut passing, &low, 2);
    assert!(!is_undecided(&passing) && summaries(&passing).is_empty());
    go_on(&mut cluster, &high, 2);
    assert!(!is_undecided(&cluster) && summaries(&cluster).len() == 1);
}

#[test]
fn each_cause_is_named() {
    let sound = |watts| {
        let mut sample = idle(watts);
        sample.evidence.governor = Some("powersave".to_owned());
        let (deepest, residency) = ("C6".to_owned(), Some(Share(0.99)));
        sample.evidence.cstates = Some(CStates {
            count: 4,
            deepest,
            residency,
            ..CStates::default()
        });
        sample
    };
    let says = |words, change: fn(&mut PowerSample, &mut CStates)| {
        let mut suspect = sound(200.0);
        let mut states = suspect.evidence.cstates.take().unwrap();
        change(&mut suspect, &mut states);
        suspect.evidence.cstates = Some(states);
        assert_only_finding_says(&[sound(140.0), sound(141.0), suspect], words);
    };
    says("no cause was found", |_, _| ());
    says("C6 is disabled on 64 CPUs", |_, states| {
        states.disabled_on = 64
    });
    says("pm_qos_resume_latency_us blocks C-state C6", |_, states| {
        states.blocked_on = 1
    });
    says("is C1, where its peers have C6", |_, states| {
        (states.count, states.deepest) = (2, "C1".to_owned())
    });
    says("/dev/cpu_dma_latency", |_, states| {
        states.residency = Some(Share(0.01))
    });
    says("governor is performance", |suspect, _| {
        suspect.evidence.governor = Some("performance".to_owned())
    });
    says("spin (pid 7) keeps a CPU busy", |suspect, _| {
        suspect.evidence.spinner = Some(Process {
            pid: 7,
            name: "spin".to_owned(),
        })
    });
}

#[test]
fn a_gpu_wastes_power_only_beside_its_peers() {
    let healthy = with_h100s(900.0, [69.85, 71.15, 75.0, 78.0]);
    assert_eq!(suspects(&vec![healthy.clone(); 3]), NONE);

    let mut suspect = with_h100s(950.0, [70.0, 121.0, 72.0, 71.0]);
    suspect.gpus[1].clock = Some(Share(1.0));
    let words = "n2's GPU 0000:02:00.0 idles at 120 W, 50 W above its peers: GPU 0000:02:00.0 runs at a high clock";
    assert_only_finding_says(&[healthy.clone(), suspect.clone(), healthy.clone()], words);
    suspect.gpus[1].holder = Some(Process {
        pid: 9,
        name: "python3".to_owned(),
    });
    assert_only_finding_says(&[suspect], "python3 (pid 9) holds GPU");

    let mut unloaded = with_h100s(1200.0, [145.0; 4]);
    unloaded
        .gpus
        .iter_mut()
        .for_each(|gpu| gpu.persistence = Some(false));
    assert_only_finding_says(
        &[healthy.clone(), healthy, unloaded],
        "300 W above its peers: GPU 0000:01:00.0 has persistence mode off",
    );
}

#[test]
fn a_lost_gpu_is_a_finding() {
    let mut sample = with_h100s(900.0, [70.0; 4]);
    sample.gpus[2].state = GpuState::Lost;
    sample.gpus[2].reason = Some("it requires a reset".to_owned());
    let healthy = with_h100s(600.0, [70.0; 4]);
    assert_only_finding_says(
        &[sample, healthy.clone(), healthy],
        "n1 has lost 1 GPU: it requires a reset",
    );
}

#[test]
fn a_host_with_a_hidden_gpu_gets_no_idle_power_and_the_reason_is_given() {
    let mut hosts = vec![with_h100s(600.0, [70.0; 4]); 3];
    hosts.push(with_h100s(2400.0, [70.0; 4]));
    let hidden = &mut hosts[3].gpus[1];
    (hidden.state, hidden.reason) = (GpuState::Unknown, Some("it is hidden".to_owned()));
    let cluster = after(4, &hosts);
    assert!(summaries(&cluster).is_empty() && !is_undecided(&cluster));
    assert_eq!(
        untested(&cluster),
        ["the GPU activity of n4: unknown, so the host is treated as busy; it is hidden"]
    );
}

#[test]
fn a_meter_that_averages_over_minutes_gives_idle_power_only_after_that_time() {
    let averaged = |watts| PowerSample {
        lag: Duration::from_secs(300),
        ..idle(watts)
    };
    let hosts = [140.0, 141.0, 700.0].map(averaged);
    let mut cluster = after(60, &hosts);
    assert!(summaries(&cluster).is_empty() && !is_undecided(&cluster));
    assert!(untested(&cluster)[0].contains("n[1-3]: the sensor averages over 300 s"));
    go_on(&mut cluster, &hosts, 250);
    assert_eq!(summaries(&cluster).len(), 1);
}

#[test]
fn a_reason_is_given_once_for_all_its_hosts() {
    let unknown = PowerSample {
        draw: Draw::Unknown("only root may".to_owned()),
        ..PowerSample::default()
    };
    let cluster = after(1, &vec![unknown; 3]);
    assert_eq!(untested(&cluster), ["the power of n[1-3]: only root may"]);
    assert!(!is_undecided(&cluster));
}
