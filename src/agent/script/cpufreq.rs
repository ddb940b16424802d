//! Holds the CPUs at their lowest frequency, and restores the old cpufreq limits.
//!
//! The old limits go to a file before anything is changed. The agent that wrote the file keeps it
//! locked, so an unlocked file was left by an agent that was killed.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use nix::unistd::geteuid;

const CPUFREQ: &str = "/sys/devices/system/cpu/cpufreq";
const MIN_FREQ: &str = "scaling_min_freq";
const MAX_FREQ: &str = "scaling_max_freq";

/// Restores the limits when dropped.
pub struct LowClock {
    paths: CpufreqPaths,
    /// The locked file, until the limits are back.
    saved_file: Option<File>,
    saved: Vec<PolicyLimits>,
}

#[derive(Clone)]
struct CpufreqPaths {
    cpufreq: PathBuf,
    saved_file: PathBuf,
}

/// A policy's limits, in kHz.
struct PolicyLimits {
    policy: u32,
    min: u64,
    max: u64,
}

/// Restores the cpufreq limits that a killed study left lowered.
pub fn restore_saved_limits() -> io::Result<()> {
    CpufreqPaths::system().restore_saved_limits()
}

impl LowClock {
    pub fn set() -> io::Result<Self> {
        Self::set_at(CpufreqPaths::system())
    }

    fn set_at(paths: CpufreqPaths) -> io::Result<Self> {
        // Otherwise a killed study's low limits would be saved as the old ones.
        paths.restore_saved_limits()?;
        let saved = paths.read_limits()?;
        let low = Self {
            saved_file: Some(paths.save(&saved)?),
            paths,
            saved,
        };
        for limits in &low.saved {
            let lowest = low.paths.read(limits.policy, "cpuinfo_min_freq")?;
            // The minimum goes first, since it may never be above the maximum.
            low.paths.write(limits.policy, MIN_FREQ, lowest)?;
            low.paths.write(limits.policy, MAX_FREQ, lowest)?;
        }
        for limits in &low.saved {
            low.paths.wait_until_lowered(limits)?;
        }
        Ok(low)
    }

    pub fn restore(&mut self) -> io::Result<()> {
        match self.saved_file.take() {
            Some(_locked) => self.paths.restore(&self.saved),
            None => Ok(()),
        }
    }
}

impl Drop for LowClock {
    fn drop(&mut self) {
        if let Err(error) = self.restore() {
            eprintln!("fabtop agent: the CPU frequency limits could not be restored: {error}");
        }
    }
}

impl CpufreqPaths {
    /// The saved limits don't go in the home directory, which hosts often share.
    fn system() -> Self {
        Self {
            cpufreq: CPUFREQ.into(),
            saved_file: format!("/tmp/fabtop-clocks-{}", geteuid()).into(),
        }
    }

    fn file(&self, policy: u32, name: &str) -> PathBuf {
        self.cpufreq.join(format!("policy{policy}/{name}"))
    }

    fn read(&self, policy: u32, name: &str) -> io::Result<u64> {
        let path = self.file(policy, name);
        let text = fs::read_to_string(&path).map_err(with_path(&path))?;
        let number = text.trim().parse().map_err(io::Error::other);
        number.map_err(with_path(&path))
    }

    fn write(&self, policy: u32, name: &str, kilohertz: u64) -> io::Result<()> {
        let path = self.file(policy, name);
        fs::write(&path, format!("{kilohertz}\n")).map_err(with_path(&path))
    }

