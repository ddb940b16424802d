//! Launchers that need no lab, and how the agent exits.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use fabtop::wire::frame::{self, BANNER};
use fabtop::wire::{self, Hello, Token};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

/// The exit code, stdout and stderr of a run whose agents are cached in `home`.
fn fabtop(home: &TempDir, args: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabtop"));
    command.args(args).env_clear().env("PATH", "/usr/bin:/bin");
    let output = command.env("HOME", home.path()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn home() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn check_through(home: &TempDir, exec: &str, hosts: &str) -> (i32, String, String) {
    fabtop(
        home,
        &[
            "check",
            "--json",
            "--passive",
            "-R",
            "exec",
            "--exec",
            exec,
            "-w",
            hosts,
        ],
    )
}

#[test]
fn exec_starts_each_host_through_the_command_and_quotes_those_that_fail() {
    let exec = r#"sh -c 'test $0 = pod1 && exec "$@"; echo "pod $0 not found" >&2; exit 3' %h"#;
    let (code, report, _) = check_through(&home(), exec, "pod[1-3]");
    let report: Value = serde_json::from_str(&report).unwrap();
    let hosts = &report["hosts"];
    assert_eq!((code, &hosts[0]["state"]), (1, &"up".into()), "{report:#}");
    let error = hosts[1]["error"].as_str().unwrap();
    assert!(
        error.contains(r#"(status 3): "pod HOST not found""#),
        "{error}"
    );
    assert_eq!(hosts[1]["error"], hosts[2]["error"]);
}

#[test]
fn an_exec_command_that_is_missing_or_keeps_stdin_says_so() {
    for (exec, expected) in [
        ("no-such-program %h", "cannot run \"no-such-program\""),
        (r#"sh -c '"$@" </dev/null' %h"#, "pass stdin on"),
    ] {
        let (code, _, errors) = check_through(&home(), exec, "a,b");
        assert!(code == 2 && errors.contains(expected), "{exec}: {errors}");
    }
}

#[test]
fn a_host_without_a_usable_dd_still_gets_the_agent() {
    let home = home();
    symlink("/bin/false", home.path().join("dd")).unwrap();
    let exec = format!("env HOST=%h 'PATH={}'", home.path().display());
    let (_, report, errors) = check_through(&home, &exec, "a");
    let report: Value = serde_json::from_str(&report).expect(&errors);
    assert_eq!(report["hosts"][0]["state"], "up", "{report:#}");
}

#[test]
fn what_would_fail_on_every_host_is_refused_before_any_is_tried() {
    for (args, expected) in [
        ("-R slurm", "salloc"),
        ("-R slurm -w n1", "salloc"),
        ("-w n1.invalid -i /nonexistent", "cannot read the key"),
        (
            "-w n1.invalid -F /nonexistent",
            "cannot read the SSH config",
        ),
        (
            "-w n1.invalid --agent aarch64=/nonexistent",
            "cannot use the agent",
        ),
        (
            "-w n1.invalid --agent aarch64=/dev/zero",
            "not a regular file",
        ),
    ] {
        let args: Vec<_> = ["check"].into_iter().chain(args.split(' ')).collect();
        let (code, _, errors) = fabtop(&home(), &args);
        assert!(code == 2 && errors.contains(expected), "{args:?}: {errors}");
    }
}

#[test]
fn local_agents_leave_no_file() {
    let home = home();
    let (code, _, errors) = fabtop(&home, &["check", "--passive", "--local", "2"]);
    assert_eq!(code, 0, "{errors}");
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

fn cached_agent(home: &TempDir) -> PathBuf {
    check_through(home, "env HOST=%h", "a");
    let mut files = fs::read_dir(home.path().join(".cache/fabtop")).unwrap();
    files.next().unwrap().unwrap().path()
}

#[test]
fn an_agent_exits_cleanly_on_eof_and_on_signals() {
    fn signal(agent: &Child, signal: Signal) {
        kill(Pid::from_raw(agent.id().cast_signed()), signal).unwrap();
    }
    let home = home();
    let program = cached_agent(&home);
    let hello = wire::Command::Hello(Hello {
        token: Token([7; 16]),
        ports: None,
        sudo: false,
        poll_briefly: false,
        short_run: true,
    });
    let endings: [fn(&mut Child); 5] = [
        |agent| drop(agent.stdin.take()),
        |agent| drop(agent.stdout.take()),
        |agent| signal(agent, Signal::SIGHUP),
        |agent| signal(agent, Signal::SIGINT),
        |agent| signal(agent, Signal::SIGTERM),
    ];
    let heartbeat = frame::encode(&wire::Command::Heartbeat).unwrap();
    for end in endings {
        let mut agent = Command::new(&program);
        let mut agent = (agent
            .arg("serve")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped()))
        .spawn()
        .unwrap();
        let mut output = BufReader::new(agent.stdout.as_mut().unwrap());
        let mut greeting = String::new();
        output.read_line(&mut greeting).unwrap();
        assert_eq!(greeting.trim_end(), BANNER);
        (agent
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&frame::encode(&hello).unwrap()))
        .unwrap();
        assert!(!output.fill_buf().unwrap().is_empty());

        end(&mut agent);
        // Heartbeats, so that it is not silence that ends it.
        let ended = (0..1000).find_map(|_| {
            let _ = agent
                .stdin
                .as_mut()
                .map(|input| input.write_all(&heartbeat));
            std::thread::sleep(std::time::Duration::from_millis(10));
            agent.try_wait().unwrap()
        });
        agent.kill().unwrap();
        agent.wait().unwrap();
        assert!(ended.is_some_and(|status| status.success()), "{ended:?}");
    }
}

#[test]
fn a_local_host_of_an_inventory_starts_and_is_cleaned_with_no_login() {
    let home = home();
    let inventory = home.path().join("inventory");
    fs::write(&inventory, "localhost ansible_connection=local\n").unwrap();
    // A login could only fail, and would dial nothing.
    let config = home.path().join("ssh_config");
    fs::write(&config, "ProxyCommand false\n").unwrap();
    let (inventory, config) = (inventory.to_str().unwrap(), config.to_str().unwrap());
    let hosts = ["--hostfile", inventory, "-F", config];

    let (_, report, errors) = fabtop(
        &home,
        &[&["check", "--passive", "--json"], &hosts[..]].concat(),
    );
    let report: Value = serde_json::from_str(&report).expect(&errors);
    assert_eq!(report["hosts"][0]["state"], "up", "{report:#}");
    let (_, cleaned, errors) = fabtop(&home, &[&["clean"], &hosts[..]].concat());
    assert_eq!(cleaned, "localhost: cleaned\n", "{errors}");
}
