//! Holds the CPUs at their lowest frequency, and puts the old limits back.
//!
//! The old limits go to a file before anything is changed. The agent that wrote the file keeps it
//! locked, so an unlocked one was left by an agent that was killed.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use nix::unistd::geteuid;

const CPUFREQ: &str = "/sys/devices/system/cpu/cpufreq";
const FLOOR: &str = "scaling_min_freq";
const CEILING: &str = "scaling_max_freq";

/// Dropping it restores the limits.
pub struct LowClock {
    places: Places,
    /// The locked file, until the limits are back.
    record: Option<File>,
    saved: Vec<Limits>,
}

#[derive(Clone)]
struct Places {
    cpufreq: PathBuf,
    record: PathBuf,
}

/// A policy's limits, in kHz.
struct Limits {
    policy: u32,
    floor: u64,
    ceiling: u64,
}

/// Puts back clock settings that a killed study left.
pub fn restore_leftovers() -> io::Result<()> {
    Places::usual().restore_leftovers()
}

impl LowClock {
    pub fn set() -> io::Result<Self> {
        Self::set_at(Places::usual())
    }

    fn set_at(places: Places) -> io::Result<Self> {
        // Or a killed study's low limits would be saved as the old ones.
        places.restore_leftovers()?;
        let saved = places.read_limits()?;
        let low = Self {
            record: Some(places.save(&saved)?),
            places,
            saved,
        };
        for limits in &low.saved {
            let lowest = low.places.read(limits.policy, "cpuinfo_min_freq")?;
            // The floor may never be above the ceiling.
            low.places.write(limits.policy, FLOOR, lowest)?;
            low.places.write(limits.policy, CEILING, lowest)?;
        }
        for limits in &low.saved {
            low.places.await_ceiling_below(limits)?;
        }
        Ok(low)
    }

    pub fn restore(&mut self) -> io::Result<()> {
        match self.record.take() {
            Some(_locked) => self.places.restore(&self.saved),
            None => Ok(()),
        }
    }
}

impl Drop for LowClock {
    fn drop(&mut self) {
        if let Err(error) = self.restore() {
            eprintln!("fabtop agent: the clocks are still low: {error}");
        }
    }
}

impl Places {
    /// Not the home folder, which hosts often share.
    fn usual() -> Self {
        Self {
            cpufreq: CPUFREQ.into(),
            record: format!("/tmp/fabtop-clocks-{}", geteuid()).into(),
        }
    }

    fn file(&self, policy: u32, name: &str) -> PathBuf {
        self.cpufreq.join(format!("policy{policy}/{name}"))
    }

    fn read(&self, policy: u32, name: &str) -> io::Result<u64> {
        let path = self.file(policy, name);
        let text = fs::read_to_string(&path).map_err(at(&path))?;
        let number = text.trim().parse().map_err(io::Error::other);
        number.map_err(at(&path))
    }

    fn write(&self, policy: u32, name: &str, kilohertz: u64) -> io::Result<()> {
        let path = self.file(policy, name);
        fs::write(&path, format!("{kilohertz}\n")).map_err(at(&path))
    }

    /// The limits of every policy that has a CPU online, if all of them may be changed.
    fn read_limits(&self) -> io::Result<Vec<Limits>> {
        let entries = fs::read_dir(&self.cpufreq).into_iter().flatten().flatten();
        let number = |name: &str| name.strip_prefix("policy")?.parse().ok();
        let mut all = Vec::new();
        for policy in entries.filter_map(|entry| number(entry.file_name().to_str()?)) {
            let ceiling = match self.read(policy, CEILING) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => continue,
                ceiling => ceiling?,
            };
            let floor = self.read(policy, FLOOR)?;
            for name in [FLOOR, CEILING] {
                let opened = File::options().write(true).open(self.file(policy, name));
                opened.map_err(|_| io::Error::other("cpufreq is not writable; log in as root"))?;
            }
            all.push(Limits {
                policy,
                floor,
                ceiling,
            });
        }
        if all.is_empty() {
            return Err(io::Error::other("the kernel offers no cpufreq"));
        }
        Ok(all)
    }

    /// The kernel applies a limit a little after it is written.
    fn await_ceiling_below(&self, old: &Limits) -> io::Result<()> {
        let lowest = self.read(old.policy, "cpuinfo_min_freq")?;
        for _ in 0..50 {
            let ceiling = self.read(old.policy, CEILING)?;
            if ceiling < old.ceiling || ceiling <= lowest {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(10));
        }
        Err(io::Error::other("the cpufreq driver ignores a lower limit"))
    }

    fn save(&self, all: &[Limits]) -> io::Result<File> {
        let mut options = File::options();
        let created = options.write(true).create_new(true).mode(0o600);
        let mut record = created.open(&self.record).map_err(at(&self.record))?;
        record.lock()?;
        let line = |old: &Limits| format!("{} {} {}\n", old.policy, old.floor, old.ceiling);
        record.write_all(all.iter().map(line).collect::<String>().as_bytes())?;
        Ok(record)
    }

    /// Tries every policy, and keeps the record if one fails.
    fn restore(&self, all: &[Limits]) -> io::Result<()> {
        let put_back = |old: &Limits| {
            self.write(old.policy, CEILING, old.ceiling)?;
            self.write(old.policy, FLOOR, old.floor)
        };
        let outcomes: Vec<_> = all.iter().map(put_back).collect();
        outcomes.into_iter().collect::<io::Result<()>>()?;
        fs::remove_file(&self.record).map_err(at(&self.record))
    }

    fn restore_leftovers(&self) -> io::Result<()> {
        // Anyone can create a file in /tmp, so only the user's own plain file is believed.
        let ours = fs::symlink_metadata(&self.record)
            .is_ok_and(|file| file.is_file() && file.uid() == geteuid().as_raw());
        if !ours {
            return Ok(());
        }
        let mut record = File::open(&self.record).map_err(at(&self.record))?;
        record.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("a running study holds the clocks low"),
            TryLockError::Error(error) => error,
        })?;
        let mut text = String::new();
        record.read_to_string(&mut text)?;
        let saved: Option<Vec<_>> = text.lines().map(Limits::parse).collect();
        let garbled =
            || at(&self.record)(io::Error::other("garbled; check the limits, and remove it"));
        self.restore(&saved.ok_or_else(garbled)?)
    }
}

