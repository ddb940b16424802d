//! However the screen ends, the terminal is put back and nothing is left running.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use fabtop::tui::terminal::Terminal;
use nix::sys::signal::Signal;

use super::fabtop;
use super::pty::{HangUp, Pty};

/// The processes that fabtop has started.
fn agents(pty: &Pty) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{}/task", pty.pid())).unwrap();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok());
    lists
        .collect::<String>()
        .split_whitespace()
        .map(str::to_owned)
        .collect()
}

/// An orphan may stay a zombie for long, but then it has no command line.
fn is_running(pid: &str) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

#[track_caller]
fn assert_all_end(pty: &mut Pty, agents: &[String]) {
    let deadline = Instant::now() + Duration::from_secs(5);
    while pty.status().is_none() || agents.iter().any(|agent| is_running(agent)) {
        assert!(Instant::now() < deadline, "something still runs after 5 s");
        sleep(Duration::from_millis(20));
    }
}

#[test]
fn signals_restore_the_terminal() {
    for signal in [
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGHUP,
        Signal::SIGQUIT,
    ] {
        let mut pty = Pty::run(&fabtop(&["demo"]));
        pty.wait_for(&["Latency"]).signal(signal);
        assert_eq!(pty.exit_code(), Some(0), "{signal}");
        pty.assert_restored();
    }
}

/// fabtop has no way to be made to panic, so this test runs itself on the terminal, and does.
#[test]
fn a_panic_is_reported_on_the_restored_terminal() {
    const INSIDE: &str = "FABTOP_TEST_IS_ON_A_TERMINAL";
    if env::var_os(INSIDE).is_some() {
        let mut terminal = Terminal::take().unwrap();
        for _ in 0..10 {
            terminal
                .draw(|buffer| _ = buffer[(0, 0)].set_char('▇'))
                .unwrap();
            sleep(Duration::from_millis(20));
        }
        panic!("on purpose");
    }
    let mut itself = Command::new(env::current_exe().unwrap());
    itself.args([
        "--nocapture",
        "a_panic_is_reported_on_the_restored_terminal",
    ]);
    let mut pty = Pty::run(itself.env(INSIDE, "1").env("RUST_BACKTRACE", "0"));
    assert_eq!(pty.exit_code(), Some(101));
    pty.assert_restored();
    assert!(pty.text().contains("on purpose"));
}

#[test]
fn an_error_is_left_on_the_restored_terminal() {
    let mut pty = Pty::run(&fabtop(&["--local", "2", "--network", "nosuchport0"]));
    assert_eq!(pty.exit_code(), Some(2));
    pty.assert_restored();
    assert!(pty.text().contains("nosuchport0"), "{}", pty.text());
}

#[test]
fn all_ends_when_the_terminal_vanishes_with_or_without_a_signal() {
    for hang_up in [HangUp::Signalled, HangUp::Silent] {
        let mut pty = Pty::with(&fabtop(&["--local", "2", "--no-bandwidth"]), hang_up);
        let agents = agents(pty.wait_for(&["2/2"]));
        assert_eq!(agents.len(), 2);
        pty.vanish();
        assert_all_end(&mut pty, &agents);
    }
}

#[test]
fn a_terminal_that_takes_no_output_does_not_stop_it_from_quitting() {
    let mut pty = Pty::run(fabtop(&["demo", "--size", "64"]).env("COLORTERM", "truecolor"));
    pty.resize(300, 80);
    pty.wait_for(&["64/64", " ago"]);
    // Each new theme repaints everything, and soon the terminal's buffer is full.
    for _ in 0..10 {
        pty.press("t");
        sleep(Duration::from_millis(50));
    }
    assert_all_end(pty.press("q"), &[]);
}

#[test]
fn ctrl_c_is_heard_behind_a_long_paste() {
    let mut pty = Pty::run(&fabtop(&["demo"]));
    pty.wait_for(&["Latency"])
        .press(&format!("{}\x03", "jk".repeat(1500)));
    assert_eq!(pty.exit_code(), Some(0));
}
