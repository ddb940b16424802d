//! What the live screen costs the hosts, their jobs and the head.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::{SysconfVar, sysconf};

use crate::scorecard::Scorecard;
use crate::support::{HEAD, JOB_PORT, Lab, Process, have_programs, wait_until};

const LINE_MBIT: u32 = 200;
/// The live screen sweeps at full speed for its first 10 s at most.
const SETTLING: Duration = Duration::from_secs(15);

/// The most memory that a process has had resident, in bytes.
fn peak_memory(process: &Process) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap();
    let (_, rest) = status.split_once("VmHWM:").unwrap();
    rest.split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        * 1024.0
}

/// User and system time of a process, its ended threads and its children.
fn cpu_seconds(process: &Process) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.pid)).unwrap();
    let (_, fields) = stat.rsplit_once(") ").unwrap();
    let times = fields.split(' ').skip(11).take(4);
    let ticks: f64 = times.map(|field| field.parse::<f64>().unwrap()).sum();
    ticks / sysconf(SysconfVar::CLK_TCK).unwrap().unwrap() as f64
}

fn open_on_all_hosts(lab: &Lab) {
    let all_up = format!("{0}/{0}", lab.hosts().len());
    lab.open_screen(&format!("-w {}", lab.host_list()));
    wait_until("all agents are up", 60, || lab.screen().contains(&all_up));
}

/// How fast each of some counters rises, per second, over a while.
fn rates(window: Duration, read: impl Fn() -> Vec<f64>) -> Vec<f64> {
    let (started, before) = (Instant::now(), read());
    sleep(window);
    let (seconds, after) = (started.elapsed().as_secs_f64(), read());
    after
        .iter()
        .zip(before)
        .map(|(a, b)| (a - b) / seconds)
        .collect()
}

fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().reduce(f64::max).unwrap()
}

pub fn agent(card: &mut Scorecard) -> Option<()> {
    have_programs(&["tmux"]).then_some(())?;
    let lab = Lab::of(16).mbit(LINE_MBIT).start()?;
    open_on_all_hosts(&lab);
    sleep(SETTLING);

    let hosts = lab.hosts();
    let total = |host: &&str, measure: fn(&Process) -> f64| -> f64 {
        let processes = lab.fabtop_processes(host);
        assert!(!processes.is_empty(), "no agent on {host}");
        processes.iter().map(measure).sum()
    };
    let rates = rates(Duration::from_secs(60), || {
        let cpu = hosts.iter().map(|host| total(host, cpu_seconds));
        let bytes = |name| {
            hosts
                .iter()
                .map(|h| lab.fabric(h).counter(name) as f64)
                .collect::<Vec<_>>()
        };
        cpu.chain(bytes("tx_bytes"))
            .chain(bytes("rx_bytes"))
            .collect()
    });
    let (cores, bytes) = rates.split_at(hosts.len());
    let memory = largest(hosts.iter().map(|host| total(host, peak_memory)));
    let link = largest(bytes.to_vec()) * 8.0 / 1e6 / f64::from(LINE_MBIT);

    card.at_most("peak resident memory", memory / 1e6, "MB", 6.0);
    card.at_most("share of a core", 100.0 * largest(cores.to_vec()), "%", 1.0);
    card.at_most(
        "share of its link, in the fuller direction",
        100.0 * link,
        "%",
        2.5,
    );
    Some(())
}

pub fn job(card: &mut Scorecard) -> Option<()> {
    have_programs(&["iperf3", "tmux"]).then_some(())?;
    let lab = Lab::of(8).mbit(LINE_MBIT).start()?;
    lab.keep_cores_awake();
    lab.start_job("n1", "n2", None);
    let acknowledged = || -> f64 {
        let sockets = lab.sh("n1", &format!("ss -Hti dport {}", JOB_PORT));
        let counts = sockets
            .split_whitespace()
            .filter_map(|word| word.strip_prefix("bytes_acked:"));
        counts.map(|count| count.parse::<f64>().unwrap()).sum()
    };
    let job_mbit = || rates(Duration::from_secs(20), || vec![acknowledged()])[0] * 8.0 / 1e6;

    let alone = job_mbit();
    open_on_all_hosts(&lab);
    let watched = job_mbit();

    card.show("the job alone", alone, "Mb/s");
    card.show("in the screen's first 20 s", watched, "Mb/s");
    card.at_most("rate lost", 100.0 * (1.0 - watched / alone), "%", 1.0);
    Some(())
}

pub fn demo(card: &mut Scorecard) -> Option<()> {
    have_programs(&["tmux"]).then_some(())?;
    let lab = Lab::of(0).start()?;
    lab.open_screen("demo --size 4096");
    wait_until("all hosts are up", 60, || {
        lab.screen().contains("4096/4096")
    });

    // Keys are pressed from the first sweep, when the head is busiest, until well after it.
    let mut answers = Vec::new();
    for (key, help_shown) in [("?", true), ("Escape", false)]
        .into_iter()
        .cycle()
        .take(60)
    {
        let pressed = Instant::now();
        lab.press(key);
        while lab.screen().contains("Reading the map") != help_shown {
            assert!(pressed.elapsed().as_secs() < 10, "{}", lab.screen());
        }
        answers.push(pressed.elapsed().as_secs_f64() * 1e3);
        sleep(Duration::from_millis(500));
    }

    let mut processes = lab.processes(HEAD);
    processes.retain(|process| process.command.starts_with("fabtop"));
    let memory = peak_memory(&processes[0]) / f64::from(1 << 20);
    card.at_most("peak resident memory", memory, "MiB", 1024.0);
    card.show(
        "a key is answered, at the median",
        fabtop::units::median(answers.clone()).expect("there are rounds"),
        "ms",
    );
    card.at_most("at worst, of 60", largest(answers), "ms", 100.0);
    Some(())
}
