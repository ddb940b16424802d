//! One graph of switches and cables, from all that tell of them.

mod graph;
mod hosts;
mod merge;
mod switch_errors;
mod tiers;

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

pub use self::graph::Graph;
pub use self::hosts::{HostFinder, is_called};
pub use self::switch_errors::SwitchErrors;
use super::read::Parsed;
use super::read::lldp::Neighbour;
use crate::model::{Cable, HostId, MAX_HOSTS};

/// The name of a DOT graph that shows hosts and cables in bundles, and so can't serve as a plan.
pub const FOLDED_GRAPH: &str = "fabtop_overview";

/// The files of `--topology` and `--plan`.
#[derive(Clone, Debug, Default)]
pub struct WiringFiles {
    pub topology: Vec<Parsed>,
    pub plan: Vec<Cable>,
}

impl WiringFiles {
    pub fn host_names(&self) -> impl Iterator<Item = &str> {
        let cables = self
            .topology
            .iter()
            .flat_map(|file| &file.cabling.host_cables);
        let names = cables.filter_map(|cable| cable.host.as_deref());
        names.sorted_unstable().dedup().take(MAX_HOSTS)
    }
}

#[derive(Debug, Default)]
pub struct Sources {
    pub files: WiringFiles,
    /// The latest scan of each InfiniBand subnet.
    scans: Vec<Parsed>,
    pub errors: SwitchErrors,
    /// By host and port. A port keeps its last neighbours, so that a link that is down has a place.
    lldp: BTreeMap<(HostId, String), Vec<Neighbour>>,
}

impl Sources {
    /// Returns whether any port has another neighbour than before.
    pub fn record_lldp(&mut self, host: HostId, neighbours: Vec<Neighbour>) -> bool {
        let by_port = neighbours
            .into_iter()
            .into_group_map_by(|it| it.interface.clone());
        let changed = by_port.into_iter().filter(|(port, heard)| {
            self.lldp
                .insert((host, port.clone()), heard.clone())
                .as_ref()
                != Some(heard)
        });
        changed.count() > 0
    }

    /// Replaces the earlier scan of the same subnet.
    pub fn record_scan(&mut self, scan: Parsed) {
        let guids: HashSet<_> = scan.cabling.switches.iter().map(|it| it.guid).collect();
        (self.scans).retain(|old| {
            !old.cabling
                .switches
                .iter()
                .any(|it| guids.contains(&it.guid))
        });
        self.scans.push(scan);
    }

    /// What was odd in the scans and the files.
    pub fn notes(&self) -> impl Iterator<Item = &String> {
        self.parsed().flat_map(|parsed| &parsed.notes).unique()
    }

    /// The scans come first, since they are newer.
    fn parsed(&self) -> impl Iterator<Item = &Parsed> + Clone {
        self.scans.iter().chain(&self.files.topology)
    }
}
