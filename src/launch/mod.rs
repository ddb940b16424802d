//! From hosts to running agents and their messages.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use color_eyre::Result;

use crate::inventory::{HostId, HostSpec};
use crate::wire::{Command, News};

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

/// How long the agents are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stay {
    /// One short job: a host that fails stays down.
    Brief,
    /// Someone is watching: hosts that fail are tried again.
    Session,
    /// Like a session, for months.
    Service,
}

/// The agents of a run. It greets them, keeps them alive, and ends them.
pub struct Fleet;

impl Fleet {
    /// Begins to log in, and returns at once. It may first ask for a password.
    pub fn start(_hosts: &[HostSpec], _options: &Options, _stay: Stay) -> Result<Self> {
        Ok(Self)
    }

    /// Never waits. A command for a host that is down is dropped.
    pub fn send(&self, _host: HostId, _command: Command) {}

    /// Safe to cancel. Every host gives `Up` or `Down` within a bounded time.
    pub async fn next(&mut self) -> (HostId, News) {
        std::future::pending().await
    }

    /// What `next` would give, if that takes no waiting.
    pub fn try_next(&mut self) -> Option<(HostId, News)> {
        None
    }

    pub async fn stop(self) {}
}
