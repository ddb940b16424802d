//! Cuts a stored report down to what is compared with another run.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::old_report::{OldFinding, OldHost, OldLoad, OldReport, OldTopology};
use crate::model::cabling::CablingSource;
use crate::model::run_figures::{
    GroupFigures, HostFigures, PortFigures, ReportedFinding, RunFigures,
};
use crate::model::{Cable, CableEnd, Kind, Transport};
use crate::units::{BitsPerSec, Nanos, lower_median, median};

#[derive(Default)]
struct PortReadings<'a> {
    network: &'a str,
    rates: [Vec<BitsPerSec>; 2],
    round_trips: Vec<Nanos>,
}

impl OldReport<'_> {
    /// Only pairs of the `shared` hosts count, since a median over other peers is another figure.
    pub fn figures(&self, shared: &HashSet<&str>) -> RunFigures {
        let host = |host: &OldHost| HostFigures {
            is_up: host.state.as_deref() == Some("up"),
            ports: BTreeMap::new(),
            idle: host.idle(),
            settings: host.settings.clone(),
        };
        let mut run = RunFigures {
            hosts: self
                .hosts
                .iter()
                .map(|it| (it.name.clone(), host(it)))
                .collect(),
            findings: self.findings.iter().map(OldFinding::reported).collect(),
            cables: BTreeMap::new(),
            groups: self.load.iter().flat_map(OldLoad::group_figures).collect(),
            bisection: self.load.as_ref().and_then(OldLoad::bisection),
            wiring_sources: self
                .topology
                .iter()
                .flat_map(OldTopology::sources)
                .collect(),
        };
        for ((host, port, transport), readings) in self.readings(shared) {
            let figures = PortFigures {
                network: readings.network.to_owned(),
                transport,
                rates: readings.rates.map(median),
                loaded_rates: [None; 2],
                round_trip: lower_median(readings.round_trips),
            };
            run.hosts
                .entry(host.to_owned())
                .or_default()
                .ports
                .insert(port.to_owned(), figures);
        }
        for host in self.load.iter().flat_map(|load| &load.hosts) {
            for rail in host.rails.iter().filter(|rail| !rail.cpu_bound) {
                let known = run.hosts.get_mut(&host.name);
                if let Some(port) = known.and_then(|it| it.ports.get_mut(&rail.port)) {
                    port.loaded_rates = rail.rates();
                }
            }
        }
        // Traces show only a sample of the cables, and may name a switch differently each time.
        let cables = self.topology.iter().flat_map(|topology| &topology.cables);
        for cable in cables
            .filter(|cable| cable.source != CablingSource::Traces && cable.ends.b.port.is_some())
        {
            let [lower, upper] = cable.ends.ends().map(node_and_port);
            run.cables.entry(lower).or_default().insert(upper);
        }
        run
    }

    fn readings(
        &self,
        shared: &HashSet<&str>,
    ) -> HashMap<(&str, &str, Transport), PortReadings<'_>> {
        let mut ports = HashMap::<_, PortReadings<'_>>::new();
        let pairs = self.pairs.iter();
        for pair in pairs.filter(|pair| shared.contains(&*pair.from) && shared.contains(&*pair.to))
        {
            let ends = [(&pair.from, &pair.from_port), (&pair.to, &pair.to_port)];
            for (side, (host, port)) in ends.into_iter().enumerate() {
                let port = port.as_deref().unwrap_or(&pair.network);
                let readings = ports.entry((&**host, port, pair.transport)).or_default();
                readings.network = &pair.network;
                readings.rates[side].extend(pair.rate());
                // A job's queues lengthen round trips.
                let round_trip = pair.round_trip().filter(|_| pair.state != "busy");
                readings.round_trips.extend(round_trip);
            }
        }
        ports
    }
}

/// An address is left out, since only some runs' traces show it.
fn node_and_port(end: &CableEnd) -> String {
    let end = CableEnd {
        address: None,
        ..end.clone()
    };
    end.to_string()
}

impl OldLoad {
    fn group_figures(&self) -> impl Iterator<Item = GroupFigures> {
        let groups = self.groups.iter().filter(|it| !it.capacity.cpu_bound);
        groups.map(|group| GroupFigures {
            hosts: group.hosts.iter().cloned().sorted().collect(),
            network: group.capacity.network.clone(),
            port: group.capacity.port.clone(),
            rates: group.capacity.rates(),
        })
    }

    fn bisection(&self) -> Option<BitsPerSec> {
        let rate = self.bisection_bits_per_second.filter(|_| !self.cpu_bound)?;
        Some(BitsPerSec(rate as u64))
    }
}

impl OldTopology {
    fn sources(&self) -> impl Iterator<Item = String> {
        let of_cables = self.cables.iter().map(|cable| cable.source).dedup();
        let of_cables = of_cables.filter(|&source| source != CablingSource::Traces);
        let flags = [(self.plan, "--plan"), (self.scan_fabric, "--scan-fabric")];
        let flags = flags.into_iter().filter(|&(is_given, _)| is_given);
        (of_cables.map(|source| source.to_string())).chain(flags.map(|(_, flag)| flag.to_owned()))
    }
}

impl OldFinding {
    fn reported(&self) -> ReportedFinding {
        let ends = |cable: &Cable| cable.ends().map(node_and_port).join(" ");
        ReportedFinding {
            kind: self.kind.clone(),
            hosts: self.hosts.iter().cloned().collect(),
            network: self.network.clone(),
            culprits: match self.culprit.as_deref() {
                Some("cable") => self.cables.iter().map(ends).collect(),
                Some("switch") => self.switches.iter().cloned().collect(),
                _ => self.hosts.clone(),
            },
            // The first release's reports have only the kind.
            culprit: self.culprit.clone().unwrap_or_else(|| {
                let culprit = match self.kind.parse() {
                    Ok(Kind::SlowUplink) => "group",
                    Ok(Kind::SlowLink) => "pair",
                    Ok(Kind::SlowFabric) => "rail",
                    _ => "host",
                };
                culprit.to_owned()
            }),
            is_active: self.active != Some(false),
            is_idle_waste: self.excess_watts.is_some(),
            summary: match self.active {
                Some(false) => format!("{} (cleared)", self.summary),
                _ => self.summary.clone(),
            },
        }
    }
}
