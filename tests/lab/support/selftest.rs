//! The lab itself, checked with the system's own tools: a test of a fault needs a fault that works.

use std::panic;

use crate::support::{HEAD, Lab, Layout, SWITCH};

fn reaches(lab: &Lab, from: &str, to: &str, ping_options: &str) -> bool {
    let address = lab.fabric(to).address();
    let ping = format!("ping -c 1 -W 0.5 {ping_options} {address} >/dev/null && echo yes || true");
    lab.sh(from, &ping) == "yes\n"
}

#[test]
fn the_user_logs_in_to_hosts_that_have_their_own_files() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    lab.write("n1", "/tmp/mark", "");
    lab.overlay("n1", "/sys/class/powercap/zone/name", "package-0\n");
    lab.overlay("n1", "/proc/cmdline", "idle=poll\n");
    lab.fabric("n1").report_speed(1000);
    let script = "id -un; hostname; ls /tmp; cat /sys/class/net/eth1/speed; \
                  cat /sys/class/powercap/zone/name; grep -c idle=poll /proc/cmdline; true";
    let seen = |host| lab.user_sh(HEAD, &format!("ssh {host} '{script}'"));
    assert_eq!(seen("n1"), "ops\nn1\nmark\n1000\npackage-0\n1\n");
    assert_eq!(seen("n2"), "ops\nn2\n10000\n0\n");

    lab.power_off("n2");
    assert!(!reaches(&lab, "n1", "n2", ""));
    lab.restart("n2");
    assert_eq!(seen("n2"), "ops\nn2\n10000\n0\n");
}

#[test]
fn every_layout_carries_packets_and_has_no_route_out() {
    for layout in [Layout::Switched, Layout::Routed, Layout::Ring] {
        let plan = Lab::of(4).racks(2).layout(layout).mbit(100);
        for plan in [plan.clone(), plan.ipv6_only()] {
            let Some(lab) = plan.start() else { return };
            crate::support::wait_until("n4 reaches n3", 5, || reaches(&lab, "n4", "n3", ""));
            assert_eq!(reaches(&lab, "n1", "n3", ""), layout != Layout::Ring);
            for node in [HEAD, SWITCH, "n1"] {
                assert_eq!(
                    lab.sh(node, "ip -4 route show default; ip -6 route show default"),
                    ""
                );
            }
        }
    }
}

#[test]
fn faults_bite_and_are_repaired() {
    let Some(lab) = Lab::of(2).mbit(100).start() else {
        return;
    };
    let port = lab.fabric("n2");
    let faults: [&dyn Fn(); 5] = [
        &|| port.firewall(),
        &|| port.lose(99.99),
        &|| port.drop_longer_than(1200),
        &|| port.switch_mtu(1200),
        &|| port.pull_cable(),
    ];
    for fault in faults {
        fault();
        assert!(!reaches(&lab, "n1", "n2", "-s 1400"));
        port.repair();
        crate::support::wait_until("it is repaired", 5, || reaches(&lab, "n1", "n2", "-s 1400"));
    }

    let least_rtt_ms = || -> f64 {
        let summary = lab.sh("n1", &format!("ping -qc 10 -i 0.02 {}", port.address()));
        let (_, figures) = summary.rsplit_once("= ").unwrap();
        figures.split('/').next().unwrap().parse().unwrap()
    };
    port.shape_towards("n1", 10);
    port.repair();
    port.queue(50, "pfifo_fast");
    port.delay(2);
    assert!(least_rtt_ms() > 3.0);
    port.repair();
    assert!(least_rtt_ms() < 1.0);
}

#[test]
fn a_panic_leaves_nothing_behind() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    let sshd = lab.processes("n1").remove(0);
    let unwound = panic::catch_unwind(panic::AssertUnwindSafe(move || {
        let _held = lab;
        panic::resume_unwind(Box::new(()));
    }));
    assert!(unwound.is_err());
    assert!(std::fs::read_link(format!("/proc/{}/ns/net", sshd.pid)).is_err());
}
