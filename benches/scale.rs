//! The head's time and memory on simulated clusters. The figures include the simulator's own.
//!
//! `cargo bench --bench scale -- [sizes | wiring | day [HOSTS]]` exits with 1 if a target is not met.

#[allow(dead_code)]
#[path = "peers/scorecard.rs"]
mod scorecard;
#[allow(dead_code)]
#[path = "../tests/cli/topology/subnet.rs"]
mod subnet;

use std::error::Error;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs};

use fabtop::model::Direction;
use fabtop::model::settings::Settings;
use fabtop::report;
use fabtop::sim::{Effect, Fault, Place, Setup, Simulation, Site};
use fabtop::survey::Mode;
use fabtop::units::{Moment, median};
use nix::time::{ClockId, clock_gettime};
use scorecard::Scorecard;
use serde::{Deserialize, Serialize};
use subnet::Subnet;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [usize; 4] = [1024, 2560, 5120, 10_240];
const DAY_HOSTS: usize = 1024;
const ROUNDS: usize = 5;
const CHECK_TIMEOUT: Duration = Duration::from_secs(600);
const WARM_UP: Duration = Duration::from_secs(15);
const LIVE: Duration = Duration::from_secs(60);
/// Ten times the hosts may cost this many times as much, and still count as about linear.
const MAX_GROWTH: f64 = 15.0;

/// What a run costs, in CPU seconds and in megabytes.
#[derive(Serialize, Deserialize)]
struct Cost {
    check: f64,
    reports: f64,
    live: f64,
    memory: f64,
}

impl Cost {
    fn median_of(rounds: &[Self]) -> Self {
        let of =
            |figure: fn(&Self) -> f64| median(rounds.iter().map(figure)).expect("there are rounds");
        Self {
            check: of(|cost| cost.check),
            reports: of(|cost| cost.reports),
            live: of(|cost| cost.live),
            memory: of(|cost| cost.memory),
        }
    }
}

fn main() -> Result<ExitCode> {
    let args: Vec<String> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let mut scorecard = Scorecard::default();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["sizes"] => sizes(&mut scorecard)?,
        ["wiring"] => wiring(&mut scorecard)?,
        ["day"] => day(&mut scorecard, DAY_HOSTS)?,
        ["day", hosts] => day(&mut scorecard, hosts.parse()?)?,
        ["one", hosts] => {
            println!("{}", serde_json::to_string(&measure(hosts.parse()?)?)?);
            return Ok(ExitCode::SUCCESS);
        }
        _ => return Err("usage: scale [sizes | wiring | day [HOSTS]]".into()),
    }
    Ok(scorecard.finish())
}

/// Three tiers of 700 switches, with 14,250 cables between them and 6,250 to hosts.
fn fat_tree() -> Subnet {
    const PODS: usize = 10;
    /// A pod's leaves and its spines, and a leaf's hosts.
    const WIDTH: usize = 25;
    const CORES_OF_SPINE: usize = 8;
    const CABLES_TO_CORE: usize = 4;
    let mut subnet = Subnet::default();
    for number in 0..PODS * WIDTH {
        let (first_of_pod, plane) = (number - number % WIDTH, number % WIDTH);
        for cable in 0..CORES_OF_SPINE * CABLES_TO_CORE {
            let core = plane * CORES_OF_SPINE + cable / CABLES_TO_CORE;
            subnet.connect(&format!("spine{number}"), &format!("core{core}"));
        }
        for place in 0..WIDTH {
            let leaf = format!("leaf{number}");
            subnet.connect(&format!("n{} mlx5_0", number * WIDTH + place), &leaf);
            subnet.connect(&leaf, &format!("spine{}", first_of_pod + place));
        }
    }
    subnet
}

fn wiring(scorecard: &mut Scorecard) -> Result<()> {
    let mut subnet = fat_tree();
    subnet.links.pop();
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("net"), subnet.text())?;
    let run = |more: &[&str]| -> Result<(f64, Vec<u8>)> {
        let mut fabtop = Command::new(env!("CARGO_BIN_EXE_fabtop"));
        fabtop
            .current_dir(&folder)
            .args(["topology", "--json", "--topology", "net"]);
        let started = Instant::now();
        let output = fabtop.args(more).output()?;
        Ok((started.elapsed().as_secs_f64(), output.stdout))
    };
    let (_, report) = run(&[])?;
    fs::write(folder.path().join("plan"), &report)?;
    let findings = serde_json::from_slice::<serde_json::Value>(&report)?["findings"].take();
    scorecard.require(
        "the one missing uplink is found",
        findings.as_array().map(Vec::len) == Some(1),
    );
    for (what, more) in [
        ("by symmetry", &[][..]),
        ("against a plan", &["--plan", "plan"]),
    ] {
        let times: Vec<_> = (0..ROUNDS)
            .map(|_| Ok(run(more)?.0))
            .collect::<Result<_>>()?;
        scorecard.at_most(what, median(times).expect("there are rounds"), "s", 2.0);
    }
    Ok(())
}

