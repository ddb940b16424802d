//! The user's SSH set-up, host keys, and logins that are refused.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use super::{assert_down, passive_check, write_ssh_config};
use crate::support::{HEAD, HOME, Lab, Outcome, Report, have_programs};

const CLIENTS: [&str; 2] = ["ssh2", "ssh"];
/// The password is "open sesame".
const SHADOW: &str = "ops:$6$lab$I.0i8Ksc.lN9iVs/m3SmK/rBaLctOcxVSFdJpteYBvbhDjbBu2bI8xm1BMSPnLWqqnOzOivwtNbs5ux7crNka0:20000::::::\n";

fn count_in_log(lab: &Lab, host: &str, phrase: &str) -> usize {
    lab.sshd_log(host).matches(phrase).count()
}

/// What the terminal shows of `fabtop clean --ask-pass ARGS`.
fn clean_with_password(lab: &Lab, args: &str, password: &str) -> String {
    let command = format!("fabtop clean --ask-pass {args}");
    let mut terminal = lab.user_command(HEAD, "script");
    terminal.args(["-qec", &command, "/dev/null"]);
    let mut terminal = terminal
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keyboard = terminal.stdin.take().unwrap();
    writeln!(keyboard, "{password}").unwrap();
    String::from_utf8(terminal.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn eleven_hosts_behind_a_jump_host_with_low_max_startups_are_all_measured() {
    let plan = Lab::of(12).mbit(100).sshd_option_on("n12", "MaxStartups 3");
    let Some(lab) = plan.start() else { return };
    let head = lab.management(HEAD).address();
    for host in &lab.hosts()[..11] {
        lab.management(host)
            .filter_in(&format!("ip saddr {head} drop"));
    }
    write_ssh_config(
        &lab,
        "KexAlgorithms curve25519-sha256\nHost n* !n12\n ProxyJump n12",
    );
    let report = lab.check(&["-w", "n[1-11]"]);
    report.assert_measured(110).assert_note("ProxyJump");
    assert!(count_in_log(&lab, "n12", "MaxStartups") > 0);
    lab.assert_nothing_left(5);
}

#[test]
fn many_names_of_one_sshd_with_low_max_startups_all_come_up() {
    let Some(lab) = Lab::of(1).sshd_option("MaxStartups 2").start() else {
        return;
    };
    write_ssh_config(&lab, "Host alias*\n HostName n1");
    let cleaned = lab.run(&["clean", "-R", "ssh2", "-w", "alias[1-16]"]);
    assert_eq!(cleaned.stdout, "alias[1-16]: cleaned\n", "{cleaned:?}");
    assert!(count_in_log(&lab, "n1", "MaxStartups") > 0);
}

#[test]
fn a_changed_key_is_always_refused_and_an_unknown_one_unless_accepted() {
    let Some(lab) = Lab::of(3).start() else {
        return;
    };
    let forget = |host| lab.user_sh(HEAD, &format!("ssh-keygen -R {host}"));
    lab.reinstall("n2");
    let file = format!("{HOME}/.ssh/known_hosts");
    // Hashing gives the name and the address of each host a line of their own.
    lab.user_sh(HEAD, "ssh-keygen -H");
    let (place, command) = (format!("{file}:3"), format!("ssh-keygen -f {file} -R n2"));
    let changed = ("n2", &[place.as_str(), command.as_str()][..]);
    for client in CLIENTS {
        forget("n3");
        write_ssh_config(&lab, "Host n2\n StrictHostKeyChecking no");
        assert_down(
            &passive_check(&lab, &["-R", client]),
            &[changed, ("n3", &["--accept-new"])],
        );
        assert_down(
            &passive_check(&lab, &["-R", client, "--accept-new"]),
            &[changed],
        );
        lab.user_sh(HEAD, "ssh -o BatchMode=yes n3 true");
    }
    assert_eq!(count_in_log(&lab, "n2", "Accepted"), 0);
}

#[test]
fn the_users_config_agent_and_certificates_are_honoured() {
    let plan = (Lab::of(6).sshd_option_on("n1", "Port 2222"))
        .sshd_option_on("n4", "KexAlgorithms sntrup761x25519-sha512@openssh.com")
        .sshd_option_on("n6", "RekeyLimit 100K");
    let Some(lab) = plan.start() else { return };
    let (keys, host_key) = (lab.authorized_keys(), lab.host_key("n5"));
    let (keys, host_key) = (keys.display(), host_key.display());
    lab.user_sh(
        HEAD,
        "new() { ssh-keygen -qN '' -f \"$@\"; }
         new stray -t ed25519; new held -t ecdsa; new rsa -b 2048; new ca -t ed25519; new user -t ed25519
         ssh-keygen -qs ca -I test -n ops user.pub
         eval $(ssh-agent -sa $PWD/agent) >/dev/null; ssh-add -q stray held; rm held
         ssh-keygen -R n5; echo \"@cert-authority n5 $(cat ca.pub)\" >>~/.ssh/known_hosts",
    );
    lab.sh(
        "n5",
        &format!(
            "(cat held.pub rsa.pub; echo cert-authority $(cat ca.pub)) >{keys}
             cp ca roots-ca; ssh-keygen -qs roots-ca -I test -h -n n5 {host_key}.pub
             echo HostCertificate {host_key}-cert.pub >>{}",
            lab.sshd_config("n5").display()
        ),
    );
    lab.restart("n5");
    let dir = lab.dir();
    let config = "Host first\n HostName n1\n Port 2222\n IdentityAgent DIR/agent\n\
        Host n3\n IdentityFile DIR/user\n\
        Match host n2,n4,n5,n6\n IdentityFile DIR/rsa\n\
        Host *\n RemoteCommand top\n RequestTTY force\n LocalForward 7000 localhost:1";
    let config = lab.file("config", config.replace("DIR", dir.to_str().unwrap()));

    let report = passive_check(&lab, &["-F", &config, "-w", "first,n[2-6]"]);
    assert_down(&report, &[]);
    let mut notes = report.notes();
    notes.retain(|note| note.contains("OpenSSH"));
    assert_eq!(notes.len(), 3, "{report}");
    for why in ["has a certificate", "no algorithm", "certificate authority"] {
        report.assert_note(why);
    }
}

#[test]
fn a_login_refused_without_a_job_shows_the_server_message_and_is_retried_once() {
    let Some(lab) = Lab::of(2).sshd_option_on("n2", "UsePAM yes").start() else {
        return;
    };
    let words = "you have no active jobs on this node";
    let rules = format!("account optional pam_echo.so {words}\naccount required pam_deny.so\n");
    lab.overlay("n2", "/etc/pam.d/sshd", rules);
    let report = passive_check(&lab, &["--duration", "5s"]);
    assert_down(&report, &[("n2", &[words, "-R slurm"])]);
    assert_eq!(count_in_log(&lab, "n2", "by PAM account configuration"), 2);
}

#[test]
fn hosts_that_fail_alike_share_one_line() {
    let Some(lab) = Lab::of(5).sshd_option("DenyUsers ops").start() else {
        return;
    };
    write_ssh_config(&lab, "Host closed*\n HostName n1\n Port 1");
    for (client, closed) in [("ssh2", "closed[1-200]"), ("ssh", "closed[1-9]")] {
        let hosts = format!("n[1-5],{closed}");
        let outcome = lab.run(&["check", "-R", client, "-w", &hosts]);
        let said = outcome.stdout + &outcome.stderr;
        assert_eq!(outcome.code, 2, "{said}");
        for (names, cause) in [
            ("n[1-5]", "login as ops was refused"),
            (closed, "connection refused"),
        ] {
            let lines: Vec<_> = said.lines().filter(|line| line.contains(cause)).collect();
            assert!(lines.len() == 1 && lines[0].contains(names), "{said}");
        }
    }
}

#[test]
fn a_password_is_asked_for_once_and_a_wrong_one_reaches_one_host() {
    let plan = Lab::of(4).sshd_option("PasswordAuthentication yes");
    let Some(lab) = plan.start().filter(|_| have_programs(&["script"])) else {
        return;
    };
    fs::write(lab.authorized_keys(), "").unwrap();
    for host in lab.hosts() {
        lab.overlay(host, "/etc/shadow", SHADOW);
    }
    let typing = |client: &str, password: &str| {
        clean_with_password(
            &lab,
            &format!("-R {client} -w {}", lab.host_list()),
            password,
        )
    };
    let failures = || -> usize {
        let in_log = |host: &&str| count_in_log(&lab, host, "Failed password");
        lab.hosts().iter().map(in_log).sum()
    };
    for (runs, client) in (1..).zip(CLIENTS) {
        let shown = typing(client, "open sesame");
        assert!(shown.contains("n[1-4]: cleaned"), "{shown}");
        let shown = typing(client, "open barley");
        assert!(
            shown.contains("n[1-4]: the password of ops was refused"),
            "{shown}"
        );
        assert_eq!(failures(), runs);
    }
}

#[test]
fn a_password_goes_to_no_jump_host_and_to_its_own_host_once() {
    let plan = (Lab::of(4).sshd_option("PasswordAuthentication yes"))
        .sshd_option_on("n1", "PubkeyAuthentication no")
        .sshd_option_on("n2", "PubkeyAuthentication no")
        .sshd_option_on("n2", "KbdInteractiveAuthentication yes")
        .sshd_option_on("n2", "UsePAM yes")
        .sshd_option_on("n3", "PubkeyAuthentication no");
    let Some(lab) = plan.start().filter(|_| have_programs(&["script"])) else {
        return;
    };
    for host in lab.hosts() {
        lab.overlay(host, "/etc/shadow", SHADOW);
    }
    let rules = "auth required pam_unix.so nodelay\naccount required pam_permit.so\n\
        session required pam_permit.so\n";
    lab.overlay("n2", "/etc/pam.d/sshd", rules);
    let tries = |host| -> usize {
        let outcomes = [
            "Failed password",
            "PAM: Authentication failure",
            "Accepted ",
        ];
        outcomes
            .map(|outcome| count_in_log(&lab, host, outcome))
            .iter()
            .sum()
    };

    for jump in ["ProxyJump n3", "ProxyCommand ssh -W %h:%p n3"] {
        write_ssh_config(&lab, &format!("Host n1 n2\n {jump}"));
        let with_password = clean_with_password(&lab, "-w n[1-2]", "open sesame");
        let without = lab.run(&["clean", "-w", "n[1-2]"]);
        for shown in [with_password, without.stdout + &without.stderr] {
            let cause = "n[1-2]: the jump host asks \"ops@n3's password:\"";
            assert!(shown.contains(cause), "{shown}");
        }
        assert_eq!(tries("n3"), 0, "{}", lab.sshd_log("n3"));
    }

    write_ssh_config(&lab, "Host n1 n2\n ProxyJump n4");
    let shown = clean_with_password(&lab, "-w n2", "open barley");
    assert!(shown.contains("the password of ops was refused"), "{shown}");
    assert_eq!(tries("n2"), 1, "{}", lab.sshd_log("n2"));
    let shown = clean_with_password(&lab, "-w n[1-2]", "open sesame");
    assert!(shown.contains("n[1-2]: cleaned"), "{shown}");
    let shown = clean_with_password(&lab, "-F none -R ssh -w n2", "open sesame");
    assert!(shown.contains("n2: cleaned"), "{shown}");
}

#[test]
fn each_host_of_an_inventory_logs_in_with_its_own_key_file() {
    let Some(lab) = Lab::of(3).start() else {
        return;
    };
    lab.user_sh(
        HEAD,
        "mkdir site; mv ~/.ssh/id_ed25519 ~/.ssh/cluster; cp ~/.ssh/cluster site/key",
    );
    let inventory = "n1 ansible_ssh_private_key_file=~/.ssh/cluster\nn2\n\
        [gpu]\nn3\n[gpu:vars]\nansible_private_key_file=key\n";
    let inventory = lab.file("site/hosts.ini", inventory);
    for client in CLIENTS {
        let report = passive_check(&lab, &["-R", client, "--hostfile", &inventory]);
        assert_down(&report, &[("n2", &["was refused"])]);
    }
}

#[test]
fn a_head_needs_no_ssh_and_exec_can_use_one() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    let mut without = lab.user_command(HEAD, "env");
    without.args([
        "PATH=/usr/local/bin",
        "fabtop",
        "check",
        "--json",
        "--passive",
        "-w",
        "n1,n2",
    ]);
    let report = Report::from(Outcome::of(&mut without));
    assert_down(report.assert_note("no SSH config was read"), &[]);
    assert_down(
        &passive_check(&lab, &["-R", "exec", "--exec", "ssh %h"]),
        &[],
    );
}
