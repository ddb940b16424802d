//! Idle power and lost GPUs, from the samples that hosts send.

use std::time::{Duration, SystemTime};

use super::*;
use crate::diagnose::draft;
use crate::model::power::NodeReading;
use crate::model::settings::Settings;
use crate::model::{Change, HostSpec, IdleBaseline};
use crate::units::{Moment, Share};
use crate::wire::facts::HostFacts;
use crate::wire::power::{CStates, Draw, Gpu, PowerSample, PowerScope, PowerSource, Process};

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
    for host in cluster.host_ids() {
        let facts = Box::default();
        cluster.apply(&Change::Facts { host, facts }, Moment::START);
    }
    go_on(&mut cluster, hosts, seconds);
    cluster
}

fn findings(cluster: &Cluster) -> Vec<Finding> {
    let drafts = review(cluster).drafts;
    let folded = draft::fold(cluster, drafts.iter().map(|draft| (draft, ())), |()| ());
    folded.into_iter().map(|(finding, ())| finding).collect()
}

fn summaries(cluster: &Cluster) -> Vec<String> {
    let found = findings(cluster).into_iter();
    found.map(|finding| finding.summary.to_string()).collect()
}

fn suspects(hosts: &[PowerSample]) -> Vec<usize> {
    let found = findings(&after(4, hosts)).into_iter();
    found.flat_map(|it| it.hosts).map(HostId::index).collect()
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
        [
            "the idle power of n5: never idle during the run; if no job runs, try a longer run with --passive"
        ]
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
fn a_process_name_can_be_masked_for_one_host_and_for_several() {
    let mut spinning = idle(200.0);
    let (pid, name) = (7, "secret".to_owned());
    spinning.evidence.spinner = Some(Process { pid, name });
    for count in [1, 2] {
        let hosts = [vec![spinning.clone(); count], vec![idle(140.0); 5]].concat();
        let summary = &findings(&after(5, &hosts))[0].summary;
        let masked = summary.with_names(|_| "*".to_owned());
        assert!(summary.contains("secret"), "{summary}");
        assert!(masked.contains(": * keeps a CPU busy"), "{masked}");
    }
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

fn unmetered(sample: PowerSample) -> PowerSample {
    PowerSample {
        draw: Draw::Unknown("no sensor".to_owned()),
        ..sample
    }
}

#[test]
fn hogs_with_one_cause_are_one_finding_with_their_total() {
    let mut hosts = vec![polling(240.0); 7];
    hosts.extend([140.0, 140.0, 141.0, 139.0, 300.0].map(idle));
    let found = findings(&after(4, &hosts));
    let summary = "n[1-7] idle 700 W above their peers in all: booted with idle=poll; 6,140 kWh a year if always idle";
    assert_eq!((found.len(), &*found[0].summary), (2, summary));
    assert_eq!(found[0].excess_watts, Some(Watts(700.0)));
    assert!(
        found[0]
            .excesses()
            .eq(HostId::all(7).map(|host| (host, Watts(100.0))))
    );

    hosts[0] = unmetered(polling(0.0));
    assert!(summaries(&after(4, &hosts))[0].starts_with("n[1-7] idle at least 600 W"));
}

#[test]
fn a_setting_needs_no_meter_and_is_a_note_on_all_hosts() {
    let (mut sound, wasteful) = (unmetered(idle(0.0)), unmetered(polling(0.0)));
    let mut awake = sound.clone();
    awake.evidence.cstates = Some(CStates {
        deepest: "C6".to_owned(),
        disabled_on: 2,
        ..CStates::default()
    });
    let unsure = review(&after(1, &[sound.clone(), awake.clone(), awake.clone()]));
    assert_eq!((unsure.drafts.len(), unsure.notes.len()), (0, 1));
    sound.evidence.cstates = Some(CStates::default());
    let in_a_job = PowerSample {
        cpu_busy: Some(Share(0.9)),
        cpus: 64,
        ..awake.clone()
    };
    let cluster = after(
        1,
        &[wasteful.clone(), sound, awake, wasteful.clone(), in_a_job],
    );
    let expected = [
        "n[1,4] waste power at idle: booted with idle=poll",
        "n3 wastes power at idle: C-state C6 is disabled on 2 CPUs",
    ];
    assert_eq!(summaries(&cluster), expected);
    assert!(
        findings(&cluster)
            .iter()
            .all(|it| it.excess_watts.is_none())
    );

    let all = review(&after(1, &vec![wasteful; 3]));
    assert!(all.drafts.is_empty());
    assert!(
        all.notes[0]
            .text
            .starts_with("n[1-3] all waste power at idle: booted with idle=poll")
    );
}

#[test]
fn an_idle_draw_above_the_baselines_is_a_regression_also_on_all_hosts() {
    let mut cluster = after(4, &[240.0, 241.0, 239.0, 240.0].map(idle));
    let earlier = [
        (PowerScope::CpuDram, 140.0),
        (PowerScope::CpuDram, 141.0),
        (PowerScope::Cpu, 140.0),
        (PowerScope::CpuDram, 225.0),
    ];
    let earlier = cluster.host_ids().zip(earlier);
    cluster.settings_mut().idle_baseline =
        Vec::from_iter(earlier.map(|(host, (scope, watts))| IdleBaseline {
            host,
            scope,
            watts: Watts(watts),
        }));
    let [found] = &findings(&cluster)[..] else {
        panic!("{:?}", summaries(&cluster));
    };
    assert_eq!(found.kind, Kind::Regression);
    assert!(
        found
            .summary
            .starts_with("n[1-2] idle 200 W above the baseline")
    );
}

#[test]
fn a_reading_from_the_head_counts_only_if_it_is_newer_than_the_last_job_or_sweep() {
    let read = |cluster: &mut Cluster, draws: [Result<f64, &str>; 4], age| {
        for (host, watts) in cluster.host_ids().zip(draws) {
            let watts = watts.map(Watts).map_err(str::to_owned);
            let reading = NodeReading {
                age: Duration::from_secs(age),
                ..NodeReading::new(PowerSource::Command, watts)
            };
            cluster.apply(&Change::NodePower { host, reading }, Moment::START);
        }
    };
    let draws = [Ok(400.0), Ok(410.0), Ok(900.0), Err("it is down")];
    let hosts = [140.0; 4].map(|watts| PowerSample {
        source: Some(PowerSource::Rapl),
        ..idle(watts)
    });
    let mut cluster = after(10, &hosts);
    let sweeping = hosts.clone().map(|sample| PowerSample {
        probing: true,
        ..sample
    });
    for (samples, age) in [(&hosts, 20), (&sweeping, 0)] {
        go_on(&mut cluster, samples, 1);
        (0..3).for_each(|_| read(&mut cluster, draws, age));
        assert!(summaries(&cluster).is_empty() && is_undecided(&cluster));
    }
    go_on(&mut cluster, &hosts, 6);
    (0..5).for_each(|_| read(&mut cluster, draws, 0));
    assert!(summaries(&cluster).is_empty() && is_undecided(&cluster));
    read(&mut cluster, draws, 0);
    go_on(&mut cluster, &hosts, 1);
    assert!(summaries(&cluster)[0].starts_with("n3 idles at 900 W, 490 W above"));
    assert_eq!(cluster[HostId(3)].power.watts(), Some(Watts(140.0)));
    assert!(
        untested(&cluster)
            .contains(&"the whole-node power of n4: it is down; rapl is used instead".to_owned())
    );
    read(&mut cluster, [Err("it is down"); 4], 0);
    assert_eq!(cluster[HostId(2)].power.source(), Some(PowerSource::Rapl));
}
