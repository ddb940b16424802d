//! fabtop among other people's jobs: it loads no busy host, and keeps to the traffic it is allowed.

use crate::support::{JOB_PORT, Lab, have_programs, wait_until};

#[test]
fn hosts_that_run_a_job_get_latency_probes_only() {
    if !have_programs(&["iperf3"]) {
        return;
    }
    let Some(lab) = Lab::of(6).mbit(500).start() else {
        return;
    };
    lab.start_job("n2", "n5", Some(300));

    let report = lab.check(&[]);
    assert_eq!(report.assert_clean().pairs().len(), 30, "{report}");
    for pair in report.pairs() {
        let busy = ["n2", "n5"]
            .iter()
            .any(|host| pair["from"] == *host || pair["to"] == *host);
        assert_eq!(pair["state"], if busy { "busy" } else { "ok" }, "{report}");
        assert_eq!(pair["bits_per_second"].is_null(), busy, "{report}");
        assert!(pair["rtt_us"]["p50"].is_number(), "{report}");
    }

    lab.check(&["--force-load"]).assert_measured(30);
}

/// On a full link, the job loses what others send there. `scripts/bench job` times the job itself.
#[test]
fn the_live_screen_takes_under_one_percent_of_a_full_link() {
    if !have_programs(&["iperf3", "tmux"]) {
        return;
    }
    let Some(lab) = Lab::of(6).mbit(200).start() else {
        return;
    };
    lab.start_job("n1", "n2", None);
    let (sender, receiver) = (lab.fabric("n1"), lab.fabric("n2"));
    sender.filter_out(&format!("tcp dport {JOB_PORT} accept"));
    sender.filter_out("counter");
    receiver.filter_in(&format!("tcp dport {JOB_PORT} accept"));
    receiver.filter_in("counter");

    let before = sender.counter("tx_bytes");
    let job_bytes = || sender.counter("tx_bytes") - before;
    lab.open_screen(&format!("-w {}", lab.host_list()));
    // Ten seconds of the job span the first sweeps, when the screen probes hardest.
    wait_until("the job has sent 250 MB", 60, || job_bytes() > 250_000_000);
    assert!(lab.screen().contains("6/6"), "{}", lab.screen());
    assert!(
        lab.fabric("n3").counter("tx_bytes") > 1_000_000,
        "idle hosts are loaded"
    );

    for host in ["n1", "n2"] {
        let counted = lab.sh(host, r"nft list ruleset | sed -n 's/.* bytes //p'");
        let probe_bytes: u64 = counted.trim().parse().unwrap();
        let allowed = 1..job_bytes() / 100;
        assert!(
            allowed.contains(&probe_bytes),
            "{probe_bytes} bytes at {host}"
        );
    }
}

#[test]
fn a_passive_run_sends_nothing_on_the_fabric() {
    let Some(lab) = Lab::of(4).start() else {
        return;
    };
    for host in lab.hosts() {
        // Or the kernel's own neighbour discovery would be counted.
        lab.sh(host, "sysctl --write net.ipv6.conf.eth1.disable_ipv6=1");
    }
    let before = lab.sent_on_the_fabric();
    let report = lab.check(&["--passive"]);
    assert_eq!(report.assert_clean().hosts().len(), 4, "{report}");
    assert_eq!(lab.sent_on_the_fabric() - before, 0, "{report}");
    assert_eq!(report.json["traffic_bytes"], 0, "{report}");
}

#[test]
fn a_cap_on_traffic_holds_at_any_line_rate() {
    for plan in [Lab::of(8).mbit(200), Lab::of(6)] {
        let Some(lab) = plan.start() else { return };
        let report = lab.check(&["--max-traffic", "10MB"]);
        let sent = lab.sent_on_the_fabric();
        assert!(
            (1_000_000..=11_000_000).contains(&sent),
            "{sent} bytes in {report}"
        );

        let reported = report.assert_clean().json["traffic_bytes"]
            .as_u64()
            .unwrap();
        assert!(
            reported.abs_diff(sent) <= sent / 10,
            "{sent} bytes in {report}"
        );
    }
}

#[test]
fn no_note_clears_the_fabric_while_two_runs_overlap() {
    let Some(lab) = Lab::of(8).mbit(100).start() else {
        return;
    };
    let check = || lab.check(&["--force-load"]);
    let reports = std::thread::scope(|scope| {
        [scope.spawn(check), scope.spawn(check)].map(|run| run.join().unwrap())
    });
    for report in reports {
        assert_eq!(report.pairs().len(), 56, "{report}");
        for note in report.notes() {
            let blames_only_the_design =
                note.contains("oversubscription") && !note.contains("other traffic");
            assert!(
                !note.contains("no fault") && !blames_only_the_design,
                "{report}"
            );
        }
    }
}
