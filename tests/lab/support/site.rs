//! What a lab takes from the machine, and gives back: the lock, a directory, namespaces and the cores' sleep.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::OnceLock;

use super::run;

/// Labs share the machine's cores, so two at once would measure each other.
const LOCK: &str = "/run/lock/fabtop-lab.lock";

pub struct Site {
    name: String,
    /// Holds the lock, and tears the lab down even if this process is killed.
    janitor: Child,
    /// No core sleeps while this is open. A container may not have it.
    latency_request: OnceLock<io::Result<File>>,
}

impl Site {
    /// Waits until no other lab runs on this machine.
    pub fn claim() -> Self {
        let lock = File::options().create(true).append(true).open(LOCK);
        let lock = lock.unwrap();
        lock.lock().unwrap();

        let name = format!("netlab{}", process::id());
        let root = Path::new("/run").join(&name);
        fs::create_dir_all(&root).unwrap();
        let janitor = Command::new("sh")
            .args(["-c", include_str!("teardown.sh"), "teardown"])
            .arg(&root)
            .stdin(Stdio::piped())
            .stdout(lock)
            .process_group(0)
            .spawn()
            .unwrap();
        // A file system of its own, since /run is often mounted noexec.
        run(Command::new("mount")
            .args(["-t", "tmpfs", "-o", "mode=755", "lab"])
            .arg(&root));
        Self {
            name,
            janitor,
            latency_request: OnceLock::new(),
        }
    }

    pub fn keep_cores_awake(&self) {
        self.latency_request.get_or_init(|| {
            let mut request = File::options().write(true).open("/dev/cpu_dma_latency")?;
            request.write_all(&0_i32.to_ne_bytes())?;
            Ok(request)
        });
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        Path::new("/run").join(&self.name).join(relative)
    }

    pub fn namespace(&self, node: &str) -> String {
        format!("{}-{node}", self.name)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // Waiting closes the janitor's input first.
        let _ = self.janitor.wait();
    }
}
