//! Merges the sources. Where several tell of a cable, the most exact one counts.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::graph::Graph;
use super::hosts::HostFinder;
use super::{Sources, tiers};
use crate::hostlist::short_name;
use crate::model::cabling::{
    Cabling, CablingSource, HostCable, Switch, SwitchCable, SwitchIndex, SwitchPort,
};
use crate::model::{Cluster, HostId};
use crate::topology::read::lldp::Neighbour;
use crate::wire::facts::Guid;

struct Merge<'a> {
    cluster: &'a Cluster,
    hosts: HostFinder<'a>,
    all: Cabling,
    by_name: HashMap<String, SwitchIndex>,
    guids: HashSet<Guid>,
}

impl Sources {
    /// `traced` has a cabling for each routed rail.
    pub fn merge(&self, cluster: &Cluster, traced: &[Cabling]) -> Cabling {
        if self.parsed().next().is_none() && self.lldp.is_empty() && traced.is_empty() {
            return Cabling::default();
        }
        let mut merge = Merge {
            cluster,
            hosts: HostFinder::new(cluster),
            all: Cabling::default(),
            by_name: HashMap::new(),
            guids: HashSet::new(),
        };
        let cablings = self.parsed().map(|parsed| &parsed.cabling);
        let (of_slurm, subnets): (Vec<_>, Vec<_>) =
            cablings.partition(|it| it.has(CablingSource::Slurm));
        for subnet in subnets {
            merge.add_subnet(subnet);
        }
        let ends = self
            .files
            .plan
            .iter()
            .flat_map(|cable| [&cable.a, &cable.b]);
        let planned = ends.map(|end| short_name(&end.node)).collect();
        for ((host, port), heard) in &self.lldp {
            merge.add_lldp(*host, port, heard, &planned);
        }
        for cabling in traced.iter().chain(of_slurm) {
            merge.fill_gaps(cabling);
        }
        finish(merge.all)
    }
}

