//! What a healthy pair should read, and how far a reading may be from that.

use super::{Cluster, HostId, Pair, RailId, Transport, TypicalRate};
use crate::units::{BitsPerSec, Nanos, Share, Watts, median};

/// What headers and framing leave of a line rate, at an MTU of 1500.
const GOODPUT: f64 = 0.94;
/// CPU-bound rates scatter widely, so only a rate far below the others says anything.
const CPU_BOUND_MARGIN: f64 = 0.5;
/// Healthy bursts scatter by up to this much. A smaller shortfall is slow only once retests confirm it.
pub const RATE_SCATTER: Share = Share(0.1);
/// Readings down to this share of the best count towards the norm.
pub const HEALTHY_SHARE: f64 = 0.8;
/// For rates that scatter widely: where cores limit them, or hosts may contend for unknown uplinks.
pub const WIDE_TOLERANCE: Share = Share(0.5);
/// The range of a tolerance that follows the scatter, and how many standard deviations it is.
pub const LEAST_TOLERANCE: Share = Share(0.05);
pub const LARGEST_TOLERANCE: Share = Share(0.15);
const DEVIATIONS: f64 = 6.0;
/// Fewer readings say nothing of their scatter.
const LEAST_READINGS: usize = 8;
/// Less loss is not worth reporting: three packets of a thorough train.
pub const LEAST_LOSS: Share = Share(0.0015);
/// A job's full queues, or chance, may take this many pings from any short train.
pub const STRAY_PINGS: u16 = 2;

/// The payload rate of a link that is full.
pub fn goodput(line_rate: BitsPerSec) -> BitsPerSec {
    line_rate * GOODPUT
}

/// The lowest rate that is not slow, against another pair's rate or the baseline's.
pub fn lowest_rate(expected: f64, tolerance: Share) -> f64 {
    expected * (1.0 - tolerance.0)
}

/// The items whose `figure` is within healthy scatter of the best.
pub fn healthiest<T>(items: impl IntoIterator<Item = T>, figure: impl Fn(&T) -> f64) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    let best = items.iter().map(&figure).fold(0.0, f64::max);
    items.retain(|item| figure(item) >= best * HEALTHY_SHARE);
    items
}

/// The standard deviation of figures around 1, from their median deviation, which outliers don't move.
pub fn scatter(figures: &[f64]) -> Option<Share> {
    const MEDIAN_TO_STANDARD: f64 = 1.4826;
    let middle = median(figures.iter().copied()).filter(|_| figures.len() >= LEAST_READINGS)?;
    let deviation = median(figures.iter().map(|figure| (figure - middle).abs()))?;
    Some(Share(deviation * MEDIAN_TO_STANDARD))
}

/// In whole percents, so that it seldom changes.
pub fn tolerance(scatter: Option<Share>) -> Share {
    scatter.map_or(LARGEST_TOLERANCE, |scatter| {
        let share = (scatter.0 * DEVIATIONS * 100.0).round() / 100.0;
        Share(share.clamp(LEAST_TOLERANCE.0, LARGEST_TOLERANCE.0))
    })
}

/// The lowest burst rate that confirms a configured line rate.
pub fn least_goodput(line_rate: BitsPerSec, tolerance: Share) -> BitsPerSec {
    line_rate * lowest_rate(GOODPUT, tolerance)
}

/// The longest round trip that is not a fault, in nanoseconds: 1.5 times the typical one or the
/// baseline's, plus what switch hops and C-states account for.
pub fn longest_round_trip(expected: f64, transport: Transport) -> f64 {
    let allowance = match transport {
        Transport::Tcp => Nanos::from_micros(200),
        Transport::Rdma => Nanos::from_micros(10),
    };
    expected * 1.5 + allowance.0 as f64
}

/// The least rise of a host's idle draw that is worth reporting.
pub fn least_idle_excess(usual: Watts) -> Watts {
    Watts(f64::max(15.0, usual.0 * 0.15))
}

/// The same for one GPU. Healthy boards of one model differ more than whole hosts do.
pub fn least_gpu_idle_excess(usual: Watts) -> Watts {
    Watts(f64::max(25.0, usual.0 * 0.35))
}

/// A busy host's round trips depend on its job, so only a multiple of the other busy hosts' stands out.
pub fn longest_busy_round_trip(usual: Nanos, transport: Transport) -> f64 {
    longest_round_trip(usual.0 as f64 * 2.0, transport)
}

/// Counts of lost packets are small and scatter widely, so a worse loss is a multiple of the other.
pub fn is_lossier(loss: Share, than: Share) -> bool {
    loss.0 > than.0 * 2.5 + LEAST_LOSS.0
}

/// A path MTU must be 5% smaller to be another fault.
pub fn is_smaller_mtu(size: f64, than: f64) -> bool {
    size * 1.05 < than
}

