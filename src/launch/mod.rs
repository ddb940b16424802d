//! From hosts to running agents and their messages.
//!
//! Each host has a task (`keeper`) that asks the `Starter` for a `Channel` to an agent, talks over it,
//! and asks again when it breaks. On every line but a local one, the `Bootstrap` runs first.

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
use crate::model::HostSpec;

const DEFAULT_FANOUT: usize = 32;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Launcher {
    /// ssh2 where it can, else OpenSSH.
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
    /// The keys that the user named, with the host's own first.
    fn keys_for<'a>(&'a self, host: &'a HostSpec) -> impl Iterator<Item = &'a PathBuf> {
        host.identity.iter().chain(&self.identities)
    }
}

/// How long the agents are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay {
    /// One short job: a host that fails stays down.
    Brief,
    /// Someone is watching: hosts that fail are tried again.
    Watch,
    /// Like a session, for months.
    Service,
}
