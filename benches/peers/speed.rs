//! How soon fabtop has its answer.

use std::fs;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::pty::Pty;
use crate::scorecard::{Scorecard, medians};
use crate::support::{Builder, HEAD, Lab, Report, have_programs, run, skip};

const CURVE25519: &str = "-o KexAlgorithms=curve25519-sha256";

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The seconds that some work takes, and the megabytes that it sends on the fabric.
fn cost(lab: &Lab, work: impl FnOnce()) -> (f64, f64) {
    let before = lab.sent_on_the_fabric();
    (
        seconds(work),
        (lab.sent_on_the_fabric() - before) as f64 / 1e6,
    )
}

fn pdsh(lab: &Lab, hosts: &str, ssh_options: &str, script: &str) -> String {
    run(lab
        .user_command(HEAD, "pdsh")
        .env("PDSH_SSH_ARGS_APPEND", ssh_options)
        .args(["-S", "-R", "ssh", "-w", hosts, script]))
}

/// Every ordered pair of an even number of hosts, in rounds of disjoint pairs.
fn tournament(mut hosts: Vec<&str>) -> Vec<Vec<(&str, &str)>> {
    let mut rounds = Vec::new();
    for _ in 1..hosts.len() {
        let (left, right) = hosts.split_at(hosts.len() / 2);
        let pairs = left.iter().zip(right.iter().rev());
        rounds.push(pairs.clone().map(|(&a, &b)| (a, b)).collect());
        rounds.push(pairs.map(|(&a, &b)| (b, a)).collect());
        hosts[1..].rotate_right(1);
    }
    rounds
}

fn iperf3_over_pdsh(lab: &Lab) {
    for round in tournament(lab.hosts()) {
        let senders: Vec<_> = round.iter().map(|(from, _)| *from).collect();
        let arm = |(from, to): &(&str, &str)| format!("{from}) to={};; ", lab.fabric(to).address());
        let arms: String = round.iter().map(arm).collect();
        let script = format!("case $HOSTNAME in {arms}esac; iperf3 -c $to -t 1");
        let output = pdsh(lab, &senders.join(","), "", &script);
        assert_eq!(output.matches("receiver").count(), round.len(), "{output}");
    }
}

pub fn sweep(card: &mut Scorecard) -> Option<()> {
    have_programs(&["pdsh", "iperf3"]).then_some(())?;
    let lab = Lab::of(16).mbit(200).start()?;
    let [time, traffic] = medians(5, || {
        lab.run(&["clean", "-w", &lab.host_list()]);
        cost(&lab, || {
            _ = lab.check(&[]).assert_clean().assert_measured(240)
        })
        .into()
    });
    lab.hosts()
        .iter()
        .for_each(|host| lab.start_iperf3_server(host));
    let (peer_time, peer_traffic) = cost(&lab, || iperf3_over_pdsh(&lab));

    card.show("fabtop check, agents not cached", time, "s");
    card.show("iperf3 -t 1 over pdsh", peer_time, "s");
    card.at_least("sooner", peer_time / time, "×", 10.0);
    card.show("fabtop's traffic", traffic, "MB");
    card.show("iperf3's traffic", peer_traffic, "MB");
    card.at_least("less traffic", peer_traffic / traffic, "×", 15.0);
    Some(())
}

pub fn fabric(card: &mut Scorecard) -> Option<()> {
    let hosts = Lab::of(16).mbit(200);
    // Only one lab runs at a time, so the two can't take turns.
    let check = |plan: Builder| {
        let lab = plan.start()?;
        Some(medians(5, || {
            lab.run(&["clean", "-w", &lab.host_list()]);
            cost(&lab, || {
                _ = lab.check(&[]).assert_clean().assert_measured(240)
            })
            .into()
        }))
    };
    let [flat_time, flat_traffic] = check(hosts.clone())?;
    let [time, traffic] = check(hosts.leaf_spine(4, 4))?;

    card.show("fabtop check, on one switch", flat_time, "s");
    card.show("fabtop check, on leaves and spines", time, "s");
    card.at_most("as long", time / flat_time, "×", 2.0);
    card.show("traffic, on one switch", flat_traffic, "MB");
    card.show("traffic, on leaves and spines", traffic, "MB");
    Some(())
}