/// The NICs' `capacity`, if `rate` is under half of it.
pub fn capacity_far_above(capacity: Option<BitsPerSec>, rate: BitsPerSec) -> Option<BitsPerSec> {
    capacity.filter(|&capacity| rate < capacity * 0.5)
}

/// The speed of a host's link to a rail, or of a pair's slower link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkSpeed {
    /// As configured, else as reported. Only pairs of one line rate are compared.
    pub line_rate: Option<BitsPerSec>,
    /// As the port reports.
    pub reported: Option<BitsPerSec>,
    configured: Option<BitsPerSec>,
}

impl LinkSpeed {
    pub fn of_host(cluster: &Cluster, rail: RailId, host: HostId) -> Self {
        let attachment = cluster[rail].layout.attachments(host).first();
        let reported = attachment.and_then(|own| cluster[host].port(&own.port)?.facts.link.speed);
        let configured = cluster.configured_rate(host);
        Self {
            line_rate: configured.or(reported),
            reported,
            configured,
        }
    }

    /// Of a port whose line rate was not configured.
    pub fn reported(speed: Option<BitsPerSec>) -> Self {
        Self {
            line_rate: speed,
            reported: speed,
            configured: None,
        }
    }

    pub fn of_pair(cluster: &Cluster, rail: RailId, pair: Pair) -> Self {
        let [from, to] = pair.hosts().map(|host| Self::of_host(cluster, rail, host));
        from.slower(to)
    }

    pub fn slower(self, other: Self) -> Self {
        let least = |one: Option<BitsPerSec>, other| one.into_iter().chain(other).min();
        Self {
            line_rate: least(self.line_rate, other.line_rate),
            reported: least(self.reported, other.reported),
            configured: least(self.configured, other.configured),
        }
    }

    /// The line rate, if the user configured it.
    pub fn configured(self) -> Option<BitsPerSec> {
        self.configured
            .filter(|_| self.configured == self.line_rate)
    }

    /// The burst rate that a pair of this speed should reach, where such pairs reach `typical`.
    pub fn expected_rate(self, typical: &TypicalRate, transport: Transport) -> BitsPerSec {
        // However fast its peers are, a port that is nearly full is not slow.
        let within_port = |rate: BitsPerSec| match self.reported {
            Some(speed) if rate > speed => goodput(speed),
            _ => rate,
        };
        // RDMA runs in the NIC, so the hosts can't be why a whole rail is far under its capacity.
        let capacity = capacity_far_above(typical.nic_capacity, typical.rate)
            .filter(|_| transport == Transport::Rdma);
        match self.configured().map(goodput) {
            Some(configured) if typical.cpu_bound && configured <= typical.rate => configured,
            _ if typical.cpu_bound => within_port(typical.rate * CPU_BOUND_MARGIN),
            configured => {
                let of_peers = typical.rate.max(typical.other_rails.unwrap_or_default());
                let target = configured.or(capacity.map(goodput));
                within_port(of_peers).max(target.unwrap_or_default())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gbps(gbps: u64) -> BitsPerSec {
        BitsPerSec::from_mbps(gbps * 1000)
    }

    fn link(reported: u64, configured: Option<u64>) -> LinkSpeed {
        LinkSpeed {
            line_rate: Some(gbps(configured.unwrap_or(reported))),
            reported: Some(gbps(reported)),
            configured: configured.map(gbps),
        }
    }

    #[test]
    fn a_configured_rate_applies_only_if_it_is_the_slower_end() {
        let configured = |other| link(100, Some(50)).slower(link(other, None)).configured();
        assert_eq!([100, 25].map(configured), [Some(gbps(50)), None]);
    }

    #[test]
    fn a_pair_should_reach_the_highest_of_its_peers_other_rails_and_the_configured_rate() {
        let typical = TypicalRate::new(Some(gbps(100)), gbps(40));
        let expected = |link: LinkSpeed, typical| link.expected_rate(&typical, Transport::Tcp);
        assert_eq!(expected(link(100, None), typical), gbps(40));
        assert_eq!(expected(link(100, Some(100)), typical), gbps(94));
        let other_rails = Some(gbps(90));
        let slow_rail = TypicalRate {
            other_rails,
            ..typical
        };
        assert_eq!(expected(link(100, None), slow_rail), gbps(90));
        let cpu_bound = TypicalRate {
            cpu_bound: true,
            ..typical
        };
        assert_eq!(expected(link(100, Some(100)), cpu_bound), gbps(20));
    }

    #[test]
    fn only_rdma_should_fill_its_nic() {
        let typical = TypicalRate {
            nic_capacity: Some(gbps(100)),
            ..TypicalRate::new(Some(gbps(100)), gbps(40))
        };
        let expected = |transport| link(100, None).expected_rate(&typical, transport);
        assert_eq!(
            [Transport::Tcp, Transport::Rdma].map(expected),
            [gbps(40), gbps(94)]
        );
    }
}
