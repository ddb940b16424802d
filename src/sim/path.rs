//! One flow's path through the simulated network, and the faults on it.

use std::time::Duration;

use super::fault::{Effect, Fault, Place};
use super::probe::SimProbe;
use super::route::{Flow, Hop, SimLink};
use super::site::Site;
use crate::units::{Moment, Nanos};

/// Each kind of packet suffers the loss of the kinds before it, and more.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Packet {
    Small,
    Long,
    PacedTcp,
    FullSpeedTcp,
}

pub struct SimPath<'a> {
    pub site: &'a Site,
    faults: &'a [Fault],
    pub probe: SimProbe,
    pub now: Moment,
    /// On the way to the peer. Empty on a site with one path between any two hosts.
    pub hops: Vec<Hop>,
    pub forward: Vec<Effect>,
    pub backward: Vec<Effect>,
    /// The remaining time of an outage in either direction when the probe started.
    pub stall: Duration,
}

impl<'a> SimPath<'a> {
    pub fn new(site: &'a Site, faults: &'a [Fault], probe: SimProbe, now: Moment) -> Self {
        let mut stall_seconds = 0.0_f64;
        let [(hops, forward), (_, backward)] = [probe.flow, probe.flow.reversed()].map(|flow| {
            let hops = match site.has_parallel_paths() {
                true => flow.hops(site),
                false => Vec::new(),
            };
            let mut effects = Vec::new();
            for fault in faults.iter().filter(|fault| fault.is_on(flow.rail)) {
                let crossings = fault.crossings(site, flow.pair, &hops);
                if crossings > 0 && fault.is_active(now) {
                    effects.extend(std::iter::repeat_n(fault.does, crossings));
                }
                if crossings > 0 && fault.does == Effect::Outage {
                    stall_seconds = stall_seconds.max(fault.seconds_left(probe.started));
                }
            }
            (hops, effects)
        });
        Self {
            site,
            faults,
            probe,
            now,
            hops,
            forward,
            backward,
            stall: Duration::try_from_secs_f64(stall_seconds).unwrap_or(Duration::MAX),
        }
    }

    /// The path of one of the same burst's streams.
    pub fn stream(&self, index: u8) -> Self {
        Self::new(self.site, self.faults, self.probe.stream(index), self.now)
    }

    /// The effects on any hop of the probe's rail.
    pub fn effects_on(&self, hop: Hop, now: Moment) -> impl Iterator<Item = Effect> {
        let Flow { rail, pair, .. } = self.probe.flow;
        let on_hop = self.faults.iter().filter(move |fault| {
            fault.is_on(rail) && fault.is_on_hop(self.site, pair, hop) && fault.is_active(now)
        });
        on_hop.map(|fault| fault.does)
    }

    pub fn effects_of(&self, place: Place, now: Moment) -> impl Iterator<Item = Effect> {
        let there = self.faults.iter().filter(move |fault| {
            fault.at == place && fault.is_on(self.probe.flow.rail) && fault.is_active(now)
        });
        there.map(|fault| fault.does)
    }

    pub fn cable_hops(&self) -> impl Iterator<Item = Hop> {
        let hops = self.hops.iter().copied();
        hops.filter(|hop| matches!(hop.link, SimLink::Cable(_)))
    }

    /// How many cables between switches the flow crosses.
    pub fn cables(&self) -> usize {
        match self.site.fabric {
            Some(_) => self.cable_hops().count(),
            None => self.uplinks().count(),
        }
    }

    /// TCP's rate is low and erratic with loss or a long round trip.
    pub fn is_steady(&self) -> bool {
        self.loss(Packet::Long) == 0.0 && self.delay() == Nanos(0)
    }

    /// On a flat site: by rail, rack, and whether the flow leaves the rack.
    pub fn uplinks(&self) -> impl Iterator<Item = (usize, usize, bool)> {
        let Flow { rail, pair, .. } = self.probe.flow;
        let [from, to] = pair.hosts().map(|host| self.site.rack(host));
        [(rail, from, true), (rail, to, false)]
            .into_iter()
            .filter(move |_| from != to)
    }

    pub fn is_blocked(&self) -> bool {
        let blocks = |effect: &Effect| effect.blocks_all_traffic();
        self.stall > self.probe.timeout
            || self.forward.contains(&Effect::Firewall)
            || self.forward.iter().chain(&self.backward).any(blocks)
    }

    pub fn loss(&self, packet: Packet) -> f64 {
        let share = |effect: &Effect| match *effect {
            Effect::Loses(share) => share,
            Effect::LosesLongFrames(share) if packet >= Packet::Long => share,
            Effect::LosesTcp(share) if packet >= Packet::PacedTcp => share,
            Effect::DropsAtFullSpeed(share) if packet == Packet::FullSpeedTcp => share,
            _ => 0.0,
        };
        self.forward.iter().map(share).sum()
    }

    pub fn delay(&self) -> Nanos {
        let both = self.forward.iter().chain(&self.backward);
        both.map(|effect| {
            Nanos(if let Effect::DelaysMicros(micros) = effect {
                micros * 500
            } else {
                0
            })
        })
        .sum()
    }

    pub fn largest_packet(&self) -> Option<u16> {
        let size = |effect: &Effect| {
            if let Effect::DropsPacketsOver(size) = effect {
                Some(*size)
            } else {
                None
            }
        };
        self.forward.iter().filter_map(size).min()
    }
}
