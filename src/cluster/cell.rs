//! The latest figures of one ordered pair, packed small: there may be millions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::units::{BitsPerSec, Moment, Nanos, Share};
use crate::wire::probe::{Burst, Delivery, Failure, Train};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cell {
    pub latency: Slot<Latency>,
    pub bandwidth: Slot<Bandwidth>,
}

impl Cell {
    pub fn missing(&self, metric: Metric) -> Option<GapId> {
        match metric {
            Metric::Latency => self.latency.missing(),
            Metric::Bandwidth => self.bandwidth.missing(),
        }
    }
}

/// The two things that are probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
        Self::START + Duration::from_millis(u64::from(stamp.centiseconds) * 10)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latency {
    at: Stamp,
    p50: u32,
    p99: u32,
    /// The round trips behind the percentiles.
    pub samples: u16,
    /// The latest train alone; nothing sent where loss can't be counted.
    pub delivery: Delivery,
    /// Recent trains together, since one is too short to show a small loss.
    recent: Delivery,
    largest_packet: Option<std::num::NonZeroU16>,
    /// Bandwidth probes ran elsewhere at the time.
    pub in_company: bool,
}

/// The packets that the shown loss is taken over, at most.
const LOSS_WINDOW: u16 = 2000;

impl Latency {
    pub(super) fn new(
        train: &Train,
        before: Option<&Self>,
        company: u16,
        at: Moment,
    ) -> Option<Self> {
        let mut sorted = train.round_trips.clone();
        sorted.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (sorted.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(u32::try_from(sorted[rank].0).unwrap_or(u32::MAX))
        };
        let delivery = train.delivery.unwrap_or_default();
        let earlier = before.map(|before| before.recent).unwrap_or_default();
        let kept = earlier.sent.min(LOSS_WINDOW.saturating_sub(delivery.sent));
        let kept_lost = u32::from(earlier.lost) * u32::from(kept) / u32::from(earlier.sent.max(1));
        Some(Self {
            at: at.into(),
            p50: percentile(50)?,
            p99: percentile(99)?,
            samples: u16::try_from(sorted.len()).unwrap_or(u16::MAX),
            delivery,
            recent: Delivery {
                sent: kept + delivery.sent,
                lost: delivery.lost.saturating_add(kept_lost as u16),
            },
            largest_packet: train.largest_packet.and_then(std::num::NonZeroU16::new),
            in_company: company > 0,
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

    /// On the way from sender to receiver, over recent trains.
    pub fn loss(&self) -> Option<Share> {
        let Delivery { sent, lost } = self.recent;
        (sent > 0).then(|| Share(f64::from(lost) / f64::from(sent)))
    }

    /// The largest IP packet that passes, if a full-size one doesn't.
    pub fn largest_packet(&self) -> Option<u16> {
        self.largest_packet.map(Into::into)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bandwidth {
    at: Stamp,
    kilobits_per_second: u32,
    /// The most bandwidth probes that ran beside this one.
    pub company: u16,
    pub streams: u8,
    /// A core was the limit, so the network can carry at least this.
    pub cpu_bound: bool,
}

impl Bandwidth {
    pub(super) fn new(burst: &Burst, company: u16, at: Moment) -> Self {
        Self {
            at: at.into(),
            kilobits_per_second: u32::try_from(burst.rate.0 / 1000)
                .unwrap_or(u32::MAX)
                .max(1),
            company,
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
            largest_packet: None,
        };
        Latency::new(&train, before, 0, Moment::START).unwrap()
    }

    #[test]
    fn a_pair_takes_at_most_48_bytes() {
        assert!(size_of::<(crate::inventory::HostId, Cell)>() <= 48);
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
}
