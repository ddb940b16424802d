//! Unusual login shells, directories and architectures on hosts.

use std::fs;

use super::{assert_down, passive_check};
use crate::support::{HOME, Lab, have_programs};

const DIRECTORIES: [&str; 4] = [HOME, "/tmp", "/var/tmp", "/dev/shm"];

/// The files that fabtop has left on a host.
fn cached(lab: &Lab, host: &str) -> Vec<String> {
    let directories = DIRECTORIES.join(" ");
    let found = lab.sh(
        host,
        &format!("find {directories} -path '*fabtop*' -type f || true"),
    );
    found.lines().map(str::to_owned).collect()
}

fn remount(lab: &Lab, host: &str, directory: &str, option: &str) {
    let script =
        format!("mount --bind {directory} {directory}; mount -o remount,bind,{option} {directory}");
    lab.sh(host, &script);
}

#[test]
fn any_login_shell_works_whatever_it_prints() {
    if !have_programs(&["tcsh", "fish", "dash"]) {
        return;
    }
    let plan = Lab::of(6)
        .shell("n1", "/usr/bin/tcsh")
        .shell("n2", "/usr/bin/fish");
    let Some(lab) = plan.shell("n3", "/usr/bin/dash").start() else {
        return;
    };
    for (host, file, text) in [
        ("n1", ".cshrc", "echo Welcome\n"),
        ("n2", ".config/fish/config.fish", "printf 'no newline'\n"),
        ("n4", ".bashrc", "printf 'fabtop-agent \\377\\0 no newline'"),
        ("n5", ".bashrc", "seq 100000; seq 500000 >&2"),
        (
            "n6",
            ".bashrc",
            "read -t 0.1 answer; PATH=/nowhere; umask 0",
        ),
    ] {
        lab.write(host, &format!("{HOME}/{file}"), text);
    }
    for client in ["ssh2", "ssh"] {
        assert_down(&passive_check(&lab, &["-R", client]), &[]);
        assert_eq!(
            lab.run(&["clean", "-R", client, "-w", "n[1-6]"]).stdout,
            "n[1-6]: cleaned\n"
        );
    }
}

#[test]
fn a_login_script_that_asks_a_question_is_named_with_its_prompt() {
    let Some(lab) = Lab::of(5).start() else {
        return;
    };
    for (host, script) in [
        (
            "n2",
            "echo Welcome; printf 'Accept the policy? '; read answer",
        ),
        ("n3", "echo 'Which project?' >&2; read answer || exit 1"),
        ("n4", "read -p 'shown only on a terminal' answer"),
        ("n5", "until echo 'Your name?'; read name; do sleep 9; done"),
    ] {
        lab.write(host, &format!("{HOME}/.bashrc"), script);
    }
    for client in [&["-R", "ssh2", "-t", "4"][..], &["-R", "ssh", "-t", "3"]] {
        let down: [(_, &[_]); 4] = [
            (
                "n2",
                &["waits for input at a prompt: \"Accept the policy?\""],
            ),
            ("n3", &["waits for input at a prompt: \"Which project?\""]),
            ("n4", &["waits for input at a prompt;", "~/.bashrc"]),
            ("n5", &["\"Your name?\"", "waits at a prompt"]),
        ];
        assert_down(&passive_check(&lab, client), &down);
    }
}