pub fn launch(card: &mut Scorecard) -> Option<()> {
    have_programs(&["pdsh"]).then_some(())?;
    let lab = Lab::of(64).mbit(20).start()?;
    let hosts = lab.host_list();
    let agents_up = || {
        // Not in tmux: polling that would take the cores from what is being timed.
        let started = Instant::now();
        let mut screen = Pty::run(&lab.fabtop(&["-w", &hosts]));
        screen.wait_for(&["64/64"]);
        let time = started.elapsed().as_secs_f64();
        screen.press("q").exit_code();
        lab.assert_nothing_left(30);
        time
    };
    let pdsh_true = |options| seconds(|| _ = pdsh(&lab, &hosts, options, "true"));
    let [first, cached, default, curve] = medians(5, || {
        lab.run(&["clean", "-w", &hosts]);
        [
            agents_up(),
            agents_up(),
            pdsh_true(""),
            pdsh_true(CURVE25519),
        ]
    });

    card.show("fabtop, agents not cached", first, "s");
    card.show("fabtop, agents cached", cached, "s");
    card.show("pdsh true", default, "s");
    card.show("pdsh true, with curve25519", curve, "s");
    card.at_least("sooner, not cached", default / first, "×", 2.0);
    card.show(
        "sooner than with curve25519, not cached",
        curve / first,
        "×",
    );
    card.show("sooner than with curve25519, cached", curve / cached, "×");
    Some(())
}

fn score_verdict(card: &mut Scorecard, report: &Report, faults: &[(&str, &[&str])], limit: f64) {
    let exact = report.has_findings(faults);
    card.require("exactly the planted faults are found", exact);
    if !exact {
        report
            .findings()
            .iter()
            .for_each(|found| println!("    {}", found["summary"]));
    }
    card.at_most("start to verdict", report.elapsed.as_secs_f64(), "s", limit);
}

pub fn faults(card: &mut Scorecard) -> Option<()> {
    let lab = Lab::of(16).mbit(200).start()?;
    lab.fabric("n3").shape_out(50);
    lab.fabric("n9").lose(3.0);
    lab.fabric("n14").delay(2);
    let faults: [(_, &[_]); 3] = [
        ("slow_host", &["n3"]),
        ("loss", &["n9"]),
        ("latency", &["n14"]),
    ];
    score_verdict(card, &lab.check(&[]), &faults, 15.0);
    Some(())
}

/// The CPU seconds of all children that have ended, and the megabytes of the largest.
fn children_so_far() -> (f64, f64) {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    (micros as f64 / 1e6, usage.max_rss() as f64 / 1024.0)
}

pub fn large(card: &mut Scorecard) -> Option<()> {
    const HOSTS: usize = 250;
    // All namespaces share the machine's one neighbour table.
    let limit = fs::read_to_string("/proc/sys/net/ipv4/neigh/default/gc_thresh3").unwrap();
    if limit.trim().parse::<usize>().unwrap() < HOSTS * HOSTS {
        skip("raise net.ipv4.neigh.default.gc_thresh2 and gc_thresh3 to 131072");
        return None;
    }
    let lab = Lab::of(HOSTS).mbit(20).start()?;
    lab.fabric("n137").shape_out(8);
    let (cpu_before, _) = children_so_far();
    let report = lab.check(&[]);
    let (cpu, memory) = children_so_far();
    card.show("pairs probed", report.pairs().len() as f64, "");
    card.show(
        "the head's CPU time, `ssh -G` included",
        cpu - cpu_before,
        "s",
    );
    card.show("the head's peak memory", memory, "MB");
    score_verdict(card, &report, &[("slow_host", &["n137"])], 60.0);
    Some(())
}
