//! The latest figures of one ordered pair, packed small: there may be millions.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::units::{BitsPerSec, Moment, Nanos, Share};
use crate::wire::probe::{Burst, Delivery, Failure, Train};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cell {
    pub latency: Slot<Latency>,
    pub bandwidth: Slot<Bandwidth>,
    /// By metric.
    pub(super) source_ports: [Option<NonZeroU16>; 2],
}

impl Cell {
    /// What a cell would hold after this one train.
    pub fn of_train(train: &Train, concurrent_bursts: u16, at: Moment) -> Option<Self> {
        Some(Self {
            latency: Slot::Measured(Latency::new(train, None, concurrent_bursts, at)?),
            ..Self::default()
        })
    }

    /// The source port of the latest probe's flow, with which a retest takes the same path.
    pub fn source_port(&self, metric: Metric) -> Option<u16> {
        self.source_ports[metric as usize].map(Into::into)
    }

    pub fn has(&self, metric: Metric) -> bool {
        match metric {
            Metric::Latency => self.latency.measured().is_some(),
            Metric::Bandwidth => self.bandwidth.measured().is_some(),
        }
    }

    pub fn missing(&self, metric: Metric) -> Option<GapId> {
        match metric {
            Metric::Latency => self.latency.missing(),
            Metric::Bandwidth => self.bandwidth.missing(),
        }
    }
}

/// The two things that are probed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Metric {
    Latency,
    Bandwidth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Slot<T> {
    #[default]
    Waiting,
    Measured(T),
    Missing(GapId),
}

impl<T> Slot<T> {
    pub fn measured(&self) -> Option<&T> {
        match self {
            Self::Measured(value) => Some(value),
            Self::Waiting | Self::Missing(_) => None,
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Slot<U> {
        match self {
            Self::Waiting => Slot::Waiting,
            Self::Measured(value) => Slot::Measured(convert(value)),
            Self::Missing(gap) => Slot::Missing(gap),
        }
    }

    pub fn missing(&self) -> Option<GapId> {
        match self {
            Self::Missing(gap) => Some(*gap),
            Self::Waiting | Self::Measured(_) => None,
        }
    }
}

/// Why there is no figure.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    Probe(Failure),
    Busy,
    NoCable,
}

/// When a figure went missing, and the [`Gap`]'s place in its matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GapId {
    pub(super) index: u16,
    pub(super) at: Stamp,
}

impl GapId {
    pub fn at(self) -> Moment {
        self.at.into()
    }
}

/// A [`Moment`] in four bytes, which last for 497 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    centiseconds: u32,
}

impl From<Moment> for Stamp {
    fn from(moment: Moment) -> Self {
        let centiseconds = moment.since_start().as_millis() / 10;
        Self {
            centiseconds: u32::try_from(centiseconds).unwrap_or(u32::MAX),
        }
    }
}

impl From<Stamp> for Moment {
    fn from(stamp: Stamp) -> Self {
        Self::from_micros(u64::from(stamp.centiseconds) * 10_000)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latency {
    at: Stamp,
    p50: u32,
    p99: u32,
    /// The round trips behind the percentiles.
    pub samples: u16,
    /// The small pings of the latest train; nothing sent where loss can't be counted.
    pub delivery: Delivery,
    /// The latest train's full-size packets: the pings or, if they fared worse, the TCP segments.
    pub long_delivery: Delivery,
    /// By the latest train that was long and lossy enough to tell.
    pub lost_packets: LostPackets,
    /// The packets of recent trains together, since one is too short to show a small loss.
    recent_sent: u16,
    /// The share of them that was lost. A count would be rounded each time that the window moves.
    recent_loss: f32,
    largest_packet: Option<NonZeroU16>,
    /// Bandwidth probes ran elsewhere at the time.
    pub under_load: bool,
}

/// Which packets a path loses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LostPackets {
    All,
    Long,
    Tcp,
}

impl LostPackets {
    /// From a train's small pings, long pings and TCP segments.
    fn of(parts: [Delivery; 3]) -> Option<Self> {
        /// Small counts scatter, so one kind stands out only by this factor.
        const STANDS_OUT: f64 = 4.0;
        let [small, long, tcp] = parts.map(|part| part.loss().unwrap_or_default().0);
        let tells = parts[0].sent >= LOSS_WINDOW / 2 && parts.iter().any(|part| part.lost > 1);
        tells.then_some(if tcp > small.max(long) * STANDS_OUT {
            Self::Tcp
        } else if long > small * STANDS_OUT {
            Self::Long
        } else {
            Self::All
        })
    }
}

/// The packets that the shown loss is taken over, unless the latest train alone has more.
const LOSS_WINDOW: u16 = 2000;

impl Latency {
    pub(super) fn new(
        train: &Train,
        before: Option<&Self>,
        concurrent_bursts: u16,
        at: Moment,
    ) -> Option<Self> {
        let mut sorted = train.round_trips.clone();
        sorted.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (sorted.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(u32::try_from(sorted[rank].0).unwrap_or(u32::MAX))
        };
        let parts = [train.delivery, train.long_delivery, train.tcp_delivery];
        let parts @ [delivery, udp, tcp] = parts.map(Option::unwrap_or_default);
        let lost_packets = LostPackets::of(parts).or(before.map(|before| before.lost_packets));
        let (recent_sent, recent_loss) = recent_loss(&parts, before);
        Some(Self {
            at: at.into(),
            p50: percentile(50)?,
            p99: percentile(99)?,
            samples: u16::try_from(sorted.len()).unwrap_or(u16::MAX),
            delivery,
            long_delivery: if tcp.loss() > udp.loss() { tcp } else { udp },
            lost_packets: lost_packets.unwrap_or(LostPackets::All),
            recent_sent,
            recent_loss,
            largest_packet: train.largest_packet.and_then(NonZeroU16::new),
            under_load: concurrent_bursts > 0,
        })
    }

