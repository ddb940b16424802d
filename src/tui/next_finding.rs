//! Going from one finding to the next.

use super::context::{Snapshot, culprits};
use super::host_order::arrange;
use super::screen::{DisplayMode, Screen};
use super::state::{Panel, State, View};
use crate::model::grade::{Grader, Measure};
use crate::model::{Culprit, Direction, Finding, HostId, Kind, Pair};

impl Screen {
    /// Puts the cursor where the finding `steps` after the chosen one shows best.
    pub(super) fn visit_finding(&mut self, steps: isize, snapshot: Snapshot) {
        let active: Vec<_> = snapshot
            .cluster
            .verdict()
            .active()
            .map(|seen| &seen.finding)
            .collect();
        if active.is_empty() {
            if self.display_mode == DisplayMode::Interactive {
                self.show_message("there are no findings");
            }
            return;
        }
        let (state, is_loading) = (&mut self.state, self.is_loading);
        let place = match active.iter().position(|finding| state.has_chosen(finding)) {
            Some(place) => place as isize + steps,
            None => steps.min(0),
        };
        let finding = active[place.rem_euclid(active.len() as isize) as usize];
        state.finding = Some(finding.clone());
        let is_in_fabric = !snapshot.cluster.cabling().switches.is_empty()
            && matches!(finding.culprit, Culprit::Cable | Culprit::Switch);
        state.open(if is_in_fabric {
            View::Fabric
        } else {
            View::Map
        });
        // The fabric view shows one rail at a time.
        if state.rail.is_some() || (is_in_fabric && snapshot.cluster.rails().len() > 1) {
            state.rail = finding.rail;
            state.drop_missing_rails(snapshot.cluster);
        }
        match measure_for(finding) {
            Some(measure) if is_loading && measure != Measure::Loss => {
                state.choose(Measure::under_load(measure.metric()))
            }
            Some(measure) => state.choose(measure),
            None => state.focus = Panel::Power,
        }
        let Some(pair) = worst_pair(finding, state, snapshot) else {
            return;
        };
        if !(state.rows.contains(pair.from) && state.columns.contains(pair.to)) {
            state.filter.clear();
            arrange(state, snapshot.cluster, snapshot.now);
        }
        state.go_to(pair);
    }
}

/// None for what shows in the power panel.
fn measure_for(finding: &Finding) -> Option<Measure> {
    match finding.kind {
        _ if finding.concerns_power() => None,
        Kind::LowCapacity => Some(Measure::LoadedRate),
        Kind::Loss => Some(Measure::Loss),
        Kind::Latency
        | Kind::Blocked
        | Kind::Unreachable
        | Kind::Mtu
        | Kind::Flap
        | Kind::LinkErrors => Some(Measure::P50),
        _ => Some(Measure::Rate),
    }
}

/// The pair of the finding's flow, or else the first culprit's worst in the direction of its fault.
fn worst_pair(finding: &Finding, state: &State, snapshot: Snapshot) -> Option<Pair> {
    if let Some(flow) = finding.flow {
        return Some(flow.pair);
    }
    let culprit = *finding.hosts.first()?;
    if let Culprit::Pair(pair) = finding.culprit {
        return Some(pair);
    }
    let pair_with = |peer| match finding.direction {
        Some(Direction::In) => Pair::new(peer, culprit),
        _ => Pair::new(culprit, peer),
    };
    let grader = Grader::new(snapshot.cluster, snapshot.now, state.measure, finding.rail);
    // A peer with a fault of another kind would muddle the picture.
    let blamed = culprits(snapshot.cluster);
    let is_fair = |peer: &HostId| blamed[peer.index()].is_none_or(|kind| kind == finding.kind);
    let peers = snapshot
        .cluster
        .host_ids()
        .filter(|peer| *peer == culprit || is_fair(peer));
    let cells = peers.map(|peer| grader.pair(snapshot.cluster, pair_with(peer)));
    let worst = cells.reduce(|mut worst, cell| {
        worst.keep_worse(cell);
        worst
    });
    Some(worst?.pair)
}
