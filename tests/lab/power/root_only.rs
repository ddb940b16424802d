//! Counters that only root may read, with the real sudo and the manual's own rule.

use super::meter::Meter;
use super::{assert_near, assert_unknown};
use crate::support::{Lab, USER, have_programs};

/// The block of docs/power.md that is to be pasted into sudoers.
fn documented_sudoers() -> String {
    let manual = include_str!("../../../docs/power.md");
    let block = manual
        .split("```")
        .find_map(|block| block.strip_prefix("sudoers\n"));
    block.unwrap().replace("%fabtop", USER)
}

/// Regular expressions, which start with `^`, need sudo 1.9.10, and `*` matches any file.
#[track_caller]
fn assert_safe_and_portable(rules: &str) {
    assert!(
        rules.contains("TIMEOUT=") && rules.contains("!log_allowed"),
        "{rules}"
    );
    assert!(!rules.contains(['^', '*']), "{rules}");
}

#[test]
fn a_root_only_counter_is_unknown_with_its_remedy_until_sudo_allows_it() {
    if !have_programs(&["sudo"]) {
        return;
    }
    let Some(lab) = Lab::of(3).start() else {
        return;
    };
    let attach = |host| Meter::idle(140.0).root_only().attach(&lab, host);
    let _meters: Vec<_> = lab.hosts().into_iter().map(attach).collect();
    assert_safe_and_portable(&documented_sudoers());
    lab.set_sudoers("n1", &documented_sudoers());
    lab.set_sudoers("n2", "");
    lab.set_sudoers("n3", &format!("{USER} ALL=(root) NOPASSWD: ALL\n"));
    // The user's own programs come first on n3's PATH, and sudo would run anything there.
    for name in ["cat", "ipmitool"] {
        let script = format!(
            "#!/bin/sh\n[ $(id -u) = 0 ] && touch /tmp/ran-as-root\nexec /bin/{name} \"$@\"\n"
        );
        lab.install("n3", name, script);
    }

    let report = lab.check(&["--passive"]);
    assert_unknown(
        report.assert_clean(),
        "n1",
        &["energy_uj", "--sudo", "chmod g+r"],
    );

    let report = lab.check(&["--passive", "--sudo", "--duration", "4s"]);
    assert_near(&report, "n1", "idle_watts", 140.0);
    assert_near(&report, "n3", "idle_watts", 140.0);
    assert!(!lab.path("n3", "/tmp/ran-as-root").exists());
    assert_unknown(&report, "n2", &["sudo refused"]);

    let note = report.host("n2")["power_note"].as_str().unwrap();
    let advised = Vec::from_iter(note.split('`').skip(1).step_by(2).take(3)).join("\n") + "\n";
    assert_safe_and_portable(&advised);
    lab.set_sudoers("n2", &advised.replace("USER", USER));
    let report = lab.check(&["-w", "n2", "--passive", "--sudo", "--duration", "4s"]);
    assert_near(&report, "n2", "idle_watts", 140.0);
}

#[test]
fn the_manuals_rule_covers_one_or_two_sockets_and_no_other_file() {
    if !have_programs(&["sudo"]) {
        return;
    }
    let Some(lab) = Lab::of(1).start() else {
        return;
    };
    lab.set_sudoers("n1", &documented_sudoers());
    let allows = |zones: &[&str], other: &[&str]| {
        let file = |zone| format!("/sys/class/powercap/intel-rapl:{zone}/energy_uj");
        let mut sudo = lab.command("n1", "sudo");
        sudo.args(["-l", "-U", USER, "/usr/bin/cat"]);
        sudo.args(zones.iter().map(file)).args(other);
        sudo.output().unwrap().status.success()
    };
    for zones in [
        &["0"][..],
        &["0", "0:2"],
        &["0", "1"],
        &["0", "0:0", "1", "1:0"],
    ] {
        assert!(allows(zones, &[]), "{zones:?}");
        assert!(!allows(zones, &["/etc/hostname"]), "{zones:?}");
    }
}
