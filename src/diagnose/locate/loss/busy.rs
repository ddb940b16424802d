//! The loss that a job's own congestion may cause, going by what the other busy hosts lose.

use itertools::Itertools;

use crate::diagnose::locate::norms::sample;
use crate::model::{Cell, Cluster, HostId, Matrix, Note, Pair, RailId, Topic, sentence};
use crate::units::{Share, lower_median};

/// Any job that fills a link may cause this much.
const LEAST_ALLOWED: Share = Share(0.01);
/// Busy hosts that all lose this much are worth a note.
const NOTABLE: Share = Share(0.05);
/// A host's loss is that of its latest few trains, so it follows a job that has just started.
const LATEST_TRAINS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BusyLoss {
    /// Sorted.
    busy: Vec<HostId>,
    /// A sample of them, from the least loss to the most.
    losses: Vec<(HostId, Share)>,
}

impl BusyLoss {
    pub fn estimate(cluster: &Cluster, rail: RailId) -> Self {
        let members = cluster[rail].layout.hosts();
        let busy = members
            .filter(|&host| cluster[host].busy.is_some())
            .collect_vec();
        let losses = sample(&busy)
            .filter_map(|&host| Some((host, loss_of(&cluster[rail].matrix, host)?)))
            .sorted_by(|(_, a), (_, b)| a.0.total_cmp(&b.0))
            .collect();
        Self { busy, losses }
    }

    /// The host was busy already when this was estimated.
    pub fn covers(&self, host: HostId) -> bool {
        self.busy.binary_search(&host).is_ok()
    }

    /// What a busy host may lose.
    pub fn allowed(&self, host: HostId) -> Share {
        let others = self.losses.iter().filter(|(other, _)| *other != host);
        let usual = lower_median(others.map(|&(_, loss)| loss));
        usual
            .filter(|&usual| usual > LEAST_ALLOWED)
            .unwrap_or(LEAST_ALLOWED)
    }

    /// Loss that `earlier` put down to some host's job may now be a fault.
    pub fn allows_less_than(&self, earlier: &Self) -> bool {
        sample(&self.busy).any(|&host| self.allowed(host) < earlier.allowed(host))
    }

    pub fn note(&self, cluster: &Cluster, rail: RailId) -> Option<Note> {
        let (_, least) = self.losses.first().filter(|_| self.losses.len() > 1)?;
        (*least >= NOTABLE).then(|| {
            let port = &cluster[rail].layout.port_name;
            let text = sentence![
                "the busy hosts ",
                cluster.hosts_named(&self.busy),
                format!(" all lose {least} of pings or more on {port}: their job's congestion may be the cause; check again when they are idle")
            ];
            Note::new(Topic::Loss, text)
        })
    }
}

/// Of small pings, in the worse direction. By the median, so that one lossy peer doesn't count.
fn loss_of(matrix: &Matrix, host: HostId) -> Option<Share> {
    let row = matrix.row(host);
    let sent = row.iter().map(|(_, cell)| cell);
    let received = row
        .iter()
        .filter_map(|(peer, _)| matrix.get(Pair::new(peer, host)));
    let both = [latest_loss(sent), latest_loss(received)];
    both.into_iter()
        .flatten()
        .max_by(|a, b| a.0.total_cmp(&b.0))
}

fn latest_loss<'a>(cells: impl Iterator<Item = &'a Cell>) -> Option<Share> {
    let trains = cells.filter_map(|cell| cell.latency.measured());
    let latest = trains.k_largest_by_key(LATEST_TRAINS, |latency| latency.at());
    let losses = latest.filter_map(|latency| latency.delivery.loss());
    lower_median(losses)
}
