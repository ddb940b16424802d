//! How busy the CPUs are, and with what.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{process, thread};

use nix::unistd::{SysconfVar, sysconf};

use crate::agent::sysfs;
use crate::units::Share;
use crate::wire::power::Process;

/// A process spins if it uses this much of one CPU.
const SPINNING: f64 = 0.3;
/// Above this load the host runs a job, so no spinning process is looked for.
const WORKING: Share = Share(0.1);
const SPINNER_WINDOW: Duration = Duration::from_millis(400);

/// Clock ticks since boot, of all CPUs together.
#[derive(Clone, Copy, Debug)]
pub struct CpuTimes {
    busy: u64,
    total: u64,
    pub cpus: u32,
}

impl CpuTimes {
    pub fn read(root: &Path) -> Option<Self> {
        Self::parse(&sysfs::text(root.join("proc/stat"))?)
    }

    fn parse(stat: &str) -> Option<Self> {
        let columns = stat
            .lines()
            .next()?
            .strip_prefix("cpu ")?
            .split_whitespace();
        // Guests' time, in the later columns, is part of the first two already.
        let ticks: Vec<u64> = columns
            .take(8)
            .map(|ticks| ticks.parse().ok())
            .collect::<Option<_>>()?;
        let sum = |columns: &[usize]| {
            let ticks = columns.iter().filter_map(|&column| ticks.get(column));
            ticks.fold(0_u64, |sum, ticks| sum.saturating_add(*ticks))
        };
        let (working, idle_waiting_or_stolen) = (sum(&[0, 1, 2, 5, 6]), sum(&[3, 4, 7]));
        Some(Self {
            busy: working,
            total: working.saturating_add(idle_waiting_or_stolen),
            cpus: stat
                .lines()
                .skip(1)
                .filter(|line| line.starts_with("cpu"))
                .count() as u32,
        })
    }

    pub fn busy_since(self, before: Self) -> Option<Share> {
        let total = self
            .total
            .checked_sub(before.total)
            .filter(|&ticks| ticks > 0)?;
        let busy = self.busy.saturating_sub(before.busy).min(total);
        Some(Share(busy as f64 / total as f64))
    }

    pub fn suggest_spinner(self, busy: Share) -> bool {
        busy < WORKING && busy.0 * f64::from(self.cpus) >= SPINNING
    }
}

/// Samples the processes twice, and returns the busiest if it spins.
pub fn spinner(proc: &Path) -> Option<Process> {
    let (started, before) = (Instant::now(), usage(proc));
    thread::sleep(SPINNER_WINDOW);
    let ticks_per_second = sysconf(SysconfVar::CLK_TCK).ok().flatten()? as f64;
    let least = SPINNING * ticks_per_second * started.elapsed().as_secs_f64();
    let (process, ticks) = busiest(&before, usage(proc))?;
    (ticks as f64 >= least).then_some(process)
}

/// By pid, each process's name and its clock ticks so far.
type TicksByPid = HashMap<u32, (String, u64)>;

fn usage(proc: &Path) -> TicksByPid {
    let of = |(entry, dir): (String, std::path::PathBuf)| {
        let pid = entry.parse().ok().filter(|&pid| pid != process::id())?;
        Some((pid, parse_usage(&sysfs::text(dir.join("stat"))?)?))
    };
    sysfs::entries(proc).into_iter().filter_map(of).collect()
}

/// `None` for fabtop's own processes.
fn parse_usage(stat: &str) -> Option<(String, u64)> {
    // The name may hold spaces and brackets.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let column = |index| rest.split_whitespace().nth(index)?.parse::<u64>().ok();
    let (parent, user, system) = (column(1)?, column(11)?, column(12)?);
    let is_ours = name.starts_with("fabtop") || parent == u64::from(process::id());
    (!is_ours).then(|| (name.to_owned(), user + system))
}

fn busiest(before: &TicksByPid, after: TicksByPid) -> Option<(Process, u64)> {
    let used = after.into_iter().filter_map(|(pid, (name, ticks))| {
        let (_, earlier) = before.get(&pid)?;
        Some((Process { pid, name }, ticks.checked_sub(*earlier)?))
    });
    used.max_by_key(|(_, ticks)| *ticks)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(summary: &str, cpus: usize) -> CpuTimes {
        CpuTimes::parse(&format!(
            "cpu  {summary}\n{}intr 5\n",
            "cpuN 0 0 0 0\n".repeat(cpus)
        ))
        .unwrap()
    }

    #[test]
    fn one_busy_cpu_of_64_suggests_a_spinner_and_waiting_for_a_disk_is_no_work() {
        let after = times("90 0 10 6000 200 0 0 100 90 0", 64);
        let busy = after.busy_since(times("0 0 0 0 0 0 0 0 0 0", 64)).unwrap();
        assert_eq!(busy, Share(1.0 / 64.0));
        assert!(after.suggest_spinner(busy));
        assert!(!after.suggest_spinner(Share(0.001)) && !after.suggest_spinner(Share(0.5)));
        assert_eq!(after.busy_since(after), None);
    }

    #[test]
    fn the_busiest_process_is_found_whatever_its_name_and_is_never_fabtop() {
        let usage = |ticks: [u64; 3]| -> TicksByPid {
            let processes = (1..).zip(["old job", "a) (b c", "fabtop"]).zip(ticks);
            let stat =
                |pid, name, ticks| format!("{pid} ({name}) R 1 0 0 0 0 0 0 0 0 0 {ticks} 1 0 0");
            processes
                .filter_map(|((pid, name), ticks)| {
                    Some((pid, parse_usage(&stat(pid, name, ticks))?))
                })
                .collect()
        };
        let (process, ticks) = busiest(&usage([9000, 0, 0]), usage([9001, 40, 80])).unwrap();
        assert_eq!(
            (process.to_string().as_str(), ticks),
            ("a) (b c (pid 2)", 40)
        );
    }
}
