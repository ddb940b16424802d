//! Each fault gives exactly its own finding, and names exactly its culprit. No fault gives none.

use serde_json::json;

use crate::support::{Lab, assert_says, cases};

/// The line rate in Mb/s. Sixteen hosts at this rate leave two cores some room.
const LINE: u32 = 200;

mod faults {
    use super::*;

    #[test]
    fn a_port_that_sends_a_quarter_slower() {
        for mut case in cases(5) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [host] = case.pick(&lab.hosts());
            let port = lab.fabric(host);
            port.shape_out(LINE * 3 / 4);

            let report = lab.check(&[]);
            let finding = report.assert_only("slow_host", &[host]);
            assert_eq!(finding["direction"], "out", "{report}");
            assert_eq!(finding["network"], "10.2.0.0/16", "{report}");
            assert_eq!(finding["ports"][0]["name"], port.name(), "{report}");
            assert_eq!(finding["ports"][0]["mac"], port.mac(), "{report}");
            assert_says(
                finding,
                &[&format!("{host} sends at"), "no other probe running"],
            );
        }
    }

    #[test]
    fn a_port_that_receives_a_quarter_slower() {
        for mut case in cases(11) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [host] = case.pick(&lab.hosts());
            lab.fabric(host).shape_in(LINE * 3 / 4);

            let report = lab.check(&[]);
            let finding = report.assert_only("slow_host", &[host]);
            assert_eq!(finding["direction"], "in", "{report}");
        }
    }

    #[test]
    fn a_port_that_is_slow_both_ways() {
        for mut case in cases(6) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [host] = case.pick(&lab.hosts());
            lab.fabric(host).shape(LINE / 10);

            let report = lab.check(&[]);
            let finding = report.assert_only("slow_host", &[host]);
            assert_eq!(finding["direction"], "both", "{report}");
        }
    }

    #[test]
    fn one_slow_pair() {
        for mut case in cases(8) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [from, to] = case.pick(&lab.hosts());
            lab.fabric(from).shape_towards(to, LINE / 2);

            let report = lab.check(&[]);
            let finding = report.assert_only("slow_link", &[from, to]);
            assert_eq!(finding["hosts"], json!([from, to]), "{report}");
        }
    }

    #[test]
    fn a_slow_uplink_with_racks_configured_or_not() {
        for mut case in cases(9) {
            let size = case.size.max(6);
            let racks = if size < 12 { 3 } else { 4 };
            let Some(lab) = Lab::of(size).racks(racks).mbit(LINE).start() else {
                return;
            };
            let [rack] = case.pick(&Vec::from_iter(1..=racks));
            lab.shape_uplink(rack, LINE / 2);

            for args in [&["--hostfile", &lab.hostfile_with_racks()][..], &[]] {
                lab.check(args).assert_only("slow_uplink", &lab.rack(rack));
            }
        }
    }

    #[test]
    fn a_fabric_at_half_its_configured_rate() {
        for case in cases(7) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let report = lab.check(&["--expect-bandwidth", &format!("{}M", 2 * LINE)]);
            report.assert_only("slow_fabric", &lab.hosts());
        }
    }

    #[test]
    fn six_slow_hosts_of_eight_if_the_ports_report_a_speed() {
        let Some(lab) = Lab::of(8).mbit(100).start() else {
            return;
        };
        let hosts = lab.hosts();
        let slow = &hosts[..6];
        slow.iter().for_each(|host| lab.fabric(host).shape(32));
        let report = lab.check(&[]);
        let expected = Vec::from_iter(slow.chunks(1).map(|host| ("slow_host", host)));
        report.assert_findings(&expected);
        assert_says(&report.findings()[0], &["expect_bandwidth"]);

        // The kernel's value for an unknown speed.
        for host in &hosts {
            lab.fabric(host).report_speed(u32::MAX);
        }
        let report = lab.check(&["--network", "eth1"]);
        report.assert_clean().assert_note("report no speed");
    }

    #[test]
    fn one_percent_of_loss_at_one_host() {
        for mut case in cases(5) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [host] = case.pick(&lab.hosts());
            lab.fabric(host).lose(1.0);

            let report = lab.check(&[]);
            let finding = report.assert_only("loss", &[host]);
            assert_eq!(finding["direction"], "in", "{report}");
        }
    }

    #[test]
    fn a_millisecond_of_delay() {
        for mut case in cases(7) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [host] = case.pick(&lab.hosts());
            lab.fabric(host).delay(1);
            lab.check(&[]).assert_only("latency", &[host]);
        }
    }

    #[test]
    fn a_port_that_drops_full_size_frames() {
        for mut case in cases(6) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [host] = case.pick(&lab.hosts());
            lab.fabric(host).drop_longer_than(1200);
            lab.check(&[]).assert_only("mtu", &[host]);
        }
    }

    #[test]
    fn a_firewall_that_drops_the_probes() {
        for mut case in cases(8) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [host, peer] = case.pick(&lab.hosts());
            lab.fabric(host).firewall();

            let report = lab.check(&[]);
            assert_says(report.assert_only("blocked", &[host]), &["--ports"]);
            let pair = report.pair(peer, host);
            assert_eq!(pair["state"], "blocked", "{report}");
            assert!(pair["bits_per_second"].is_null(), "{report}");
        }
    }

    #[test]
    fn a_dead_host() {
        for mut case in cases(10) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let [host] = case.pick(&lab.hosts());
            lab.power_off(host);

            let report = lab.check(&[]);
            report.assert_only("unreachable", &[host]);
            report.assert_measured((case.size - 1) * (case.size - 2));
        }
    }

    #[test]
    fn every_link_well_under_its_baseline() {
        for case in cases(6) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let before = lab.check(&[]);
            let baseline = lab.file("baseline.json", before.assert_clean().json.to_string());
            lab.check(&["--baseline", &baseline]).assert_clean();

            for host in lab.hosts() {
                lab.fabric(host).shape(LINE * 7 / 10);
            }
            let report = lab.check(&["--baseline", &baseline]);
            report.assert_only("regression", &lab.hosts());
        }
    }

    #[test]
    fn a_configured_rate_beyond_the_cpu_is_untested() {
        for case in cases(5) {
            let Some(lab) = Lab::of(case.size).start() else {
                return;
            };
            let report = lab.check(&["--expect-bandwidth", "400G"]);
            assert_says(report.assert_only("untested", &lab.hosts()), &["CPU"]);
        }
    }

    #[test]
    fn three_faults_at_once_are_three_findings() {
        for mut case in cases(16) {
            let Some(lab) = Lab::of(16).mbit(LINE).start() else {
                return;
            };
            let [slow, lossy, distant] = case.pick(&lab.hosts());
            lab.fabric(slow).shape_out(LINE / 4);
            lab.fabric(lossy).lose(3.0);
            lab.fabric(distant).delay(2);

            lab.check(&[]).assert_findings(&[
                ("slow_host", &[slow]),
                ("loss", &[lossy]),
                ("latency", &[distant]),
            ]);
        }
    }

    #[test]
    fn one_slow_port_on_two_rails() {
        for mut case in cases(6) {
            let Some(lab) = Lab::of(case.size).rails(2).mbit(LINE / 2).start() else {
                return;
            };
            let ([host], [rail]) = (case.pick(&lab.hosts()), case.pick(&[1, 2]));
            let port = lab.rail(host, rail);
            port.shape_out(LINE / 4);

            let report = lab.check(&[]);
            report.assert_measured(2 * case.size * (case.size - 1));
            assert_eq!(report.networks(), ["10.2.0.0/16", "10.3.0.0/16"]);
            let ports = &report.assert_only("slow_host", &[host])["ports"];
            assert_eq!(ports.as_array().unwrap().len(), 1, "{report}");
            assert_eq!(ports[0]["name"], port.name(), "{report}");
            assert_eq!(ports[0]["mac"], port.mac(), "{report}");
        }
    }
}

