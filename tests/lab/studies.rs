//! The studies on real agents. They get a short `--max-time`; with `FABTOP_FULL_STUDIES=1` they run
//! with their defaults, and `--nocapture` shows what they found.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use crate::power::meter::Meter;
use crate::support::{Lab, Outcome, Report, have_programs, wait_until};

const CPUS: &str = "/sys/devices/system/cpu";

fn study(lab: &Lab, name: &str, max_time: &str, flags: &[&str]) -> Value {
    let hosts = lab.host_list();
    let mut args = vec!["study", name, "--json", "-w", &hosts];
    if std::env::var_os("FABTOP_FULL_STUDIES").is_none() {
        args.extend(["--max-time", max_time]);
    }
    let report = Report::from(lab.run(&[&args, flags].concat()));
    println!("{name} took {:.0?}: {}", report.elapsed, report.json);
    assert_eq!(report.code, 0, "{report}");
    assert_eq!(report.json["schema"], 1);
    assert_eq!(report.json["complete"], true, "{report}");
    report.json
}

/// In a process group of its own, as a shell would start it.
fn spawn(lab: &Lab, args: &[&str]) -> Child {
    let mut command = lab.fabtop(&[&["study", "--json", "-w", &lab.host_list()], args].concat());
    let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.process_group(0).spawn().unwrap()
}

fn press_ctrl_c(head: &Child) {
    killpg(Pid::from_raw(head.id().try_into().unwrap()), Signal::SIGINT).unwrap();
}

fn wait_for_report(mut head: Child) -> Report {
    wait_until("the study ends", 30, || head.try_wait().unwrap().is_some());
    Outcome::new(&head.wait_with_output().unwrap(), Duration::ZERO).into()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

fn rows<'a>(found: &'a Value, list: &str) -> &'a [Value] {
    found[list].as_array().unwrap()
}

/// Stand-ins for the limits of two cpufreq policies on every host.
struct Clocks(Vec<PathBuf>);

impl Clocks {
    const LOWEST: &str = "800000";
    const CEILINGS: [&str; 2] = ["3000000", "2600000"];

    fn install(lab: &Lab) -> Self {
        let mut ceilings = Vec::new();
        for host in lab.hosts() {
            let cpus = lab.overlay_dir(host, CPUS);
            for (policy, ceiling) in Self::CEILINGS.into_iter().enumerate() {
                let directory = cpus.join(format!("cpufreq/policy{policy}"));
                fs::create_dir_all(&directory).unwrap();
                let files = [
                    ("cpuinfo_min_freq", Self::LOWEST),
                    ("cpuinfo_max_freq", "3500000"),
                    ("scaling_min_freq", Self::LOWEST),
                    ("scaling_max_freq", ceiling),
                ];
                for (name, value) in files {
                    fs::write(directory.join(name), format!("{value}\n")).unwrap();
                    fs::set_permissions(directory.join(name), Permissions::from_mode(0o666))
                        .unwrap();
                }
                ceilings.push(directory.join("scaling_max_freq"));
            }
        }
        Self(ceilings)
    }

    fn read(&self) -> impl Iterator<Item = String> {
        let read = |file| fs::read_to_string(file).unwrap().trim().to_owned();
        self.0.iter().map(read)
    }

    fn await_low(&self) {
        wait_until("the clocks are low", 60, || {
            self.read().all(|ceiling| ceiling == Self::LOWEST)
        });
    }

    fn are_back(&self) -> bool {
        let mut pairs = self.read().zip(Self::CEILINGS.into_iter().cycle());
        pairs.all(|(ceiling, old)| ceiling == old)
    }
}

#[test]
fn energy_reads_a_known_energy_per_byte() {
    let Some(lab) = Lab::of(2).mbit(200).start() else {
        return;
    };
    // Only the sender sends much, so the pair costs 2 µJ a byte.
    let meter = Meter::idle(100.0).nanojoules_per_byte(2000.0);
    let _meters = ["n1", "n2"].map(|host| meter.attach(&lab, host));
    let found = study(&lab, "energy", "40s", &[]);
    let largest = rows(&found, "rows").last().unwrap();
    assert_eq!(largest["size_bytes"], 4 << 20);
    let ratio = number(&largest["joules_per_gb"]) / 2000.0;
    assert!((0.9..=1.2).contains(&ratio), "{ratio} times the charge");
    assert!(number(&largest["total_joules_per_gb"]) > 2000.0 + 200.0 * 40.0);
}

#[test]
fn with_no_sensor_energy_gives_cpu_time_and_compares_all_gathers() {
    let Some(lab) = Lab::of(3).mbit(500).start() else {
        return;
    };
    let found = study(&lab, "energy", "15s", &[]);
    assert_eq!(rows(&found, "all_gather").len(), 2);
    for row in rows(&found, "rows")
        .iter()
        .chain(rows(&found, "all_gather"))
    {
        assert!(row["joules_per_gb"].is_null());
        assert!(number(&row["cpu_seconds_per_gb"]) > 0.0);
    }
}

