//! A stand-in for a host's RAPL counter and CPU load.
//!
//! ```ignore
//! let _meter = Meter::idle(140.0).nanojoules_per_byte(400.0).attach(&lab, "n1");
//! ```

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use crate::support::Lab;

pub const ZONE: &str = "/sys/class/powercap/intel-rapl:0";
const CPUS: usize = 64;
const CPU_UPDATE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub struct Meter {
    watts: f64,
    joules_per_byte: f64,
    busy_cpus: f64,
    range_joules: f64,
    mode: u32,
}

impl Meter {
    /// A quiet host of 64 CPUs that draws `watts`.
    pub fn idle(watts: f64) -> Self {
        Self {
            watts,
            joules_per_byte: 0.0,
            busy_cpus: 0.1,
            range_joules: 262_143.0,
            mode: 0o444,
        }
    }

    /// What each byte costs on top, as sent from `eth1`.
    pub fn nanojoules_per_byte(mut self, nanojoules: f64) -> Self {
        self.joules_per_byte = nanojoules / 1e9;
        self
    }

    pub fn busy_cpus(mut self, cpus: f64) -> Self {
        self.busy_cpus = cpus;
        self
    }

    pub fn wrapping_at(mut self, joules: f64) -> Self {
        self.range_joules = joules;
        self
    }

    pub fn root_only(mut self) -> Self {
        self.mode = 0o400;
        self
    }

    /// The host has the sensor until the result is dropped, which must be before the lab is.
    #[must_use]
    pub fn attach(self, lab: &Lab, host: &str) -> Attached {
        let range = format!("{:.0}\n", self.range_joules * 1e6);
        lab.overlay(host, &format!("{ZONE}/max_energy_range_uj"), range);
        let counter = lab
            .overlay(host, &format!("{ZONE}/name"), "package-0\n")
            .with_file_name("energy_uj");
        self.renew(&counter);
        let stat = lab.overlay(host, "/proc/stat", self.stat(Duration::ZERO));
        let sent = lab.path(host, "/sys/class/net/eth1/statistics/tx_bytes");

        let stop = Arc::new(AtomicBool::new(false));
        let (for_energy, for_cpus, served) =
            (Arc::clone(&stop), Arc::clone(&stop), counter.clone());
        let threads = vec![
            thread::spawn(move || self.serve_energy(&served, &sent, &for_energy)),
            thread::spawn(move || self.count_cpu_time(&stat, &for_cpus)),
        ];
        Attached {
            counter,
            stop,
            threads,
        }
    }

    /// The counter is a pipe, so that each reader gets the figure of that very moment.
    fn serve_energy(self, counter: &Path, sent: &Path, stop: &AtomicBool) {
        let started = Instant::now();
        while !stop.load(Ordering::SeqCst) {
            let mut reader = File::options().write(true).open(counter).unwrap();
            self.renew(counter);
            let bytes = fs::read_to_string(sent).map_or(0.0, |text| text.trim().parse().unwrap());
            let joules =
                self.watts * started.elapsed().as_secs_f64() + self.joules_per_byte * bytes;
            // The reader may have been killed.
            let _ =
                reader.write_all(format!("{:.0}\n", joules % self.range_joules * 1e6).as_bytes());
        }
    }

    /// A fresh pipe for the next reader, so that the present one gets a single figure.
    fn renew(self, counter: &Path) {
        let fresh = counter.with_extension("next");
        mkfifo(&fresh, Mode::empty()).unwrap();
        fs::set_permissions(&fresh, PermissionsExt::from_mode(self.mode)).unwrap();
        fs::rename(fresh, counter).unwrap();
    }

    fn count_cpu_time(self, stat: &Path, stop: &AtomicBool) {
        let (started, file) = (
            Instant::now(),
            File::options().write(true).open(stat).unwrap(),
        );
        while !stop.load(Ordering::SeqCst) {
            file.write_all_at(self.stat(started.elapsed()).as_bytes(), 0)
                .unwrap();
            thread::sleep(CPU_UPDATE);
        }
    }

    fn stat(self, uptime: Duration) -> String {
        let line = |name: &str, share: f64| {
            let ticks = |cpus: f64| cpus * share * uptime.as_secs_f64() * 100.0;
            let (busy, idle) = (ticks(self.busy_cpus), ticks(CPUS as f64 - self.busy_cpus));
            format!("{name} {busy:.0} 0 0 {idle:.0} 0 0 0 0 0 0\n")
        };
        let each = (0..CPUS).map(|cpu| line(&format!("cpu{cpu}"), 1.0 / CPUS as f64));
        line("cpu ", 1.0) + &each.collect::<String>()
    }
}

pub struct Attached {
    counter: PathBuf,
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::SeqCst);
        // A last reader wakes the thread that waits for one.
        let _reader = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(&self.counter);
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
