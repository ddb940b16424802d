//! A host's whole draw as the head reads it, from its BMC or from `--power-command`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::Watts;
use crate::wire::power::{Draw, PowerScope, PowerSource};

/// BMCs don't report how long they average.
const ASSUMED_AVERAGING: Duration = Duration::from_secs(5);

/// Recordings store it by field name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeReading {
    pub source: PowerSource,
    pub draw: Draw,
    /// How long ago the source itself read the figure.
    pub age: Duration,
}

impl NodeReading {
    pub fn pending(source: PowerSource) -> Self {
        Self {
            source,
            draw: Draw::Pending,
            age: Duration::ZERO,
        }
    }

    /// From the watts, or the reason why they are unknown.
    pub fn new(source: PowerSource, watts: Result<Watts, String>) -> Self {
        let scope = PowerScope::Node;
        Self {
            draw: watts.map_or_else(Draw::Unknown, |watts| Draw::Known { watts, scope }),
            ..Self::pending(source)
        }
    }

    /// How far back the figure may reach.
    pub fn lag(&self) -> Duration {
        self.age.saturating_add(ASSUMED_AVERAGING)
    }

    pub fn why_unknown(&self) -> Option<&str> {
        match (&self.draw, self.source) {
            (Draw::Known { .. }, _) => None,
            (Draw::Unknown(reason), _) => Some(reason),
            (Draw::Pending, PowerSource::Command) => Some("--power-command has not finished yet"),
            (Draw::Pending, _) => Some("the BMC has not answered yet"),
        }
    }
}
