//! Cuts a stored report down to what is compared with another run.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::old_report::{OldFinding, OldHost, OldReport, OldTopology};
use crate::model::cabling::CablingSource;
use crate::model::run_figures::{HostFigures, PortFigures, ReportedFinding, RunFigures};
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
            is_in_switches: match self.culprit.as_deref() {
                Some(culprit) => matches!(culprit, "group" | "cable" | "switch"),
                None => matches!(self.kind.parse(), Ok(Kind::SlowUplink)),
            },
            is_active: self.active != Some(false),
            is_idle_waste: self.excess_watts.is_some(),
            summary: self.summary.clone(),
        }
    }
}
