//! Simulated faults: their effect, place and time. Hosts and racks count from 1.

use serde::Deserialize;

use super::site::Site;
use crate::model::{Direction, HostId, Pair};
use crate::units::Moment;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub at: Place,
    pub does: Effect,
    #[serde(default = "both")]
    pub direction: Direction,
    /// `None` is every rail.
    pub rail: Option<usize>,
    #[serde(default)]
    pub from_second: f64,
    pub until_second: Option<f64>,
    /// With `None`, the fault is active from `from_second` to `until_second` without a break.
    pub repeats: Option<Repeats>,
}

/// The fault is active for the first `for_seconds` of each period.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repeats {
    pub for_seconds: f64,
    pub every_seconds: f64,
}

fn both() -> Direction {
    Direction::Both
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Host(u32),
    /// From the first host to the second.
    Link(u32, u32),
    Uplink(usize),
    /// Every host of a rack, as when its switch fails.
    Rack(usize),
    Fabric,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Leaves this share of the port's rate.
    SlowsTo(f64),
    /// Drops this share of packets.
    Loses(f64),
    /// Drops this share of full-size packets, and no small ones.
    LosesLongFrames(f64),
    /// Drops this share of TCP segments at any pace, and no UDP.
    LosesTcp(f64),
    /// A policer or shallow buffer drops this share of a full-speed burst, and nothing slower.
    DropsAtFullSpeed(f64),
    /// Drops everything, while the links stay up.
    Outage,
    /// Adds this much to a round trip.
    DelaysMicros(u64),
    DropsPacketsOver(u16),
    Firewall,
    Dies,
    /// The host stops answering, and its launcher notices only later.
    Freezes,
    CableOut,
    /// The port has a physical link, and stays in InfiniBand's state INIT.
    NoSubnetManager,
    /// The NIC is not on the PCI bus.
    NicMissing,
    LosesAddress,
    /// The port has this host's address in place of its own.
    TakesAddressOf(u32),
    /// The port reports, and has, this share of its speed.
    TrainsTo(f64),
    /// The port counts CRC errors.
    Corrupts,
    /// Someone's job fills the port.
    RunsJob,
    /// Someone's job runs on the GPUs, and leaves the network alone.
    RunsGpuJob,
    /// A GPU falls off the bus.
    LosesGpu,
    /// Draws this much more at idle.
    WastesWatts(f64),
}

impl Effect {
    /// No packet passes in either direction.
    pub(super) fn blocks_all_traffic(self) -> bool {
        let is_link_down = matches!(self, Self::CableOut | Self::NoSubnetManager);
        let is_gone = matches!(self, Self::Dies | Self::Freezes | Self::NicMissing);
        is_link_down || is_gone || matches!(self, Self::LosesAddress | Self::TakesAddressOf(_))
    }
}

impl Fault {
    pub fn new(at: Place, does: Effect, direction: Direction) -> Self {
        Self {
            at,
            does,
            direction,
            rail: None,
            from_second: 0.0,
            until_second: None,
            repeats: None,
        }
    }

    pub(super) fn is_active(&self, now: Moment) -> bool {
        self.seconds_left(now) > 0.0
    }

    /// The time until the fault ends or pauses. Positive only while it is active.
    pub(super) fn seconds_left(&self, now: Moment) -> f64 {
        let second = now.since_start().as_secs_f64();
        if second < self.from_second {
            return 0.0;
        }
        let to_end = self.until_second.unwrap_or(f64::INFINITY) - second;
        self.repeats.map_or(to_end, |repeats| {
            to_end.min(repeats.for_seconds - (second - self.from_second) % repeats.every_seconds)
        })
    }

    pub(super) fn is_at(&self, site: &Site, host: HostId) -> bool {
        match self.at {
            Place::Host(number) => number == host.0 + 1,
            Place::Rack(rack) => site.rack(host) + 1 == rack,
            Place::Fabric => true,
            Place::Link(..) | Place::Uplink(_) => false,
        }
    }

    pub(super) fn is_on(&self, rail: usize) -> bool {
        self.rail.is_none_or(|own| own == rail)
    }

    /// Whether the pair's packets pass through the fault.
    pub(super) fn is_on_path(&self, site: &Site, pair: Pair) -> bool {
        let [leaves, enters] = match self.at {
            Place::Host(_) | Place::Rack(_) => pair.hosts().map(|host| self.is_at(site, host)),
            Place::Link(from, to) => {
                [pair, pair.reversed()].map(|pair| (pair.from.0 + 1, pair.to.0 + 1) == (from, to))
            }
            Place::Uplink(rack) => {
                let [from, to] = pair.hosts().map(|host| site.rack(host) + 1 == rack);
                [from && !to, to && !from]
            }
            Place::Fabric => return true,
        };
        match self.direction {
            Direction::Out => leaves,
            Direction::In => enters,
            Direction::Both => leaves || enters,
        }
    }
}
