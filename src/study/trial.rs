//! A trial: the programs that hosts run together, and their reports.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Transferred;
use crate::units::Bytes;
use crate::wire::script::{
    BarrierTree, LinkClass, PeerLink, Program, Rank, ScriptReport, Series, Step,
};

/// Hosts under each node of a barrier's tree.
const FAN_OUT: usize = 8;
pub const EMPTY: Bytes = Bytes(0);

#[derive(Clone, Debug, Default)]
pub(crate) struct Trial {
    /// At most one program a host.
    pub parts: BTreeMap<Rank, Program>,
    /// Started a little before the parts, and stopped after them.
    pub background: Vec<(Rank, Program)>,
}

/// The report of each part.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reports(pub BTreeMap<Rank, ScriptReport>);

pub fn plain(peer: Rank) -> PeerLink {
    let class = LinkClass::Plain;
    PeerLink { peer, class }
}

impl Trial {
    /// Each host repeats its round, which must hold a barrier, for `span` and at least once.
    /// The first host is the barrier's root.
    pub fn new(span: Duration, rounds: impl IntoIterator<Item = (Rank, Vec<Step>)>) -> Self {
        let (hosts, rounds): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
        let part = |(place, round): (usize, Vec<Step>)| {
            let children = hosts.iter().skip(place * FAN_OUT + 1).take(FAN_OUT);
            let tree = BarrierTree {
                parent: place.checked_sub(1).map(|n| plain(hosts[n / FAN_OUT])),
                children: children.copied().map(plain).collect(),
            };
            let program = Program {
                round,
                span,
                tree,
                ..Program::default()
            };
            (hosts[place], program)
        };
        Self {
            parts: rounds.into_iter().enumerate().map(part).collect(),
            background: Vec::new(),
        }
    }

    /// Messages back to back from the first host to the second.
    pub fn stream(size: Bytes, span: Duration) -> Self {
        // Enough between two barriers that they cost nothing.
        let count = ((4 << 20) / size.0).clamp(1, 4096) as u32;
        let round = |step| vec![Step::Repeat(count, vec![step]), Step::Barrier];
        let (send, receive) = (Step::Send(plain(1), size), Step::Receive(plain(0), size));
        Self::new(span, [(0, round(send)), (1, round(receive))])
    }

    /// Trials on disjoint hosts, as one.
    pub fn side_by_side(trials: impl IntoIterator<Item = Self>) -> Self {
        Self {
            parts: trials.into_iter().flat_map(|trial| trial.parts).collect(),
            background: Vec::new(),
        }
    }

    /// Adds a stream of bursts with these gaps from start to start, or with no gaps a flood.
    pub fn add_background(&mut self, from: Rank, to: Rank, burst: Bytes, gaps: &[Duration]) {
        let class = LinkClass::Background(self.background.len() as u16);
        let send = Step::Send(PeerLink { peer: to, class }, burst);
        let paced = gaps.iter().flat_map(|gap| [Step::Tick(*gap), send.clone()]);
        let sending = match gaps {
            [] => vec![send.clone()],
            _ => paced.collect(),
        };
        let receiving = vec![Step::Receive(PeerLink { peer: from, class }, burst)];
        for (host, round) in [(from, sending), (to, receiving)] {
            let program = Program {
                round,
                ..Program::default()
            };
            self.background.push((host, program));
        }
    }

    /// The least time that the trial takes.
    pub fn span(&self) -> Duration {
        let spans = self.parts.values().map(|program| program.span);
        spans.max().unwrap_or_default()
    }

    pub fn move_barrier_to(&mut self, class: LinkClass) {
        for Program { tree, .. } in self.parts.values_mut() {
            for link in tree.parent.iter_mut().chain(&mut tree.children) {
                link.class = class;
            }
        }
    }
}

impl Reports {
    /// A host's marks, in microseconds.
    pub fn times(&self, host: Rank, series: Series) -> Vec<f64> {
        let marks = self.0.get(&host).map(|report| report.series(series));
        let marks = marks.unwrap_or_default();
        marks.iter().map(|mark| mark.as_micros()).collect()
    }

    /// All that arrived anywhere.
    pub fn transferred(&self) -> Transferred {
        let longest = self.0.values().map(|report| report.elapsed).max();
        Transferred {
            bytes: self.0.values().map(|report| report.received).sum(),
            elapsed: longest.unwrap_or_default(),
        }
    }

    pub fn cpu(&self, hosts: &[Rank]) -> Duration {
        let reports = hosts.iter().filter_map(|host| self.0.get(host));
        reports.map(|report| report.cpu).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barrier_joins_every_host_to_the_first() {
        let trial = Trial::new(Duration::ZERO, (0..100).rev().map(|host| (host, vec![])));
        for (host, program) in &trial.parts {
            assert!(program.tree.children.len() <= FAN_OUT);
            match program.tree.parent {
                None => assert_eq!(*host, 99),
                Some(parent) => {
                    assert!(parent.peer > *host);
                    let siblings = &trial.parts[&parent.peer].tree.children;
                    assert!(siblings.contains(&plain(*host)));
                }
            }
        }
    }
}