#[test]
fn one_usable_directory_is_enough_and_with_none_all_are_listed() {
    let Some(lab) = Lab::of(7).start() else {
        return;
    };
    for (host, only) in lab.hosts().into_iter().zip(DIRECTORIES) {
        for directory in DIRECTORIES
            .into_iter()
            .filter(|directory| *directory != only)
        {
            remount(&lab, host, directory, "noexec");
        }
    }
    for host in ["n5", "n6"] {
        remount(&lab, host, HOME, "ro");
        lab.sh(host, "mount -t tmpfs -o size=256k small /tmp");
    }
    remount(&lab, "n6", "/var/tmp", "noexec");
    lab.sh("n6", "mkdir -m 777 /dev/shm/fabtop-4242");
    lab.sh("n7", &format!("rmdir {HOME}"));

    let tried: &[&str] = &[
        "/home/ops/.cache/fabtop cannot be created",
        "/tmp/fabtop-4242 is full",
        "/var/tmp/fabtop-4242 is mounted noexec",
        "/dev/shm/fabtop-4242 is read-only or not private",
    ];
    assert_down(&passive_check(&lab, &[]), &[("n6", tried)]);
    let places = ["n1", "n2", "n3", "n4", "n5", "n7"].into_iter();
    for (host, directory) in places.zip(DIRECTORIES.into_iter().chain(["/var/tmp", "/tmp"])) {
        let files = cached(&lab, host);
        assert!(
            files.len() == 1 && files[0].starts_with(directory),
            "{host}: {files:?}"
        );
    }

    let cleaned = lab.run(&["clean", "-w", &lab.host_list()]);
    assert_eq!((cleaned.code, &*cleaned.stdout), (1, "n[1-5,7]: cleaned\n"));
    assert!(lab.hosts().iter().all(|host| cached(&lab, host).is_empty()));
}

#[test]
fn hosts_that_share_a_home_share_one_whole_agent() {
    let Some(lab) = Lab::of(12).shared_home().start() else {
        return;
    };
    assert_down(&passive_check(&lab, &[]), &[]);
    let [agent] = &cached(&lab, "n1")[..] else {
        panic!("{:?}", cached(&lab, "n1"));
    };
    let modes = lab.sh("n1", &format!("stat -c %a {agent} $(dirname {agent})"));
    assert_eq!(modes, "700\n700\n");

    let received = || lab.management("n1").counter("rx_bytes");
    let before = received();
    assert_down(&passive_check(&lab, &[]), &[]);
    assert!(received() - before < 100_000, "the agent was sent again");

    assert_eq!(lab.run(&["clean", "-w", &lab.host_list()]).code, 0);
    assert!(lab.hosts().iter().all(|host| cached(&lab, host).is_empty()));
}

#[test]
fn a_cached_file_that_is_damaged_or_not_ours_is_replaced_unrun() {
    let Some(lab) = Lab::of(3).start() else {
        return;
    };
    assert_down(&passive_check(&lab, &[]), &[]);
    let agent = cached(&lab, "n1").remove(0);
    let whole = fs::read(lab.path("n1", &agent)).unwrap();
    let mut fake_agent = b"#!/bin/sh\ntouch /tmp/ran; exit\n".to_vec();
    fake_agent.resize(whole.len(), b'\n');
    lab.write("n1", &agent, &whole[..whole.len() / 2]);
    lab.write("n2", &agent, fake_agent);
    lab.sh("n3", &format!("chown root {agent}; chmod 777 {agent}"));

    assert_down(&passive_check(&lab, &[]), &[]);
    for host in lab.hosts() {
        assert!(fs::read(lab.path(host, &agent)).unwrap() == whole, "{host}");
        assert_eq!(
            lab.sh(host, &format!("stat -c %U {agent}; ls /tmp")),
            "ops\n"
        );
    }
}

#[test]
fn another_architecture_is_named_and_takes_the_agent_given_for_it() {
    let plan = Lab::of(2).sshd_option("SetEnv PATH=/usr/local/bin:/usr/bin");
    let Some(lab) = plan.start() else { return };
    lab.install("n2", "uname", "#!/bin/sh\necho m68k");
    assert_down(
        &passive_check(&lab, &[]),
        &[("n2", &["m68k", "--agent m68k=PATH"])],
    );

    let with_agent = |bytes: &[u8]| {
        passive_check(
            &lab,
            &["--agent", &format!("m68k={}", lab.file("agent", bytes))],
        )
    };
    assert_down(
        &with_agent(b"\x7fELF\0\0\0\n"),
        &[("n2", &["does not run"])],
    );
    let other_build = b"#!/bin/sh\necho fabtop-agent 0";
    assert_down(&with_agent(other_build), &[("n2", &["another build"])]);
    let own = fs::read(lab.path("n1", &cached(&lab, "n1")[0])).unwrap();
    assert_down(&with_agent(&own), &[]);
}