mod no_false_alarm {
    use super::*;

    #[test]
    fn on_a_uniform_cluster() {
        for case in cases(16) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let report = lab.check(&["--expect-bandwidth", &format!("{LINE}M")]);
            report
                .assert_clean()
                .assert_measured(case.size * (case.size - 1));
        }
    }

    #[test]
    fn on_racks_oversubscribed_three_to_one() {
        for case in cases(12) {
            let (racks, hosts_each) = [(2, 6), (4, 3), (3, 4), (3, 3)][case.round % 4];
            let plan = Lab::of(racks * hosts_each).racks(racks).mbit(LINE);
            let Some(lab) = plan.start() else { return };
            for rack in 1..=racks {
                lab.shape_uplink(rack, LINE * hosts_each as u32 / 3);
            }
            for args in [&["--hostfile", &lab.hostfile_with_racks()][..], &[]] {
                lab.check(args).assert_clean();
            }
        }
    }

    #[test]
    fn on_hosts_of_two_configured_speeds() {
        for mut case in cases(7) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            let hosts = lab.hosts();
            let [split] = case.pick(&Vec::from_iter(1..hosts.len()));
            let (older, newer) = hosts.split_at(split);
            older
                .iter()
                .for_each(|host| lab.fabric(host).shape(LINE / 2));

            let entry = |hosts: &[&str], mbit: u32| {
                format!(
                    "  - {{names: '{}', expect_bandwidth: {mbit}M}}\n",
                    hosts.join(",")
                )
            };
            let yaml = format!("hosts:\n{}{}", entry(older, LINE / 2), entry(newer, LINE));
            lab.check(&["--hostfile", &lab.file("hosts.yaml", yaml)])
                .assert_clean();
        }
    }

    #[test]
    fn where_some_hosts_exceed_their_ports_speed() {
        let Some(lab) = Lab::of(5).mbit(LINE).start() else {
            return;
        };
        let hosts = lab.hosts();
        for host in &hosts {
            lab.fabric(host).report_speed(LINE / 2);
        }
        // One host fills its port, and its peers are faster than theirs allow.
        lab.fabric(hosts[0]).shape(LINE / 2);
        lab.check(&[]).assert_clean();

        // Only two exceed the speed, and the rest are well under it.
        for host in &hosts[..3] {
            lab.fabric(host).shape(LINE / 4);
        }
        lab.check(&[]).assert_clean();
    }

    #[test]
    fn with_one_core_kept_busy() {
        for case in cases(10) {
            let Some(lab) = Lab::of(case.size).mbit(LINE).start() else {
                return;
            };
            lab.load_a_core();
            lab.check(&[]).assert_clean();
        }
    }

    #[test]
    fn where_the_cpu_is_the_limit() {
        for case in cases(8) {
            let Some(lab) = Lab::of(case.size).start() else {
                return;
            };
            let report = lab.check(&[]);
            report
                .assert_clean()
                .assert_measured(case.size * (case.size - 1));
        }
    }

    #[test]
    fn on_two_named_rails_of_unlike_speed() {
        for case in cases(5) {
            let Some(lab) = Lab::of(case.size).rails(2).mbit(LINE).start() else {
                return;
            };
            for host in lab.hosts() {
                lab.rail(host, 2).shape(LINE / 4);
                lab.rail(host, 2).report_speed(2500);
            }
            let report = lab.check(&["--network", "eth1", "--network", "eth2"]);
            report
                .assert_clean()
                .assert_measured(2 * case.size * (case.size - 1));
        }
    }
}
