//! What a wall screen shows next.

use super::context::Snapshot;
use super::screen::Screen;
use super::state::View;

/// So many findings are visited between one look at the other views and the next.
const FINDINGS_IN_A_ROW: usize = 5;

/// A place in the tour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The maps, after so many findings in a row.
    Finding(usize),
    Fabric,
    Hosts,
}

impl Screen {
    /// The findings in turn, then the fabric, then the hosts.
    pub(super) fn advance_tour(&mut self, snapshot: Snapshot) {
        let cluster = snapshot.cluster;
        let findings = cluster.verdict().active().take(FINDINGS_IN_A_ROW).count();
        self.tour = match self.tour {
            Stop::Finding(visited) if visited < findings => Stop::Finding(visited + 1),
            Stop::Finding(_) if !cluster.cabling().switches.is_empty() => Stop::Fabric,
            Stop::Finding(_) | Stop::Fabric => Stop::Hosts,
            Stop::Hosts => Stop::Finding(1),
        };
        let view = match self.tour {
            Stop::Finding(_) if findings > 0 => return self.visit_finding(1, snapshot),
            Stop::Finding(_) => View::Map,
            Stop::Fabric => View::Fabric,
            Stop::Hosts => View::Hosts,
        };
        // A finding on one rail has narrowed the view to it.
        self.state.rail = None;
        self.switch_to(view, snapshot);
    }
}
