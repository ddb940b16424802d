//! Decides which TTL a trace tries next, and puts the answers together into a path.

use std::net::IpAddr;

use crate::agent::probe::icmp::IcmpKind;
use crate::wire::probe::{MAX_HOPS, Path};

/// After a router has answered, this many silent hops in a row end a trace.
const MAX_SILENT_HOPS: usize = 4;
/// The switches on a path through three tiers. A trace crosses as many even if none answers.
const THREE_TIERS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Router(IpAddr),
    /// The peer's agent.
    Peer,
    /// The packet was rejected.
    Unreachable,
}

impl From<IcmpKind> for Answer {
    fn from(kind: IcmpKind) -> Self {
        match kind {
            IcmpKind::TimeExceeded(router) => Self::Router(router),
            IcmpKind::Unreachable => Self::Unreachable,
        }
    }
}

pub struct HopSearch {
    /// The first answer to each TTL from 1, up to the highest that was asked.
    answers: Vec<Option<Answer>>,
    skipped: usize,
    /// The index of the hop that was asked last.
    asking: usize,
    /// That hop was asked for the second time.
    is_repeat: bool,
}

impl HopSearch {
    pub fn new(skips_first_hop: bool) -> Self {
        let skipped = usize::from(skips_first_hop);
        Self {
            answers: vec![None; skipped],
            skipped,
            asking: 0,
            is_repeat: false,
        }
    }

    /// The TTL of the next packet, until the trace is over.
    pub fn next_ttl(&mut self) -> Option<u8> {
        match self.end() {
            None if self.gives_up() => return None,
            None => {
                self.asking = self.answers.len();
                self.answers.push(None);
            }
            // A silent hop just before the peer may be the peer itself, whose packet was lost.
            Some((end, Answer::Peer)) if end > self.skipped && self.answers[end - 1].is_none() => {
                if self.is_repeat && self.asking == end - 1 {
                    return None;
                }
                (self.asking, self.is_repeat) = (end - 1, true);
            }
            Some(_) => return None,
        }
        Some(self.asking as u8 + 1)
    }

    /// The latest packet has no answer yet.
    pub fn is_waiting(&self) -> bool {
        self.answers[self.asking].is_none()
    }

    pub fn record(&mut self, ttl: u8, answer: Answer) {
        let index = usize::from(ttl).checked_sub(1);
        if let Some(hop) = index.and_then(|index| self.answers.get_mut(index)) {
            hop.get_or_insert(answer);
        }
    }

    /// An answer that does not say which packet it is for. It counts for the latest, unless it may
    /// be the late answer of a silent hop, or a duplicate.
    pub fn record_unmatched(&mut self, answer: Answer) {
        let earlier = &self.answers[self.skipped..self.asking];
        if !earlier.contains(&None) && !earlier.contains(&Some(answer)) {
            self.answers[self.asking].get_or_insert(answer);
        }
    }

    pub fn into_path(self) -> Path {
        let end = self.end();
        let arrived = matches!(end, Some((_, Answer::Peer)));
        let before_end = &self.answers[..end.map_or(self.answers.len(), |(index, _)| index)];
        let address = |answer: &Option<Answer>| match *answer {
            Some(Answer::Router(address)) => Some(address),
            _ => None,
        };
        let mut hops: Vec<_> = before_end.iter().map(address).collect();
        while !arrived && hops.pop_if(|hop| hop.is_none()).is_some() {}
        Path { hops, arrived }
    }

    /// The nearest answer that is not a router's, and its index.
    fn end(&self) -> Option<(usize, Answer)> {
        let mut answers = self.answers.iter().enumerate();
        answers.find_map(|(index, answer)| match (*answer)? {
            Answer::Router(_) => None,
            end => Some((index, end)),
        })
    }

