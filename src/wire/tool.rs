//! Other programs that an agent runs for the head, to learn how the hosts are cabled.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The agent ends one of InfiniBand's tools after this long.
pub const SCAN_TIMEOUT: Duration = Duration::from_secs(120);
/// The agent ends a tool that prints more bytes than this.
pub const MAX_TOOL_OUTPUT: usize = 200_000_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Tool {
    Lldpctl,
    /// Each of these two asks the subnet of the given port or, with none, of the host's first.
    Ibnetdiscover(Option<IbPort>),
    Ibqueryerrors(Option<IbPort>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct IbPort {
    pub device: String,
    pub port: u8,
}

/// A tool's output comes in any number of parts, and then its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToolOutput {
    Part(String),
    End,
    /// Cause and remedy.
    Failed(String),
}

impl Tool {
    pub fn program(&self) -> &'static str {
        match self {
            Self::Lldpctl => "lldpctl",
            Self::Ibnetdiscover(_) => "ibnetdiscover",
            Self::Ibqueryerrors(_) => "ibqueryerrors",
        }
    }
}