impl Merge<'_> {
    fn switch_named(&mut self, name: &str) -> SwitchIndex {
        let entry = self.by_name.entry(name.to_owned());
        *entry.or_insert_with(|| self.all.add_switch(Switch::named(name)))
    }

    /// A subnet is told whole, so a second account of it adds nothing.
    fn add_subnet(&mut self, subnet: &Cabling) {
        let guids = subnet.switches.iter().filter_map(|switch| switch.guid);
        if guids.clone().any(|guid| self.guids.contains(&guid)) {
            return;
        }
        self.guids.extend(guids);
        let indices = Vec::from_iter(subnet.switches.iter().map(|switch| {
            let is_taken = self.by_name.contains_key(&switch.name);
            let guid_as_name = switch
                .guid
                .filter(|_| is_taken)
                .map(|guid| guid.to_string());
            let index = self.switch_named(guid_as_name.as_ref().unwrap_or(&switch.name));
            self.all.switches[index.index()].guid = switch.guid;
            index
        }));
        for mut cable in subnet.cables.iter().cloned() {
            (cable.ends.iter_mut()).for_each(|end| end.switch = indices[end.switch.index()]);
            self.all.cables.push(cable);
        }
        for mut cable in subnet.host_cables.iter().cloned() {
            cable.to.switch = indices[cable.to.switch.index()];
            self.hosts.identify(&mut cable);
            self.all.host_cables.push(cable);
        }
    }

    /// Takes a port that hears one switch, if it is on a rail or the switch is in the plan.
    fn add_lldp(
        &mut self,
        host: HostId,
        port: &str,
        heard: &[Neighbour],
        planned: &HashSet<String>,
    ) {
        let switches = heard
            .iter()
            .filter(|it| !it.is_station && self.hosts.named(&it.name).is_none());
        let Ok(switch) = switches.unique_by(|it| (&it.name, &it.port)).exactly_one() else {
            return;
        };
        let is_on_rail = self.cluster.rail_carried_by(host, port).is_some();
        if self.cluster[host].is_alias()
            || !(is_on_rail || planned.contains(&short_name(&switch.name)))
        {
            return;
        }
        let to = SwitchPort::new(self.switch_named(&switch.name), switch.port.clone());
        let cable = HostCable::of_run(self.cluster, host, port, to, CablingSource::Lldp);
        self.all.host_cables.push(cable);
    }

    /// Takes the host ports that have no cable yet, and the uplinks of switches that have none.
    fn fill_gaps(&mut self, source: &Cabling) {
        let is_alone = self.all.is_empty();
        let linked: HashSet<_> = self
            .all
            .cables
            .iter()
            .flat_map(|it| [it.lower(), it.upper()])
            .collect();
        let names = self.add_host_cables(source);
        let uplinks = source
            .cables
            .iter()
            .into_group_map_by(|cable| cable.lower());
        // A source that stands alone is taken whole, with its switches that lead to no host.
        let is_taken = |it: &SwitchIndex| is_alone || self.by_name.contains_key(&names[it.index()]);
        let mut frontier = Vec::from_iter(source.switch_indices().filter(is_taken));
        let mut reached: HashSet<_> = frontier.iter().copied().collect();
        let is_of_slurm = source.has(CablingSource::Slurm);
        while let Some(switch) = frontier.pop() {
            if linked.contains(&self.switch_named(&names[switch.index()])) && is_of_slurm {
                continue;
            }
            for &cable in uplinks.get(&switch).into_iter().flatten() {
                frontier.extend(reached.insert(cable.upper()).then_some(cable.upper()));
                let ends = cable.ends.clone().map(|end| SwitchPort {
                    switch: self.switch_named(&names[end.switch.index()]),
                    ..end
                });
                self.all.cables.push(SwitchCable { ends, ..*cable });
            }
        }
    }

    /// Returns the name of each of the source's switches. A leaf whose hosts are all on one known switch
    /// is that switch.
    fn add_host_cables(&mut self, source: &Cabling) -> Vec<String> {
        let cluster = self.cluster;
        let known = self
            .all
            .host_cables
            .iter()
            .into_group_map_by(|cable| &cable.host);
        let (mut new, mut leaves) = (Vec::new(), Vec::new());
        for mut cable in source.host_cables.iter().cloned() {
            if cable.host_id.is_none() {
                self.hosts.identify(&mut cable);
            }
            let rail = cluster.rail_of_cable(&cable);
            let same_host = known.get(&cable.host).into_iter().flatten();
            let same_port =
                same_host.filter(|it| rail.is_none() || cluster.rail_of_cable(it) == rail);
            let before = leaves.len();
            leaves.extend(same_port.map(|known| (cable.to.switch, known.to.switch)));
            new.extend((leaves.len() == before).then_some(cable));
        }
        let leaves = leaves.into_iter().into_group_map();
        let name = |switch: SwitchIndex| {
            let same = leaves
                .get(&switch)
                .and_then(|known| known.iter().all_equal_value().ok());
            same.map_or(&source[switch], |&same| &self.all[same])
                .name
                .clone()
        };
        let names = Vec::from_iter(source.switch_indices().map(name));
        for mut cable in new {
            cable.to.switch = self.switch_named(&names[cable.to.switch.index()]);
            self.all.host_cables.push(cable);
        }
        names
    }
}

/// Numbers the tiers and the pods, and puts all in order.
fn finish(mut all: Cabling) -> Cabling {
    let tiers = tiers::number(&Graph::new(&all));
    for (switch, tier) in all.switches.iter_mut().zip(tiers) {
        switch.tier = tier;
    }
    let pods = Graph::new(&all).groups(..=2);
    for (switch, pod) in all.switches.iter_mut().zip(pods) {
        switch.pod = Some(pod);
    }
    let Cabling {
        switches,
        cables,
        host_cables,
    } = &mut all;
    let rank = |end: &SwitchPort| {
        let switch = &switches[end.switch.index()];
        let port = end.port.as_ref().map(|port| (port.len(), port.clone()));
        (
            switch.tier.unwrap_or(u8::MAX),
            &switch.name,
            port,
            end.address,
        )
    };
    for cable in cables
        .iter_mut()
        .filter(|it| rank(&it.ends[0]) > rank(&it.ends[1]))
    {
        cable.ends.reverse();
    }
    cables.sort_by_cached_key(|cable| cable.ends.each_ref().map(rank));
    host_cables.sort_by(|a, b| (a.host_id, &a.host, &a.port).cmp(&(b.host_id, &b.host, &b.port)));
    // Several rails may be traced over the same cables.
    cables.dedup_by(|a, b| a == b && a.source == CablingSource::Traces);
    all
}