/// The sizes are interleaved, so that noise on the machine affects all equally.
fn sizes(scorecard: &mut Scorecard) -> Result<()> {
    let mut rounds = SIZES.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (&hosts, costs) in SIZES.iter().zip(&mut rounds) {
            costs.push(measure_in_child(hosts)?);
        }
    }
    let costs = rounds.map(|rounds| Cost::median_of(&rounds));

    println!("   hosts   check, s   reports, s   live, % of a core   memory, MB");
    for (hosts, cost) in SIZES.iter().zip(&costs) {
        let Cost {
            check,
            reports,
            memory,
            ..
        } = cost;
        let live = 100.0 * cost.live / LIVE.as_secs_f64();
        println!("{hosts:>8}{check:>11.2}{reports:>13.2}{live:>20.1}{memory:>13.0}");
    }
    let [small, .., large] = &costs;
    println!("\nten times the hosts take");
    for (what, growth) in [
        ("CPU time in a check", large.check / small.check),
        ("CPU time for the reports", large.reports / small.reports),
        ("CPU time, live", large.live / small.live),
        ("memory", large.memory / small.memory),
    ] {
        scorecard.at_most(what, growth, "×", MAX_GROWTH);
    }
    Ok(())
}

/// A child process for each run, so that peak memory is that of the one run.
fn measure_in_child(hosts: usize) -> Result<Cost> {
    let output = Command::new(env::current_exe()?)
        .args(["one", &hosts.to_string()])
        .output()?;
    serde_json::from_slice(&output.stdout)
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

fn measure(hosts: usize) -> Result<Cost> {
    let mut run = with_a_slow_host(hosts, Mode::Once);
    let check = cpu_seconds(|| find_the_fault(&mut run, CHECK_TIMEOUT))?;
    let directory = tempfile::tempdir()?;
    let reports = cpu_seconds(|| {
        report::save(run.survey().cluster(), run.now(), directory.path())?;
        Ok(())
    })?;
    drop(run);

    let mut run = with_a_slow_host(hosts, Mode::Watch(None));
    find_the_fault(&mut run, WARM_UP)?;
    Ok(Cost {
        check,
        reports,
        live: cpu_seconds(|| find_the_fault(&mut run, WARM_UP + LIVE))?,
        memory: megabytes("VmHWM")?,
    })
}

fn with_a_slow_host(hosts: usize, mode: Mode) -> Simulation {
    let site = Site {
        hosts,
        rack_size: 32,
        racks_configured: true,
        glitches: 0.0005,
        ..Site::default()
    };
    let slow = Fault::new(
        Place::Host(hosts as u32 / 3),
        Effect::SlowsTo(0.4),
        Direction::Out,
    );
    Simulation::new(
        Setup::new(site, vec![slow], 1),
        mode,
        SystemTime::UNIX_EPOCH,
    )
}

fn find_the_fault(run: &mut Simulation, until: Duration) -> Result<()> {
    run.run_until(Moment::START + until)?;
    if run.survey().cluster().verdict().findings.len() != 1 {
        return Err("the injected fault was not the only finding".into());
    }
    Ok(())
}

/// The demo's cluster, in which faults come and go all day.
fn day(scorecard: &mut Scorecard, hosts: usize) -> Result<()> {
    let mut simulation = Simulation::demo(hosts, 1, Settings::default(), SystemTime::UNIX_EPOCH);
    let mut sizes = Vec::new();
    for hour in [1, 4, 8, 12, 16, 20, 24] {
        simulation.run_until(Moment::START + Duration::from_secs(hour * 3600))?;
        let size = megabytes("VmRSS")?;
        scorecard.show(
            &format!("{hosts} hosts, in simulated hour {hour}"),
            size,
            "MB",
        );
        sizes.push(size);
    }
    // By the fourth hour every cell is filled, and the lists of past findings are full.
    let growth = sizes[sizes.len() - 1] / sizes[1];
    scorecard.at_most("growth from hour 4 to hour 24", growth, "×", 1.1);
    Ok(())
}

fn cpu_seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let clock = || clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map(Duration::from);
    let started = clock()?;
    work()?;
    Ok((clock()? - started).as_secs_f64())
}

fn megabytes(field: &str) -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kilobytes = line
        .and_then(|line| line.split_whitespace().nth(1))
        .ok_or("no such field")?;
    Ok(kilobytes.parse::<f64>()? / 1024.0)
}
