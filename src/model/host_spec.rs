//! A host's place in the run, and the host as the user listed it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::units::BitsPerSec;

/// The most hosts in a run, and in any one list. It is also Slurm's ceiling.
pub const MAX_HOSTS: usize = 65_536;

/// A host's place in the run's list of hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct HostId(pub u32);

impl HostId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The ids of a list of `count` hosts.
    pub fn all(count: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..count as u32).map(Self)
    }
}

/// A host as the user configured it. Recordings store it by field name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSpec {
    /// What fabtop calls it; unique in a run.
    pub name: String,
    /// What to dial, where that is not the name.
    pub address: Option<String>,
    pub user: Option<String>,
    pub port: Option<u16>,
    /// A private key for this host alone.
    #[serde(skip)]
    pub identity: Option<PathBuf>,
    /// Whether it is the head itself, whose agent starts with no login.
    #[serde(skip)]
    pub local: bool,
    /// The URL of its BMC, in place of the run's.
    #[serde(skip)]
    pub bmc: Option<String>,
    pub rack: Option<String>,
    /// The host's own line rate, in place of the run's.
    pub expect_bandwidth: Option<BitsPerSec>,
}

impl HostSpec {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn ssh_target(&self) -> &str {
        self.address.as_ref().unwrap_or(&self.name)
    }
}
