//! From host expressions and host files to hosts.

use serde::{Deserialize, Serialize};

use crate::units::BitsPerSec;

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

/// A host as the user stated it. Recordings store it by field name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSpec {
    /// What fabtop calls it; unique in a run.
    pub name: String,
    /// What to dial, where that is not the name.
    pub address: Option<String>,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub rack: Option<String>,
    /// Its own line rate, which outranks the run's.
    pub expect_bandwidth: Option<BitsPerSec>,
}

impl HostSpec {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

/// `n1`, `n2`, `n3` and `login` as `login,n[1-3]`.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().collect::<Vec<_>>().join(",")
}
