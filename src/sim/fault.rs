//! Simulated faults: their effect, place and time. Hosts, racks and bond members count from 1.

use serde::Deserialize;

use super::fabric::{SimCable, Switch};
use super::route::{Hop, SimLink};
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
    /// Its direction `Out` is upward.
    Cable(SimCable),
    /// All of a switch's cables to other switches. `Out` is what the switch sends.
    Switch(Switch),
    /// A host, and one member of its bond. The member's link and counters show nothing.
    BondMember(u32, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Leaves this share of the rate of a host's port.
    SlowsTo(f64),
    /// A rack loses this share of its uplinks' capacity.
    LosesUplinks(f64),
    /// All rails of a host together carry this share of their ports' rates.
    SharesPcie(f64),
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
    /// The share of the rate of a host's port that is left, if the effect limits it.
    pub(super) fn rate_share(self) -> Option<f64> {
        match self {
            Self::SlowsTo(share) | Self::TrainsTo(share) => Some(share),
            _ => None,
        }
    }

    /// The share of the uplinks' capacity that is left.
    pub(super) fn uplink_share(self) -> f64 {
        match self {
            Self::LosesUplinks(share) => 1.0 - share,
            _ => 1.0,
        }
    }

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
            _ => false,
        }
    }

    pub(super) fn is_on(&self, rail: usize) -> bool {
        self.rail.is_none_or(|own| own == rail)
    }

    /// How often the pair's packets pass through the fault, if they take these hops.
    pub(super) fn crossings(&self, site: &Site, pair: Pair, hops: &[Hop]) -> usize {
        let [leaves, enters] = match self.at {
            Place::Host(_) | Place::Rack(_) => pair.hosts().map(|host| self.is_at(site, host)),
            Place::Link(from, to) => {
                [pair, pair.reversed()].map(|pair| (pair.from.0 + 1, pair.to.0 + 1) == (from, to))
            }
            Place::Uplink(rack) => {
                let [from, to] = pair.hosts().map(|host| site.rack(host) + 1 == rack);
                [from && !to, to && !from]
            }
            Place::Fabric => return 1,
            Place::Cable(_) | Place::Switch(_) | Place::BondMember(..) => {
                let on_fault = hops.iter().filter(|&&hop| self.is_on_hop(site, pair, hop));
                return on_fault.count();
            }
        };
        self.is_in_direction(leaves, enters).into()
    }

    /// Whether the fault is on this hop of the pair's packets.
    pub(super) fn is_on_hop(&self, site: &Site, pair: Pair, hop: Hop) -> bool {
        let Hop { link, upward } = hop;
        let is_here = match (self.at, link) {
            (Place::Switch(switch), SimLink::Cable(SimCable { lower, upper, .. })) => {
                let [from, to] = if upward {
                    [lower, upper]
                } else {
                    [upper, lower]
                };
                return self.is_in_direction(from == switch, to == switch);
            }
            (Place::Cable(own), SimLink::Cable(cable)) => own == cable,
            (Place::Uplink(rack), SimLink::Cable(cable)) => cable.lower == Switch::Leaf(rack),
            (Place::BondMember(number, own), SimLink::Port { host, member }) => {
                (number, own) == (host.0 + 1, member + 1)
            }
            (Place::Host(_) | Place::Rack(_), SimLink::Port { host, .. }) => self.is_at(site, host),
            // These have no link of their own, so they count at the receiver's port.
            (Place::Link(..) | Place::Uplink(_) | Place::Fabric, SimLink::Port { host, .. }) => {
                let is_on_cables = matches!(self.at, Place::Uplink(_)) && site.fabric.is_some();
                return host == pair.to && !is_on_cables && self.crossings(site, pair, &[]) > 0;
            }
            _ => false,
        };
        is_here && self.is_in_direction(upward, !upward)
    }

    fn is_in_direction(&self, leaves: bool, enters: bool) -> bool {
        match self.direction {
            Direction::Out => leaves,
            Direction::In => enters,
            Direction::Both => leaves || enters,
        }
    }
}
