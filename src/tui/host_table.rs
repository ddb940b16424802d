//! The table of hosts: its figures, and the order of its rows.

use std::cmp::Reverse;

use itertools::Itertools;
use strum::{Display, VariantArray};

use super::axis::Axis;
use super::context::{Snapshot, culprits};
use super::state::State;
use crate::model::cabling::HostCable;
use crate::model::grade::{Grade, Grader, Measure};
use crate::model::{Cluster, HostId, HostState, Kind, Metric, RailId, Side};
use crate::units::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Column {
    Host,
    Send,
    Receive,
    #[strum(to_string = "RTT")]
    RoundTrip,
    Loss,
    Power,
    #[strum(to_string = "SWITCH PORT")]
    SwitchPort,
    #[strum(to_string = "DIFFS")]
    Differences,
    State,
}

#[derive(Clone, Debug)]
pub struct HostTable {
    /// The worst comes first, or the first in the alphabet.
    pub sorted_by: Column,
    pub is_reversed: bool,
    pub rows: Axis,
}

impl HostTable {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            sorted_by: Column::State,
            is_reversed: false,
            rows: Axis::new(cluster.host_ids().collect(), cluster.hosts().len()),
        }
    }

    /// The order follows the figures until the user moves down, so that rows hold still while read.
    pub fn is_following(&self) -> bool {
        self.rows.cursor() == self.rows.hosts().first().copied()
    }
}

/// Sorts the hosts that the filter admits, and puts the cursor on the first.
pub fn sort(state: &mut State, Snapshot { cluster, now, .. }: Snapshot) {
    let figures = HostFigures::new(state, cluster, now);
    let column = state.table.sorted_by;
    let keyed = state.rows.hosts().iter().sorted();
    let keyed = keyed.map(|&host| (figures.sort_key(host, column), host));
    // A host with no figure comes last either way.
    let (mut known, unknown): (Vec<_>, Vec<_>) = keyed.partition(|(key, _)| key.is_some());
    known.sort();
    if state.table.is_reversed {
        known.reverse();
    }
    let hosts = known.into_iter().chain(unknown).map(|(_, host)| host);
    state.table.rows = Axis::new(hosts.collect(), cluster.hosts().len());
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortKey {
    /// A count, or the bits of a figure that is not negative, which sort as it does.
    Rising(u64),
    Falling(Reverse<u64>),
    /// With their lengths, so that `n9` comes before `n10`.
    Names(Vec<(usize, String)>),
    Finding(Kind),
    Down,
    Drained,
    Busy,
    Other,
}

pub struct HostFigures<'a> {
    cluster: &'a Cluster,
    rail: Option<RailId>,
    rate: Grader,
    round_trip: Grader,
    loss: Grader,
    pub culprits: Vec<Option<Kind>>,
}

impl<'a> HostFigures<'a> {
    pub fn new(state: &State, cluster: &'a Cluster, now: Moment) -> Self {
        let grader = |measure| Grader::new(cluster, now, measure, state.rail);
        Self {
            cluster,
            rail: state.rail,
            rate: grader(state.plain_measure(Metric::Bandwidth)),
            round_trip: grader(state.plain_measure(Metric::Latency)),
            loss: grader(Measure::Loss),
            culprits: culprits(cluster),
        }
    }

    /// `None` for a column that no probe fills.
    pub fn probed(&self, host: HostId, column: Column) -> Option<(f64, Grade)> {
        let of = |grader: &Grader, side| grader.host(self.cluster, host, side);
        match column {
            Column::Send => of(&self.rate, Side::Sending),
            Column::Receive => of(&self.rate, Side::Receiving),
            Column::RoundTrip => of(&self.round_trip, Side::Sending),
            Column::Loss => (Side::BOTH.into_iter())
                .filter_map(|side| of(&self.loss, side))
                .max_by(|a, b| a.0.total_cmp(&b.0)),
            _ => None,
        }
    }

    /// On the rail that is shown, or else on the first.
    pub fn cable(&self, host: HostId) -> Option<&'a HostCable> {
        let rail = self.rail.or(self.cluster.rail_ids().next())?;
        self.cluster.rail_cables(rail, host).next()
    }

    fn sort_key(&self, host: HostId, column: Column) -> Option<SortKey> {
        let known = &self.cluster[host];
        let figure = || Some(self.probed(host, column)?.0.to_bits());
        let names = |names: &[&str]| {
            SortKey::Names(names.iter().map(|&it| (it.len(), it.to_owned())).collect())
        };
        Some(match column {
            Column::Host => names(&[&known.spec.name]),
            Column::Send | Column::Receive => SortKey::Rising(figure()?),
            Column::RoundTrip | Column::Loss => SortKey::Falling(Reverse(figure()?)),
            Column::Power => SortKey::Falling(Reverse(known.power.watts()?.0.to_bits())),
            Column::SwitchPort => {
                let to = &self.cable(host)?.to;
                let switch = &self.cluster.cabling()[to.switch].name;
                names(&[switch, to.port.as_deref().unwrap_or_default()])
            }
            Column::Differences => {
                SortKey::Falling(Reverse(self.cluster.differences_of(host).count() as u64))
            }
            Column::State => match (self.culprits[host.index()], &known.state) {
                (Some(kind), _) => SortKey::Finding(kind),
                (None, HostState::Down { .. }) => SortKey::Down,
                _ if known.slurm.is_some() => SortKey::Drained,
                _ if known.busy.is_some() => SortKey::Busy,
                _ => SortKey::Other,
            },
        })
    }
}
