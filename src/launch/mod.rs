//! Starts agents on hosts, keeps them running, and delivers their messages.
//!
//! Each host has a `Supervisor` task, which gets a `Channel` to an agent from the `Starter`, and gets a new
//! one when the channel breaks. Except for `--local` agents, the `Bootstrap` script runs on the channel
//! first.

mod agent_binary;
mod bootstrap;
mod channel;
mod error;
mod fleet;
mod slurm;
mod ssh;
mod stalled_login;
mod starter;
mod supervisor;
mod throttle;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

pub use self::fleet::{Fleet, clean};
pub use self::slurm::query_slurm;
use crate::model::HostSpec;

const DEFAULT_FANOUT: usize = 32;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Launcher {
    /// ssh2 where it supports the SSH config, otherwise OpenSSH.
    #[default]
    Auto,
    Ssh2,
    OpenSsh,
    Slurm,
    /// The words of `--exec`, in which `%h` stands for the host.
    Exec(Vec<String>),
    /// Agents on this machine.
    Local,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub launcher: Launcher,
    pub user: Option<String>,
    pub identities: Vec<PathBuf>,
    pub ssh_config: Option<PathBuf>,
    pub fanout: Option<usize>,
    pub connect_timeout: Option<Duration>,
    pub accept_new: bool,
    pub ask_pass: bool,
    /// Agents for other architectures, by the name that `uname -m` gives.
    pub agents: Vec<(String, PathBuf)>,
    pub ports: Option<RangeInclusive<u16>>,
    pub sudo: bool,
}

impl Options {
    /// The key files that the user configured, with the host's own first.
    fn keys_for<'a>(&'a self, host: &'a HostSpec) -> impl Iterator<Item = &'a PathBuf> {
        host.identity.iter().chain(&self.identities)
    }
}

/// How long the run lasts, which decides whether failed hosts are retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunKind {
    /// A single check or study: a host that fails stays down.
    OneShot,
    /// The live screen or a burn-in: hosts that fail are retried.
    Watch,
    /// `fabtop serve`: hosts are retried, and the run may last for months.
    Service,
}
