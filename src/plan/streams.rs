//! How many TCP streams fill each host's port.
//!
//! As few as possible are used, since several streams hide one slow path. More streams also gain
//! where the first has met such a path or another burst, so a gain counts only once it has repeated.

use crate::model::{HostId, Pair};
use crate::units::BitsPerSec;
use crate::wire::probe::{Burst, FlowRate, MAX_STREAMS, Streams};

/// How many searches in a row must gain from more streams.
const REPEATS: u8 = 3;
/// The search is then still repeated at one burst in so many.
const SEARCH_INTERVAL: u8 = 8;

/// One stream that reaches less than this share of its sender's best burst has not filled the path.
const FULL_SHARE: f64 = 0.85;

/// Uplinks may be thinner than the hosts' ports, so pairs between subnets have needs of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    SameSubnet,
    Routed,
}

#[derive(Debug)]
pub struct StreamCounts {
    hosts: Vec<HostStreams>,
}

/// The needs are by reach. A per-flow limit may be at either end.
#[derive(Clone, Copy, Debug)]
struct HostStreams {
    sending: [Need; 2],
    receiving: [Need; 2],
    best: BitsPerSec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Need {
    /// This many searches in a row have gained from more streams.
    Unknown { gains: u8 },
    /// One, or as many as the host's cores need.
    Fixed(u8),
    /// The path limits each flow.
    Limited { streams: u8, bursts_left: u8 },
}

impl Need {
    fn streams(self) -> Option<u8> {
        match self {
            Self::Unknown { .. } | Self::Limited { bursts_left: 0, .. } => None,
            Self::Fixed(streams) | Self::Limited { streams, .. } => Some(streams),
        }
    }

    fn record_gain(&mut self, burst: &Burst) {
        let gains = match *self {
            Self::Unknown { gains } => gains + 1,
            Self::Fixed(_) => 1,
            Self::Limited { .. } => REPEATS,
        };
        // Only a search sees that even the most streams were too few.
        let has_run_out = burst.cpu_bound && burst.streams == MAX_STREAMS;
        *self = match gains {
            ..REPEATS if !has_run_out => Self::Unknown { gains },
            _ => Self::Limited {
                streams: burst.streams,
                bursts_left: if has_run_out { 0 } else { SEARCH_INTERVAL },
            },
        };
    }

    fn count_burst(&mut self) {
        if let Self::Limited { bursts_left, .. } = self {
            *bursts_left = bursts_left.saturating_sub(1);
        }
    }
}

impl StreamCounts {
    pub fn new(hosts: usize) -> Self {
        let host = HostStreams {
            sending: [Need::Unknown { gains: 0 }; 2],
            receiving: [Need::Fixed(1); 2],
            best: BitsPerSec(0),
        };
        Self {
            hosts: vec![host; hosts],
        }
    }

    pub fn of(&self, pair: Pair, reach: Reach) -> Streams {
        let sending = self.hosts[pair.from.index()].sending[reach as usize];
        let receiving = self.hosts[pair.to.index()].receiving[reach as usize];
        match sending.streams().zip(receiving.streams()) {
            Some((sending, receiving)) => Streams::Known(sending.max(receiving)),
            // A search stops early if its first few streams are all hashed onto one thin uplink.
            None if reach == Reach::Routed && matches!(sending, Need::Unknown { gains: 1.. }) => {
                Streams::Spread
            }
            None => Streams::Search,
        }
    }

    pub fn learn(&mut self, pair: Pair, reach: Reach, burst: &Burst) {
        let has_grown =
            matches!(self.of(pair, reach), Streams::Known(asked) if burst.streams > asked);
        let Ok([sender, receiver]) = self.hosts.get_disjoint_mut(pair.hosts().map(HostId::index))
        else {
            return;
        };
        sender.best = sender.best.max(burst.rate);
        let is_short = reach == Reach::Routed && burst.rate < sender.best * FULL_SHARE;
        let sending = &mut sender.sending[reach as usize];
        let receiving = &mut receiver.receiving[reach as usize];
        match burst.flow {
            Some(FlowRate::Alone(_)) if burst.streams > 1 => {
                sending.record_gain(burst);
                if burst.flow_limit.is_some() {
                    receiving.record_gain(burst);
                }
            }
            Some(FlowRate::Alone(_)) if is_short => *sending = Need::Unknown { gains: 1 },
            Some(FlowRate::Alone(_) | FlowRate::AtLeast(_)) => {
                (*sending, *receiving) = (Need::Fixed(burst.streams), Need::Fixed(1));
            }
            _ if has_grown => *sending = Need::Fixed(burst.streams),
            _ => {
                sending.count_burst();
                receiving.count_burst();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_STREAM: BitsPerSec = BitsPerSec::from_mbps(100);

    fn pair(from: u32, to: u32) -> Pair {
        Pair::new(HostId(from), HostId(to))
    }

    fn search(streams: u8) -> Burst {
        Burst {
            streams,
            flow: Some(FlowRate::Alone(ONE_STREAM)),
            flow_limit: (streams > 1).then_some(ONE_STREAM),
            ..Burst::default()
        }
    }

    #[test]
    fn one_collision_does_not_add_streams_for_good() {
        let mut counts = StreamCounts::new(2);
        counts.learn(pair(0, 1), Reach::SameSubnet, &search(4));
        assert_eq!(counts.of(pair(0, 1), Reach::SameSubnet), Streams::Search);
        counts.learn(pair(0, 1), Reach::SameSubnet, &search(1));
        assert_eq!(counts.of(pair(0, 1), Reach::SameSubnet), Streams::Known(1));
    }

    #[test]
    fn a_receivers_limit_is_learnt_and_does_not_spread_to_its_senders() {
        let mut counts = StreamCounts::new(5);
        for sender in 1..=3 {
            counts.learn(pair(sender, 0), Reach::SameSubnet, &search(4));
            counts.learn(pair(sender, 4), Reach::SameSubnet, &search(1));
        }
        assert_eq!(counts.of(pair(1, 0), Reach::SameSubnet), Streams::Known(4));
        let known = Burst {
            streams: 4,
            ..Burst::default()
        };
        for _ in 0..SEARCH_INTERVAL {
            counts.learn(pair(1, 0), Reach::SameSubnet, &known);
        }
        assert_eq!(counts.of(pair(1, 4), Reach::SameSubnet), Streams::Known(1));
        assert_eq!(counts.of(pair(1, 0), Reach::SameSubnet), Streams::Search);
    }

    #[test]
    fn a_thin_uplink_gets_more_streams_and_the_leafs_own_pairs_do_not() {
        let mut counts = StreamCounts::new(3);
        let at = |rate| Burst { rate, ..search(1) };
        counts.learn(pair(0, 1), Reach::SameSubnet, &at(ONE_STREAM * 2.0));
        counts.learn(pair(0, 2), Reach::Routed, &at(ONE_STREAM));
        assert_eq!(counts.of(pair(0, 2), Reach::Routed), Streams::Spread);
        assert_eq!(counts.of(pair(0, 1), Reach::SameSubnet), Streams::Known(1));
    }
}