impl Limits {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        Some(Self {
            policy: words.next()?.parse().ok()?,
            floor: words.next()?.parse().ok()?,
            ceiling: words.next()?.parse().ok()?,
        })
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const OLD: [[u64; 2]; 2] = [[800_000, 3_000_000], [2_400_000, 2_400_000]];
    const LOW: [[u64; 2]; 2] = [[800_000; 2]; 2];

    fn host() -> (TempDir, Places) {
        let folder = TempDir::new().unwrap();
        let places = Places {
            cpufreq: folder.path().join("cpufreq"),
            record: folder.path().join("record"),
        };
        for (policy, [floor, ceiling]) in (0..).zip(OLD) {
            fs::create_dir_all(places.file(policy, "")).unwrap();
            places.write(policy, "cpuinfo_min_freq", 800_000).unwrap();
            places.write(policy, FLOOR, floor).unwrap();
            places.write(policy, CEILING, ceiling).unwrap();
        }
        (folder, places)
    }

    fn limits(places: &Places) -> [[u64; 2]; 2] {
        [0, 1].map(|policy| [FLOOR, CEILING].map(|name| places.read(policy, name).unwrap()))
    }

    fn lower_and_get_killed(places: &Places) {
        let mut low = LowClock::set_at(places.clone()).unwrap();
        low.record.take().unwrap().unlock().unwrap();
    }

    #[test]
    fn each_policy_gets_its_own_limits_back() {
        let (_folder, places) = host();
        let low = LowClock::set_at(places.clone()).unwrap();
        assert_eq!(limits(&places), LOW);
        drop(low);
        assert_eq!(limits(&places), OLD);
        assert!(!places.record.exists());
    }

    #[test]
    fn what_a_killed_agent_left_is_put_back_by_clean_or_by_the_next_study() {
        let (_folder, places) = host();
        lower_and_get_killed(&places);
        assert_eq!(limits(&places), LOW);
        places.restore_leftovers().unwrap();
        assert_eq!(limits(&places), OLD);

        lower_and_get_killed(&places);
        drop(LowClock::set_at(places.clone()).unwrap());
        assert_eq!(limits(&places), OLD);
    }

    #[test]
    fn a_running_study_is_left_alone() {
        let (_folder, places) = host();
        let _low = LowClock::set_at(places.clone()).unwrap();
        assert!(LowClock::set_at(places.clone()).is_err());
        assert!(places.restore_leftovers().is_err());
        assert_eq!(limits(&places), LOW);
    }

    #[test]
    fn a_failure_halfway_leaves_nothing_changed() {
        for broken in [0, 1] {
            let (_folder, places) = host();
            fs::remove_file(places.file(broken, "cpuinfo_min_freq")).unwrap();
            assert!(LowClock::set_at(places.clone()).is_err());
            assert_eq!(limits(&places), OLD);
        }
    }

    #[test]
    fn a_host_without_cpufreq_says_so() {
        let (_folder, places) = host();
        fs::remove_dir_all(&places.cpufreq).unwrap();
        let error = LowClock::set_at(places).err().unwrap();
        assert_eq!(error.to_string(), "the kernel offers no cpufreq");
    }
}
