//! The life of a host: its sshd, its processes, and the ways in which it dies.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{HEAD, HOME, Lab, holds_within, run, wait_until, wiring};

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: i32,
    /// The command line, joined by spaces.
    pub command: String,
}

impl Process {
    /// Does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) {
        let _ = kill(Pid::from_raw(self.pid), signal);
    }
}

/// Writes a new key pair, and returns the public key's line.
pub(super) fn generate_key(file: &Path) -> String {
    let _ = fs::remove_file(file);
    run(Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f"])
        .arg(file));
    fs::read_to_string(file.with_extension("pub")).unwrap()
}

impl Lab {
    pub(super) fn set_up_hosts(&self) {
        fs::create_dir_all("/run/sshd").unwrap();
        let mut known_hosts = String::new();
        for host in self.hosts() {
            let key = generate_key(&self.host_key(host));
            let address = self.management(host).address();
            known_hosts += &format!("{host},{address} {key}");
            fs::write(self.sshd_config(host), self.sshd_config_text(host)).unwrap();
            self.spawn_sshd(host);
            if let Some(mbit) = self.plan.mbit {
                wiring::fabric_ports(&self.plan).for_each(|p| self.rail(host, p).shape(mbit));
            }
        }
        self.write(HEAD, &format!("{HOME}/.ssh/known_hosts"), known_hosts);
        self.hosts().iter().for_each(|host| self.await_sshd(host));
    }

    fn sshd_config_text(&self, host: &str) -> String {
        // sshd takes the first value of an option, and a Match block runs to the end of the file.
        let options = self.plan.sshd_options_of(host);
        let (blocks, lines): (Vec<_>, Vec<_>) = options.partition(|o| o.starts_with("Match"));
        format!(
            "{}\nHostKey {}\nPidFile {}\nAuthorizedKeysFile {}\nStrictModes no\nUsePAM no\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\n{}\n",
            lines.join("\n"),
            self.host_key(host).display(),
            self.sshd_pid_file(host).display(),
            self.authorized_keys().display(),
            blocks.join("\n"),
        )
    }

    /// The host's private key. The public one lies beside it, with `.pub` added.
    pub fn host_key(&self, host: &str) -> PathBuf {
        self.node(host).dir.join("host_key")
    }

    /// The keys that every host accepts.
    pub fn authorized_keys(&self) -> PathBuf {
        self.site.path("authorized_keys")
    }

    /// Changes take effect at [`Lab::restart`].
    pub fn sshd_config(&self, host: &str) -> PathBuf {
        self.node(host).dir.join("sshd_config")
    }

    pub fn sshd_log(&self, host: &str) -> String {
        fs::read_to_string(self.node(host).dir.join("sshd.log")).unwrap()
    }

    fn sshd_pid_file(&self, host: &str) -> PathBuf {
        self.node(host).dir.join("sshd.pid")
    }

    fn spawn_sshd(&self, host: &str) {
        let _ = fs::remove_file(self.sshd_pid_file(host));
        run(self
            .command(host, "/usr/sbin/sshd")
            .arg("-f")
            .arg(self.sshd_config(host))
            .arg("-E")
            .arg(self.node(host).dir.join("sshd.log")));
    }

    fn await_sshd(&self, host: &str) {
        let listening = holds_within(30, || self.sshd_pid_file(host).exists());
        assert!(listening, "no sshd on {host}: {}", self.sshd_log(host));
    }

    /// Everything that runs on a node, but for the lab's own idle process.
    pub fn processes(&self, node: &str) -> Vec<Process> {
        let node = self.node(node);
        run(Command::new("ip").args(["netns", "pids", &node.namespace]))
            .lines()
            .filter(|pid| *pid != node.keeper.id().to_string())
            .filter_map(|pid| {
                let words = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
                let command = String::from_utf8_lossy(&words).replace('\0', " ");
                let (pid, command) = (pid.parse().ok()?, command.trim_end().to_owned());
                Some(Process { pid, command })
            })
            .collect()
    }

    /// The processes of a node that have `fabtop` in their command line.
    pub fn fabtop_processes(&self, node: &str) -> Vec<Process> {
        let mut processes = self.processes(node);
        processes.retain(|process| process.command.contains("fabtop"));
        processes
    }

    /// Panics unless, within `seconds`, nothing but sshd runs on any host.
    #[track_caller]
    pub fn assert_nothing_left(&self, seconds: u64) {
        let left = || -> Vec<Process> {
            let processes = self.hosts().into_iter().flat_map(|h| self.processes(h));
            processes
                .filter(|p| !p.command.starts_with("sshd"))
                .collect()
        };
        let clean = holds_within(seconds, || left().is_empty());
        assert!(clean, "still running after {seconds} s: {:#?}", left());
    }

    fn signal_all(&self, node: &str, signal: Signal) -> usize {
        let processes = self.processes(node);
        processes.iter().for_each(|process| process.signal(signal));
        processes.len()
    }

    /// Kills all that runs on a host. Its kernel lives on, and refuses connections.
    pub fn stop(&self, host: &str) {
        let none_left = || self.signal_all(host, Signal::SIGKILL) == 0;
        wait_until("the host's processes end", 10, none_left);
    }

    /// Like [`Lab::stop`], but the host falls silent first, so that no peer is told.
    pub fn power_off(&self, host: &str) {
        self.ports(host).iter().for_each(|port| port.pull_cable());
        self.stop(host);
    }

    /// Boots a host afresh, whether it was running, frozen, stopped or powered off.
    pub fn restart(&self, host: &str) {
        self.stop(host);
        self.ports(host).iter().for_each(|port| port.plug_cable());
        self.spawn_sshd(host);
        self.await_sshd(host);
    }

    /// Restarts a host with a key that the head has never seen.
    pub fn reinstall(&self, host: &str) {
        generate_key(&self.host_key(host));
        self.restart(host);
    }

    /// Halts every process of a node. Its kernel still accepts connections.
    pub fn freeze(&self, node: &str) {
        self.signal_all(node, Signal::SIGSTOP);
    }

    pub fn thaw(&self, node: &str) {
        self.signal_all(node, Signal::SIGCONT);
    }
}