#[test]
fn spinning_costs_more_cpu_time_and_the_clocks_are_back_at_the_end() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    let clocks = Clocks::install(&lab);
    let found = study(&lab, "wait", "20s", &["--dvfs"]);
    assert!(clocks.are_back());
    assert_eq!(rows(&found, "rows").last().unwrap()["frequency"], "low");
    for [spin, block] in rows(&found, "rows").as_chunks().0 {
        assert_eq!([&spin["mode"], &block["mode"]], ["spin", "block"]);
        let [spinning, blocking] = [spin, block].map(|row| number(&row["cpu_seconds_per_gb"]));
        assert!(spinning > blocking, "{spin} against {block}");
    }
}

#[test]
fn the_clocks_are_put_back_on_every_other_way_out() {
    let Some(lab) = Lab::of(2).start() else {
        return;
    };
    let clocks = Clocks::install(&lab);
    let lowering = || {
        let head = spawn(&lab, &["wait", "--dvfs"]);
        clocks.await_low();
        head
    };

    let head = lowering();
    press_ctrl_c(&head);
    let report = wait_for_report(head);
    assert!(clocks.are_back());
    assert_eq!(
        (report.code, &report.json["complete"]),
        (3, &Value::Bool(false)),
        "{report}"
    );
    assert!(rows(&report.json, "rows").len() >= 12);

    let mut head = lowering();
    head.kill().unwrap();
    head.wait().unwrap();
    wait_until("the clocks are back", 30, || clocks.are_back());
    lab.assert_nothing_left(10);

    let head = lowering();
    // Or its agent might see sshd die first, and put the clocks back in time.
    lab.freeze("n2");
    lab.restart("n2");
    let report = wait_for_report(head);
    assert_eq!(report.code, 1, "{report}");
    assert!(
        report
            .notes()
            .concat()
            .contains("The CPU frequency of n2 may still be low"),
        "{report}"
    );
    assert!(!clocks.are_back());
    assert_eq!(lab.run(&["clean", "-w", "n2"]).code, 0);
    assert!(clocks.are_back());
}

#[test]
fn a_slow_sender_is_the_first_straggler_and_load_is_a_slowdown() {
    let Some(lab) = Lab::of(6).mbit(200).start() else {
        return;
    };
    lab.fabric("n4").shape_out(40);
    let found = study(&lab, "jitter", "15s", &[]);
    assert_eq!(found["stragglers"][0]["from"], "n4");
    assert!(number(&found["slowdown"]) > 1.1);
}

#[test]
fn a_lost_host_leaves_what_was_measured() {
    let Some(lab) = Lab::of(3).mbit(200).start() else {
        return;
    };
    let head = spawn(&lab, &["jitter"]);
    // Over twice what the first quiet second can carry.
    let under_way = || lab.fabric("n3").counter("tx_bytes") > 60_000_000;
    wait_until("the study is under way", 60, under_way);
    lab.stop("n3");
    let report = wait_for_report(head);
    assert_eq!(report.code, 1, "{report}");
    assert!(number(&report.json["quiet_step_us"]["p50"]) > 0.0);
    assert!(
        report.json["missing"][0]
            .as_str()
            .unwrap()
            .contains("n3 was lost"),
        "{report}"
    );
    lab.assert_nothing_left(10);
}

#[test]
fn busy_hosts_are_refused_before_any_load() {
    if !have_programs(&["iperf3"]) {
        return;
    }
    let Some(lab) = Lab::of(3).mbit(500).start() else {
        return;
    };
    lab.start_job("n1", "n2", Some(300));
    let refused = lab.run(&["study", "jitter", "-w", &lab.host_list()]);
    assert_eq!(refused.code, 2, "{refused:#?}");
    assert!(
        refused.stderr.contains("busy hosts: n[1-2]"),
        "{refused:#?}"
    );
    assert!(lab.fabric("n3").counter("tx_bytes") < 100_000);
    study(&lab, "jitter", "12s", &["--force-load"]);
}

#[test]
fn the_model_predicts_mixed_hosts_better_than_the_uniform_one() {
    let Some(lab) = Lab::of(5).mbit(200).start() else {
        return;
    };
    lab.fabric("n4").shape(100);
    lab.fabric("n5").shape(50);
    let found = study(&lab, "model", "60s", &[]);
    let median_error = |prediction: &str| {
        let large = rows(&found, "checks")
            .iter()
            .filter(|check| number(&check["size_bytes"]) >= 262_144.0);
        let error = |check: &Value| {
            (number(&check[prediction]) / number(&check["measured_us"]) - 1.0).abs()
        };
        fabtop::units::median(large.map(error)).unwrap()
    };
    let (own, uniform) = (
        median_error("predicted_us"),
        median_error("uniform_predicted_us"),
    );
    println!("median errors: {own:.3} against {uniform:.3}");
    assert!(own < 0.25 && own < uniform);
}

#[test]
fn the_verdict_follows_the_queue() {
    for (qdisc, verdict) in [("pfifo_fast", "honoured"), ("pfifo", "ignored")] {
        let Some(lab) = Lab::of(2).start() else {
            return;
        };
        for host in lab.hosts() {
            lab.fabric(host).queue(50, qdisc);
        }
        let found = study(&lab, "priority", "25s", &[]);
        assert_eq!(found["verdict"], verdict);
        // A large gain where the mark is ignored would mean an unfair control.
        assert!(verdict == "honoured" || number(&found["key_message_speedup"]) < 3.0);
    }
}