    pub fn at(&self) -> Moment {
        self.at.into()
    }

    pub fn p50(&self) -> Nanos {
        Nanos(self.p50.into())
    }

    pub fn p99(&self) -> Nanos {
        Nanos(self.p99.into())
    }

    /// On the way from sender to receiver, over recent trains and packets of all sizes.
    pub fn loss(&self) -> Option<Share> {
        // To a millionth, which hides the error of the narrow float and lets an old loss end.
        let share = (f64::from(self.recent_loss) * 1e6).round() / 1e6;
        (self.recent_sent > 0).then_some(Share(share))
    }

    /// The largest IP packet that passes, if a full-size one doesn't.
    pub fn largest_packet(&self) -> Option<u16> {
        self.largest_packet.map(Into::into)
    }
}

/// The packets in the window and their loss, once a train has taken the place of as many older ones.
fn recent_loss(train: &[Delivery], before: Option<&Latency>) -> (u16, f32) {
    let (earlier, earlier_loss) =
        before.map_or((0, 0.0), |before| (before.recent_sent, before.recent_loss));
    let sum = |count: fn(&Delivery) -> u16| train.iter().map(count).fold(0, u16::saturating_add);
    let sent = sum(|part| part.sent);
    let kept = earlier.min(LOSS_WINDOW.saturating_sub(sent));
    let lost = f32::from(sum(|part| part.lost).min(sent)) + earlier_loss * f32::from(kept);
    (sent + kept, lost / f32::from((sent + kept).max(1)))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bandwidth {
    at: Stamp,
    kilobits_per_second: u32,
    /// The most bandwidth probes that ran beside this one.
    pub concurrent_bursts: u16,
    pub streams: u8,
    /// A core or the number of streams was the limit, so the network can carry at least this.
    pub cpu_bound: bool,
}

impl Bandwidth {
    pub(super) fn new(burst: &Burst, concurrent_bursts: u16, at: Moment) -> Self {
        Self {
            at: at.into(),
            kilobits_per_second: u32::try_from(burst.rate.0 / 1000)
                .unwrap_or(u32::MAX)
                .max(1),
            concurrent_bursts,
            streams: burst.streams,
            cpu_bound: burst.cpu_bound,
        }
    }

    pub fn at(&self) -> Moment {
        self.at.into()
    }

    pub fn rate(&self) -> BitsPerSec {
        BitsPerSec(u64::from(self.kilobits_per_second) * 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn train(sent: u16, lost: u16, before: Option<&Latency>) -> Latency {
        let train = Train {
            round_trips: (1..=200).rev().map(Nanos::from_micros).collect(),
            delivery: Some(Delivery { sent, lost }),
            ..Train::default()
        };
        Latency::new(&train, before, 0, Moment::START).unwrap()
    }

    #[test]
    fn a_pair_takes_at_most_52_bytes() {
        assert!(size_of::<(crate::model::HostId, Cell)>() <= 52);
    }

    #[test]
    fn percentiles_are_by_rank() {
        let latency = train(200, 0, None);
        assert_eq!(latency.p50(), Nanos::from_micros(100));
        assert_eq!(latency.p99(), Nanos::from_micros(198));
    }

    #[test]
    fn loss_adds_up_over_short_trains_and_a_long_one_replaces_them() {
        let second = train(100, 0, Some(&train(100, 2, None)));
        assert_eq!(second.loss(), Some(Share(0.01)));
        assert_eq!(train(2000, 0, Some(&second)).loss(), Some(Share(0.0)));
    }

    #[test]
    fn a_steady_loss_reads_the_same_after_any_number_of_short_trains() {
        let mut latency = train(2000, 20, None);
        // 8 packets in each 25 trains of 32.
        for turn in 0..2500 {
            latency = train(32, u16::from(turn % 25 % 3 == 1), Some(&latency));
            let Share(loss) = latency.loss().unwrap();
            assert!((0.009..0.011).contains(&loss), "{loss} after {turn} trains");
        }
    }

    #[test]
    fn lost_long_pings_and_retransmissions_count_as_loss() {
        let of = |udp, tcp| {
            let part = |lost| Some(Delivery { sent: 1000, lost });
            let train = Train {
                round_trips: vec![Nanos(1)],
                delivery: Some(Delivery {
                    sent: 2000,
                    lost: 0,
                }),
                long_delivery: part(udp),
                tcp_delivery: part(tcp),
                ..Train::default()
            };
            let latency = Latency::new(&train, None, 0, Moment::START).unwrap();
            let later = self::train(32, 0, Some(&latency));
            (
                latency.loss(),
                latency.long_delivery.lost,
                later.lost_packets,
            )
        };
        assert_eq!(of(16, 4), (Some(Share(0.005)), 16, LostPackets::Long));
        assert_eq!(of(0, 20), (Some(Share(0.005)), 20, LostPackets::Tcp));
    }
}