    fn gives_up(&self) -> bool {
        let silent_since_answer = self.answers.iter().rev().position(Option::is_some);
        let asked = self.answers.len();
        asked >= MAX_HOPS.into()
            || silent_since_answer.map_or(asked > THREE_TIERS, |silent| silent >= MAX_SILENT_HOPS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: Option<Answer> = Some(Answer::Peer);

    fn address(number: u8) -> IpAddr {
        [10, 0, 0, number].into()
    }

    fn router(number: u8) -> Option<Answer> {
        Some(Answer::Router(address(number)))
    }

    /// Routers by their numbers, with 0 for a silent one.
    fn path(hops: &[u8], arrived: bool) -> Path {
        let hop = |&number: &u8| (number > 0).then(|| address(number));
        let hops = hops.iter().map(hop).collect();
        Path { hops, arrived }
    }

    /// Gives each packet in turn its answer, and later ones none. Returns the TTLs too.
    fn trace(skips_first_hop: bool, answers: &[Option<Answer>]) -> (Path, Vec<u8>) {
        let mut search = HopSearch::new(skips_first_hop);
        let mut ttls = Vec::new();
        while let Some(ttl) = search.next_ttl() {
            if let Some(&Some(answer)) = answers.get(ttls.len()) {
                search.record(ttl, answer);
            }
            ttls.push(ttl);
        }
        (search.into_path(), ttls)
    }

    #[test]
    fn each_hop_gets_one_packet_and_a_skipped_one_none() {
        assert_eq!(
            trace(false, &[router(1), None, router(3), PEER]),
            (path(&[1, 0, 3], true), vec![1, 2, 3, 4])
        );
        assert_eq!(
            trace(true, &[router(2), PEER]),
            (path(&[0, 2], true), vec![2, 3])
        );
        assert_eq!(trace(true, &[PEER]), (path(&[0], true), vec![2]));
        assert_eq!(trace(false, &[PEER]), (path(&[], true), vec![1]));
    }

    #[test]
    fn three_silent_tiers_are_crossed() {
        let answers = [None, None, None, None, None, PEER];
        assert_eq!(trace(false, &answers).0, path(&[0; 5], true));
        assert_eq!(trace(true, &answers[1..]).0, path(&[0; 5], true));
    }

    #[test]
    fn a_trace_that_does_not_arrive_ends_at_the_last_router_that_answered() {
        assert_eq!(
            trace(false, &[router(1)]),
            (path(&[1], false), vec![1, 2, 3, 4, 5])
        );
        assert_eq!(trace(true, &[]), (path(&[], false), vec![2, 3, 4, 5, 6]));
        assert_eq!(
            trace(false, &[router(1), None, Some(Answer::Unreachable)]),
            (path(&[1], false), vec![1, 2, 3])
        );
    }

    #[test]
    fn a_routing_loop_ends_at_the_most_hops() {
        let (found, _) = trace(false, &[router(1), router(2)].repeat(20));
        assert_eq!((found.hops.len(), found.arrived), (MAX_HOPS.into(), false));
    }

    #[test]
    fn a_packet_that_is_lost_on_its_way_to_the_peer_adds_no_hop() {
        assert_eq!(
            trace(false, &[router(1), None, PEER, PEER]),
            (path(&[1], true), vec![1, 2, 3, 2])
        );
        assert_eq!(
            trace(false, &[router(1), None, PEER]),
            (path(&[1, 0], true), vec![1, 2, 3, 2])
        );
    }

    #[test]
    fn a_late_answer_counts_for_its_own_hop_and_a_second_one_for_none() {
        let mut search = HopSearch::new(false);
        assert_eq!([search.next_ttl(), search.next_ttl()], [Some(1), Some(2)]);
        for (ttl, number) in [(1, 1), (1, 9), (0, 9), (3, 9)] {
            search.record(ttl, Answer::Router(address(number)));
        }
        assert!(search.is_waiting());
        assert_eq!(search.into_path(), path(&[1], false));
    }

    #[test]
    fn an_unmatched_answer_is_dropped_if_it_may_be_late_or_a_duplicate() {
        let mut search = HopSearch::new(true);
        for routers in [&[2][..], &[2, 3], &[], &[4]] {
            search.next_ttl();
            for &number in routers {
                search.record_unmatched(Answer::Router(address(number)));
            }
        }
        assert_eq!(search.into_path(), path(&[0, 2, 3], false));
    }
}
