//! The head's time and memory on simulated clusters. The figures include the simulator's own.
//!
//! `cargo bench --bench scale -- [sizes] [day [HOSTS]]`

use std::error::Error;
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use fabtop::cluster::Direction;
use fabtop::settings::Settings;
use fabtop::sim::{Effect, Fault, Place, Setup, Simulation, Site};
use fabtop::survey::Mode;
use fabtop::units::Moment;
use nix::time::{ClockId, clock_gettime};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [usize; 4] = [1024, 2560, 5120, 10_240];
const LIVE: Duration = Duration::from_secs(60);
/// Ten times the hosts may cost this many times as much, and still count as about linear.
const MOST_GROWTH: f64 = 15.0;
const DAY_HOSTS: usize = 256;

fn main() -> Result<()> {
    let words: Vec<String> = env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => sizes().and_then(|()| day(DAY_HOSTS)),
        ["sizes"] => sizes(),
        ["day"] => day(DAY_HOSTS),
        ["day", hosts] => day(hosts.parse()?),
        ["one", hosts] => one(hosts.parse()?),
        _ => Err("usage: scale [sizes | day [HOSTS]]".into()),
    }
}

/// Each size runs in a process of its own, so that its memory is its own.
fn sizes() -> Result<()> {
    println!(
        "{:>7} {:>14} {:>10} {:>18} {:>10}",
        "hosts", "check, CPU s", "check, MB", "live, % of a core", "live, MB"
    );
    let mut rows = Vec::new();
    for hosts in SIZES {
        let output = Command::new(env::current_exe()?)
            .args(["one", &hosts.to_string()])
            .output()?;
        let text = String::from_utf8(output.stdout)?;
        let figures: Vec<f64> = text.split_whitespace().flat_map(str::parse).collect();
        let row @ [check, check_memory, live, live_memory] = figures
            .try_into()
            .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?;
        println!("{hosts:>7} {check:>14.2} {check_memory:>10.0} {live:>18.1} {live_memory:>10.0}");
        rows.push(row);
    }
    let growth: Vec<f64> = rows[0]
        .iter()
        .zip(rows[rows.len() - 1])
        .map(|(small, large)| large / small)
        .collect();
    let is_met = growth.iter().all(|&times| times <= MOST_GROWTH);
    println!(
        "ten times the hosts cost {growth:.1?} times as much: {}",
        verdict(is_met)
    );
    Ok(())
}

fn one(hosts: usize) -> Result<()> {
    let site = Site {
        hosts,
        rack_size: 32,
        racks_stated: true,
        glitches: 0.0005,
        ..Site::default()
    };
    let slow = Fault::new(
        Place::Host(hosts as u32 / 3),
        Effect::SlowsTo(0.4),
        Direction::Out,
    );
    let setup = Setup::new(site, vec![slow], 1);
    let run = |mode, from: Duration, until: Duration| -> Result<(f64, f64)> {
        let mut simulation = Simulation::new(setup.clone(), mode, SystemTime::UNIX_EPOCH);
        simulation.run_until(Moment::START + from)?;
        let started = cpu_seconds()?;
        simulation.run_until(Moment::START + until)?;
        if simulation.survey().cluster().verdict.findings.len() != 1 {
            return Err("the planted fault was not the one finding".into());
        }
        Ok((cpu_seconds()? - started, megabytes("VmHWM")?))
    };
    let (check, check_memory) = run(Mode::Once, Duration::ZERO, Duration::from_secs(600))?;
    let (live, live_memory) = run(Mode::Watch(None), LIVE / 4, LIVE / 4 + LIVE)?;
    println!(
        "{check} {check_memory} {} {live_memory}",
        100.0 * live / LIVE.as_secs_f64()
    );
    Ok(())
}

/// The demo's cluster, in which faults come and go all day.
fn day(hosts: usize) -> Result<()> {
    let mut simulation = Simulation::demo(hosts, 1, Settings::default(), SystemTime::UNIX_EPOCH);
    let mut sizes = Vec::new();
    for hour in [1, 4, 8, 12, 16, 20, 24] {
        simulation.run_until(Moment::START + Duration::from_secs(hour * 3600))?;
        let size = megabytes("VmRSS")?;
        println!("{hosts} hosts after {hour:>2} simulated hours: {size:.1} MB");
        sizes.push(size);
    }
    // By the fourth hour every cell is filled, and the lists of past findings are full.
    let growth = sizes[sizes.len() - 1] / sizes[1];
    println!(
        "from hour 4 to hour 24 memory grew {growth:.2} times: {}",
        verdict(growth <= 1.1)
    );
    Ok(())
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "NOT MET" }
}

fn cpu_seconds() -> Result<f64> {
    Ok(Duration::from(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)?).as_secs_f64())
}

fn megabytes(field: &str) -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kilobytes = line
        .and_then(|line| line.split_whitespace().nth(1))
        .ok_or("no such field")?;
    Ok(kilobytes.parse::<f64>()? / 1024.0)
}
