//! Finds which of the run's hosts and ports a source means.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Sources;
use crate::hostlist::short_name;
use crate::model::cabling::HostCable;
use crate::model::{Cluster, HostId};
use crate::wire::facts::{Guid, PortFacts};

pub struct HostFinder<'a> {
    cluster: &'a Cluster,
    by_guid: HashMap<Guid, (HostId, &'a str)>,
    /// `None` for a name that several hosts have.
    by_name: HashMap<String, Option<HostId>>,
}

impl<'a> HostFinder<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (mut by_guid, mut by_name) = (HashMap::new(), HashMap::new());
        for id in cluster.host_ids().filter(|&id| !cluster[id].is_alias()) {
            let host = &cluster[id];
            // The partitions of a port share its GUID.
            for port in host.port_facts().filter(|port| port.parent.is_none()) {
                let guid = port.rdma.as_ref().and_then(|rdma| rdma.guid);
                by_guid.extend(guid.map(|guid| (guid, (id, port.name.as_str()))));
            }
            let own = host.facts.iter().map(|facts| &facts.hostname);
            let names = own.chain([&host.spec.name]);
            for name in names
                .flat_map(|name| [name.clone(), short_name(name)])
                .unique()
            {
                let owner = by_name.entry(name);
                owner.and_modify(|owner| *owner = None).or_insert(Some(id));
            }
        }
        Self {
            cluster,
            by_guid,
            by_name,
        }
    }

    pub fn named(&self, name: &str) -> Option<HostId> {
        *self
            .by_name
            .get(name)
            .or_else(|| self.by_name.get(&short_name(name)))?
    }

    /// By the GUID, since a NIC's description may be anything, and else by name.
    fn find(&self, cable: &HostCable) -> Option<(HostId, Option<&'a str>)> {
        let by_guid = cable.guid.and_then(|guid| self.by_guid.get(&guid));
        let by_guid = by_guid.map(|&(host, port)| (host, Some(port)));
        let by_name = || {
            let host = self.named(cable.host.as_ref()?)?;
            let is_meant = |port: &&PortFacts| {
                cable
                    .port
                    .as_ref()
                    .is_some_and(|name| is_called(port, name))
            };
            let port = self.cluster[host].port_facts().find(is_meant);
            Some((host, port.map(|port| port.name.as_str())))
        };
        by_guid.or_else(by_name)
    }

    pub fn identify(&self, cable: &mut HostCable) {
        if let Some((host, port)) = self.find(cable) {
            cable.host = Some(self.cluster.name(host).to_owned());
            (cable.host_id, cable.interface) = (Some(host), port.map(str::to_owned));
        }
    }
}

impl Sources {
    /// The run's hosts that no file and no scan has, if there is any of those.
    pub fn unknown_hosts(&self, cluster: &Cluster) -> Vec<HostId> {
        if self.parsed().next().is_none() {
            return Vec::new();
        }
        let finder = HostFinder::new(cluster);
        let cables = self.parsed().flat_map(|parsed| &parsed.cabling.host_cables);
        let known: HashSet<_> = cables
            .filter_map(|cable| Some(finder.find(cable)?.0))
            .collect();
        let is_unknown = |host: &HostId| !known.contains(host) && !cluster[*host].is_alias();
        cluster.host_ids().filter(is_unknown).collect()
    }
}

/// By its interface, or by its RDMA device: `mlx5_0`, or `mlx4_0:2` for a later port.
pub fn is_called(port: &PortFacts, name: &str) -> bool {
    let (device, number) = name.split_once(':').unwrap_or((name, "1"));
    let rdma = port.rdma.as_ref().filter(|_| port.parent.is_none());
    port.name == name || rdma.is_some_and(|it| it.device == device && number.parse() == Ok(it.port))
}
