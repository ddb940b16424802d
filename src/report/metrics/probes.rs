//! What the probes read, summed up for each port: a series for each pair would swamp Prometheus.

use std::collections::BTreeMap;

use super::exposition::{Exposition, Labels};
use super::families::{
    BURST_RATE, LOSS, PEERS, RAIL, RAIL_BURST_RATE, RAIL_ROUND_TRIP, ROUND_TRIP,
};
use super::{bytes_per_second, host_labels};
use crate::model::{Cell, Cluster, HostId, RailId};
use crate::report::json::state_name;
use crate::units::{BitsPerSec, Nanos, lower_median};

#[derive(Default)]
struct PortReadings {
    round_trips: Vec<Nanos>,
    peers: BTreeMap<&'static str, u32>,
    outward: DirectionReadings,
    inward: DirectionReadings,
}

#[derive(Default)]
struct DirectionReadings {
    losses: Vec<f64>,
    rates: Vec<BitsPerSec>,
}

impl DirectionReadings {
    /// A rate that a core limited says nothing of the port.
    fn take(&mut self, cell: &Cell) {
        let loss = cell.latency.measured().and_then(|latency| latency.loss());
        self.losses.extend(loss.map(|loss| loss.0));
        let burst = cell.bandwidth.measured().filter(|burst| !burst.cpu_bound);
        self.rates.extend(burst.map(|burst| burst.rate()));
    }

    fn expose(self, out: &mut Exposition, labels: &Labels) {
        let count = self.losses.len() as f64;
        out.add(
            LOSS,
            labels,
            self.losses
                .into_iter()
                .reduce(|a, b| a + b)
                .map(|sum| sum / count),
        );
        out.add(
            BURST_RATE,
            labels,
            lower_median(self.rates).map(bytes_per_second),
        );
    }
}

pub fn expose(out: &mut Exposition, cluster: &Cluster, rail: RailId) {
    let (layout, typical) = (&cluster[rail].layout, &cluster[rail].typical);
    let labels = Labels::default()
        .and("network", &layout.network)
        .and("port", &layout.port_name);
    let transport = layout.transport.to_string().to_lowercase();
    out.add(RAIL, &labels.and("transport", &transport), 1.0);
    out.add(
        RAIL_ROUND_TRIP,
        &labels,
        typical.round_trip.map(Nanos::as_secs),
    );
    out.add(
        RAIL_BURST_RATE,
        &labels,
        typical.commonest_rate().map(bytes_per_second),
    );

    for ((host, port), readings) in by_port(cluster, rail) {
        let labels = host_labels(&cluster[host])
            .and("port", port)
            .and("network", &layout.network);
        out.add(
            ROUND_TRIP,
            &labels,
            lower_median(readings.round_trips).map(Nanos::as_secs),
        );
        for (state, count) in readings.peers {
            out.add(PEERS, &labels.and("state", state), f64::from(count));
        }
        readings
            .outward
            .expose(out, &labels.and("direction", "out"));
        readings.inward.expose(out, &labels.and("direction", "in"));
    }
}

/// The figures of a host that is down are old, and left out.
fn by_port(cluster: &Cluster, rail: RailId) -> BTreeMap<(HostId, &str), PortReadings> {
    let mut ports = BTreeMap::<_, PortReadings>::new();
    for (pair, cell) in cluster[rail].matrix.iter() {
        let are_up = pair.hosts().iter().all(|&host| cluster[host].is_up());
        let Some((near, far)) = cluster[rail].layout.ends(pair).filter(|_| are_up) else {
            continue;
        };
        let sender = ports.entry((pair.from, &*near.port)).or_default();
        sender
            .round_trips
            .extend(cell.latency.measured().map(|latency| latency.p50()));
        if let Some(state) = state_name(cluster.pair_state(rail, pair)) {
            *sender.peers.entry(state).or_default() += 1;
        }
        sender.outward.take(cell);
        ports
            .entry((pair.to, &*far.port))
            .or_default()
            .inward
            .take(cell);
    }
    ports
}
