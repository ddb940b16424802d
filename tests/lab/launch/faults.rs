//! Heads and hosts that die, hang or fall silent.

use std::process::Stdio;
use std::time::Instant;

use super::{assert_down, passive_check, write_ssh_config};
use crate::support::{HEAD, Lab, have_programs, wait_until};

/// The process id of the agent that serves on a host.
fn agent(lab: &Lab, host: &str) -> Option<i32> {
    let processes = lab.fabtop_processes(host);
    let agent = processes
        .iter()
        .find(|p| p.command.starts_with("./fabtop-agent") && p.command.ends_with("serve"));
    agent.map(|agent| agent.pid)
}

#[test]
fn nothing_is_left_after_check_or_when_the_head_is_killed() {
    let Some(lab) = Lab::of(3).mbit(100).start() else {
        return;
    };
    for client in ["ssh2", "ssh"] {
        lab.check(&["-R", client]).assert_measured(6);
        lab.assert_nothing_left(5);

        let mut head = lab.fabtop(&["check", "--duration", "1h", "-R", client, "-w", "n[1-3]"]);
        let mut head = head
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("all agents run", 20, || {
            lab.hosts().iter().all(|host| agent(&lab, host).is_some())
        });
        head.kill().unwrap();
        head.wait().unwrap();
        lab.assert_nothing_left(5);
        wait_until("nothing is left at the head", 5, || {
            lab.processes(HEAD).is_empty()
        });
    }
}

#[test]
fn lost_hosts_are_noticed_and_rejoin_and_an_agent_that_is_cut_off_ends() {
    let Some(lab) = Lab::of(5)
        .mbit(100)
        .start()
        .filter(|_| have_programs(&["tmux"]))
    else {
        return;
    };
    let shows = |count: &str| lab.screen().contains(count);
    lab.open_screen("-w 'n[1-5]'");
    wait_until("all are up", 20, || shows("5/5"));
    let unaffected = agent(&lab, "n1").unwrap();

    let began = Instant::now();
    lab.management("n5").pull_cable();
    lab.freeze("n3");
    lab.power_off("n4");
    wait_until("three are lost", 15, || shows("2/5"));
    lab.thaw("n3");
    lab.restart("n4");
    let returned = Instant::now();

    let left = |seconds: u64, since: Instant| seconds.saturating_sub(since.elapsed().as_secs());
    wait_until("the cut-off agent ends", left(30, began), || {
        lab.fabtop_processes("n5").is_empty()
    });
    wait_until("two have rejoined", left(40, returned), || shows("4/5"));
    assert_eq!(agent(&lab, "n1"), Some(unaffected));
    assert_eq!(lab.fabtop_processes("n3").len(), 1);
    lab.close_screen();
}

#[test]
fn more_hanging_hosts_than_the_fan_out_delay_no_other() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    lab.freeze("n1");
    let ports: String = (1..=12)
        .map(|n| format!("Host dark{n}\n HostName n1\n Port {n}\n"))
        .collect();
    lab.management("n1").filter_in("tcp dport 1-12 drop");
    write_ssh_config(&lab, &ports);
    let mut head = lab.fabtop(&["check", "-f", "2", "-t", "600", "-w", "n1,dark[1-12],n2"]);
    let mut head = head
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the last host's agent runs", 20, || {
        agent(&lab, "n2").is_some()
    });
    head.kill().unwrap();
    head.wait().unwrap();

    let down: [(_, &[_]); 2] = [
        ("n1", &["SSH banner timed out"]),
        ("dark1", &["connecting timed out", "-t"]),
    ];
    assert_down(
        &passive_check(&lab, &["-t", "2", "-w", "n1,dark1,n2"]),
        &down,
    );
}
