//! Simulated traces, with the switches' ICMP rate limits and the answers that get lost.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use fastrand::Rng;

use super::addresses;
use super::fabric::{Answers, Switch};
use super::fault::{Effect, Place};
use super::path::SimPath;
use super::route::{self, Hop, SimLink};
use crate::model::HostId;
use crate::units::{Bytes, Moment};
use crate::wire::probe::{MAX_HOPS, Measurement, Outcome, Path, TraceParams};

const ANSWER_TIME: Duration = Duration::from_micros(200);
const MAX_SILENT_HOPS: usize = 4;
/// Linux's ICMP rate limit for each asking host.
const ANSWER_BURST: u32 = 6;
const ANSWER_INTERVAL: Duration = Duration::from_secs(1);
const STRAY_SHARE: f64 = 0.05;
/// A packet and its answer.
const TRAFFIC_PER_HOP: u64 = 150;

#[derive(Debug)]
pub struct Tracer {
    rng: Rng,
    /// When a switch's token bucket for a host will be full again, by rail and the switch's serial.
    refilled: HashMap<(usize, usize, HostId), Moment>,
}

impl Tracer {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            refilled: HashMap::new(),
        }
    }

    /// Also returns how long the trace takes.
    pub fn trace(&mut self, path: &SimPath<'_>, params: TraceParams) -> (Outcome, Duration) {
        let hops = &path.hops;
        // Within a rack, the leaf only bridges.
        let is_routed = path.site.is_routed() && path.cables() > 0;
        let routers = if is_routed { hops.len() - 1 } else { 0 };
        let skipped = usize::from(params.skips_first_hop && is_routed);
        let mut found = Path {
            hops: vec![None; skipped],
            arrived: false,
        };
        let (mut elapsed, mut silent, mut packets) = (Duration::ZERO, 0, 0);
        while found.hops.len() < MAX_HOPS.into() && silent < MAX_SILENT_HOPS {
            let (ttl, now) = (found.hops.len() + 1, path.probe.started + elapsed);
            packets += 1;
            if ttl > routers && self.peer_answers(path) {
                found.arrived = true;
                elapsed += ANSWER_TIME + path.delay().into();
                break;
            }
            let answer = (ttl <= routers).then(|| self.ask(path, &hops[..ttl], now));
            let answer = answer.flatten();
            found.hops.push(answer);
            (silent, elapsed) = match answer {
                Some(_) => (0, elapsed + ANSWER_TIME),
                None => (silent + 1, elapsed + path.probe.timeout),
            };
        }
        while !found.arrived && found.hops.pop_if(|hop| hop.is_none()).is_some() {}
        let outcome = Outcome {
            result: Ok(Measurement::Path(found)),
            source_port: path.probe.source_port(),
            traffic: Bytes(packets * TRAFFIC_PER_HOP),
            load: Duration::ZERO,
        };
        (outcome, elapsed)
    }

    fn peer_answers(&mut self, path: &SimPath<'_>) -> bool {
        let effects = path.forward.iter().chain(&path.backward);
        !path.is_blocked() && self.survives(effects.copied())
    }

    /// Sends a packet that expires at the end of `hops`.
    fn ask(&mut self, path: &SimPath<'_>, hops: &[Hop], now: Moment) -> Option<IpAddr> {
        let (site, flow, ingress) = (path.site, path.probe.flow, *hops.last()?);
        let (switch, asker) = (ingress.next_switch(site)?, flow.pair.from);
        if !self.crosses(path, hops, now) || !self.take_token(flow.rail, switch, asker, now) {
            return None;
        }
        let IpAddr::V4(address) = self.source_address(path, switch, ingress)? else {
            return None;
        };
        // ICMP has no ports, so all answers from one address to one host take the same way back.
        let header = route::hash(address.to_bits().into(), asker.0.into());
        let way_back = route::hops_from(site, switch, asker, header);
        // A switch that forwards nothing still sends its own packets.
        let own_faults = path.effects_of(Place::Switch(switch), now);
        let is_own = way_back.len() > 1 && { own_faults }.any(|effect| effect == Effect::Outage);
        self.crosses(path, &way_back[usize::from(is_own)..], now)
            .then_some(address.into())
    }

    fn source_address(&mut self, path: &SimPath<'_>, at: Switch, ingress: Hop) -> Option<IpAddr> {
        let (site, rail) = (path.site, path.probe.flow.rail);
        match site.fabric?.answers {
            Answers::Silent => None,
            Answers::Loopback => Some(site.loopback(at, rail)),
            Answers::Random => self.rng.choice(site.switch_addresses(at, rail)),
            Answers::Stray if self.rng.f64() < STRAY_SHARE => {
                Some(addresses::stray(self.rng.u8(1..)))
            }
            Answers::Ingress | Answers::Stray => match ingress.link {
                SimLink::Port { .. } => site.gateway(at, rail),
                SimLink::Cable(cable) => site.cable_address(cable, at, rail),
            },
        }
    }

    fn take_token(&mut self, rail: usize, switch: Switch, asker: HostId, now: Moment) -> bool {
        let key = (rail, switch.serial(), asker);
        let refilled = self.refilled.entry(key).or_insert(now);
        let after = now.max(*refilled) + ANSWER_INTERVAL;
        let has_token = after <= now + ANSWER_INTERVAL * ANSWER_BURST;
        if has_token {
            *refilled = after;
        }
        has_token
    }

    fn crosses(&mut self, path: &SimPath<'_>, hops: &[Hop], now: Moment) -> bool {
        self.survives(hops.iter().flat_map(|&hop| path.effects_on(hop, now)))
    }

    /// Whether one small packet gets through.
    fn survives(&mut self, mut effects: impl Iterator<Item = Effect>) -> bool {
        effects.all(|effect| match effect {
            Effect::Loses(share) => self.rng.f64() >= share,
            Effect::Outage => false,
            _ => !effect.blocks_all_traffic(),
        })
    }
}