    /// The limits of every policy that has a CPU online, if all of them may be changed.
    fn read_limits(&self) -> io::Result<Vec<PolicyLimits>> {
        let entries = fs::read_dir(&self.cpufreq).into_iter().flatten().flatten();
        let number = |name: &str| name.strip_prefix("policy")?.parse().ok();
        let mut all = Vec::new();
        for policy in entries.filter_map(|entry| number(entry.file_name().to_str()?)) {
            let max = match self.read(policy, MAX_FREQ) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => continue,
                max => max?,
            };
            let min = self.read(policy, MIN_FREQ)?;
            for name in [MIN_FREQ, MAX_FREQ] {
                let opened = File::options().write(true).open(self.file(policy, name));
                opened.map_err(|_| io::Error::other("cpufreq is not writable; log in as root"))?;
            }
            all.push(PolicyLimits { policy, min, max });
        }
        if all.is_empty() {
            return Err(io::Error::other("the kernel has no cpufreq driver"));
        }
        Ok(all)
    }

    /// The kernel applies a limit a little after it is written.
    fn wait_until_lowered(&self, old: &PolicyLimits) -> io::Result<()> {
        let lowest = self.read(old.policy, "cpuinfo_min_freq")?;
        for _ in 0..50 {
            let max = self.read(old.policy, MAX_FREQ)?;
            if max < old.max || max <= lowest {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(10));
        }
        Err(io::Error::other(
            "the cpufreq driver ignores scaling_max_freq",
        ))
    }

    fn save(&self, all: &[PolicyLimits]) -> io::Result<File> {
        let mut options = File::options();
        let created = options.write(true).create_new(true).mode(0o600);
        let mut saved_file = created
            .open(&self.saved_file)
            .map_err(with_path(&self.saved_file))?;
        saved_file.lock()?;
        let line = |old: &PolicyLimits| format!("{} {} {}\n", old.policy, old.min, old.max);
        saved_file.write_all(all.iter().map(line).collect::<String>().as_bytes())?;
        Ok(saved_file)
    }

    /// Tries every policy, and keeps the saved file if one fails.
    fn restore(&self, all: &[PolicyLimits]) -> io::Result<()> {
        let restore_one = |old: &PolicyLimits| {
            self.write(old.policy, MAX_FREQ, old.max)?;
            self.write(old.policy, MIN_FREQ, old.min)
        };
        let outcomes: Vec<_> = all.iter().map(restore_one).collect();
        outcomes.into_iter().collect::<io::Result<()>>()?;
        fs::remove_file(&self.saved_file).map_err(with_path(&self.saved_file))
    }

    fn restore_saved_limits(&self) -> io::Result<()> {
        // Anyone can create a file in /tmp, so only the user's own regular file is trusted.
        let ours = fs::symlink_metadata(&self.saved_file)
            .is_ok_and(|file| file.is_file() && file.uid() == geteuid().as_raw());
        if !ours {
            return Ok(());
        }
        let mut saved_file = File::open(&self.saved_file).map_err(with_path(&self.saved_file))?;
        saved_file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other(
                "another study has lowered the CPU frequency, and is still running",
            ),
            TryLockError::Error(error) => error,
        })?;
        let mut text = String::new();
        saved_file.read_to_string(&mut text)?;
        let saved: Option<Vec<_>> = text.lines().map(PolicyLimits::parse).collect();
        let corrupt = || {
            with_path(&self.saved_file)(io::Error::other(
                "corrupt: check scaling_min_freq and scaling_max_freq, and remove this file",
            ))
        };
        self.restore(&saved.ok_or_else(corrupt)?)
    }
}

impl PolicyLimits {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        Some(Self {
            policy: words.next()?.parse().ok()?,
            min: words.next()?.parse().ok()?,
            max: words.next()?.parse().ok()?,
        })
    }
}

fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const OLD: [[u64; 2]; 2] = [[800_000, 3_000_000], [2_400_000, 2_400_000]];
    const LOW: [[u64; 2]; 2] = [[800_000; 2]; 2];

    fn host() -> (TempDir, CpufreqPaths) {
        let dir = TempDir::new().unwrap();
        let paths = CpufreqPaths {
            cpufreq: dir.path().join("cpufreq"),
            saved_file: dir.path().join("record"),
        };
        for (policy, [min, max]) in (0..).zip(OLD) {
            fs::create_dir_all(paths.file(policy, "")).unwrap();
            paths.write(policy, "cpuinfo_min_freq", 800_000).unwrap();
            paths.write(policy, MIN_FREQ, min).unwrap();
            paths.write(policy, MAX_FREQ, max).unwrap();
        }
        (dir, paths)
    }

    fn limits(paths: &CpufreqPaths) -> [[u64; 2]; 2] {
        [0, 1].map(|policy| [MIN_FREQ, MAX_FREQ].map(|name| paths.read(policy, name).unwrap()))
    }

    fn lower_and_get_killed(paths: &CpufreqPaths) {
        let mut low = LowClock::set_at(paths.clone()).unwrap();
        low.saved_file.take().unwrap().unlock().unwrap();
    }

    #[test]
    fn each_policy_gets_its_own_limits_back() {
        let (_dir, paths) = host();
        let low = LowClock::set_at(paths.clone()).unwrap();
        assert_eq!(limits(&paths), LOW);
        drop(low);
        assert_eq!(limits(&paths), OLD);
        assert!(!paths.saved_file.exists());
    }

    #[test]
    fn a_killed_agents_limits_are_restored_by_clean_or_by_the_next_study() {
        let (_dir, paths) = host();
        lower_and_get_killed(&paths);
        assert_eq!(limits(&paths), LOW);
        paths.restore_saved_limits().unwrap();
        assert_eq!(limits(&paths), OLD);

        lower_and_get_killed(&paths);
        drop(LowClock::set_at(paths.clone()).unwrap());
        assert_eq!(limits(&paths), OLD);
    }

    #[test]
    fn a_running_study_is_left_alone() {
        let (_dir, paths) = host();
        let _low = LowClock::set_at(paths.clone()).unwrap();
        assert!(LowClock::set_at(paths.clone()).is_err());
        assert!(paths.restore_saved_limits().is_err());
        assert_eq!(limits(&paths), LOW);
    }

    #[test]
    fn a_failure_halfway_leaves_nothing_changed() {
        for broken in [0, 1] {
            let (_dir, paths) = host();
            fs::remove_file(paths.file(broken, "cpuinfo_min_freq")).unwrap();
            assert!(LowClock::set_at(paths.clone()).is_err());
            assert_eq!(limits(&paths), OLD);
        }
    }

    #[test]
    fn a_host_without_cpufreq_says_so() {
        let (_dir, paths) = host();
        fs::remove_dir_all(&paths.cpufreq).unwrap();
        let error = LowClock::set_at(paths).err().unwrap();
        assert_eq!(error.to_string(), "the kernel has no cpufreq driver");
    }
}
