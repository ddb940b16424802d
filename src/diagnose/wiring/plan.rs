//! The differences between the cabling and `--plan`.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::fault::{WiringFault, cable_named, end_named, finding};
use super::{Fabric, Review, series};
use crate::hostlist::short_name;
use crate::model::cabling::{AnyCable, CablingSource, SwitchIndex};
use crate::model::{Cable, CableEnd, CulpritPort, Finding, HostId, Kind, Sentence, sentence};
use crate::text::counted;
use crate::topology::wiring::{HostFinder, is_called};

pub struct Plan<'a> {
    cables: &'a [Cable],
    /// By their short names.
    nodes: HashSet<String>,
}

/// A cable that a source tells of.
struct Seen<'a> {
    cable: AnyCable<'a>,
    described: Cable,
    nodes: [String; 2],
    /// A cable of the plan accounts for it.
    is_taken: bool,
}

struct Comparison<'a> {
    fabric: &'a Fabric<'a>,
    plan: &'a Plan<'a>,
    hosts: HostFinder<'a>,
    switches: HashMap<String, SwitchIndex>,
    seen: Vec<Seen<'a>>,
    /// Each node's cables, as a place in `seen` and the end that is the node's.
    by_node: HashMap<String, Vec<(usize, usize)>>,
}

impl<'a> Plan<'a> {
    pub fn new(cables: &'a [Cable]) -> Self {
        let ends = cables.iter().flat_map(Cable::ends);
        let nodes = ends.map(|end| short_name(&end.node)).collect();
        Self { cables, nodes }
    }

    pub fn has(&self, node: &str) -> bool {
        !self.nodes.is_empty() && self.nodes.contains(&short_name(node))
    }

    /// False if no source can tell of any cable of the plan.
    pub fn compare(&self, fabric: &Fabric<'_>, review: &mut Review) -> bool {
        if self.cables.is_empty() {
            return true;
        }
        let mut comparison = Comparison::new(fabric, self);
        // A cable with no ports fits any, and so must not take the match of one that has them.
        let ports = |cable: &&Cable| cable.ends().iter().filter(|end| end.port.is_none()).count();
        let planned = self.cables.iter().sorted_by_key(ports);
        let unmatched = Vec::from_iter(planned.filter(|cable| !comparison.take_match(cable)));
        let (mut missing, mut unchecked) = (Vec::new(), Vec::new());
        for planned in unmatched {
            if let Some(fault) = comparison.take_moved(planned) {
                review.faults.push(fault);
            } else if planned
                .ends()
                .iter()
                .any(|end| comparison.would_be_seen(end, planned))
            {
                missing.push(planned);
            } else {
                unchecked.push(planned);
            }
        }
        review.faults.extend(comparison.missing(missing));
        comparison.review_unplanned(review);
        if let Some(first) = unchecked.first() {
            let share = format!(
                "{} of the plan's {}",
                unchecked.len(),
                counted(self.cables.len(), "cable")
            );
            let text = sentence![
                share,
                ", which no source shows, such as ",
                cable_named(first)
            ];
            review.not_tested.push(text);
        }
        unchecked.len() < self.cables.len()
    }
}

impl<'a> Comparison<'a> {
    fn new(fabric: &'a Fabric<'a>, plan: &'a Plan<'a>) -> Self {
        let cabling = fabric.graph.cabling;
        let seen = Vec::from_iter(AnyCable::all(cabling).map(|cable| {
            let described = cable.describe(cabling);
            Seen {
                cable,
                nodes: described.ends().map(|end| short_name(&end.node)),
                described,
                is_taken: false,
            }
        }));
        let ends = (seen.iter().enumerate())
            .flat_map(|(place, seen)| [0, 1].map(|end| (seen.nodes[end].clone(), (place, end))));
        let switches = cabling.switch_indices();
        Self {
            fabric,
            plan,
            hosts: HostFinder::new(fabric.cluster),
            switches: switches
                .map(|it| (short_name(fabric.name(it)), it))
                .collect(),
            by_node: ends.into_group_map(),
            seen,
        }
    }

    /// A host may be in the plan by another of its names.
    fn node(&self, end: &CableEnd) -> String {
        let host = self.hosts.named(&end.node);
        short_name(host.map_or(&end.node, |host| self.fabric.cluster.name(host)))
    }

    /// `None` if the plan or the source has no port there.
    fn is_same_port(&self, planned: &CableEnd, seen: &Seen<'_>, end: usize) -> Option<bool> {
        let (name, own) = planned
            .port
            .as_ref()
            .zip(seen.described.ends()[end].port.as_ref())?;
        let facts = || match seen.cable {
            AnyCable::Host(cable) if end == 0 => {
                self.fabric.cluster[cable.host_id?].port(cable.interface.as_ref()?)
            }
            _ => None,
        };
        Some(
            name.eq_ignore_ascii_case(own)
                || facts().is_some_and(|port| is_called(&port.facts, name)),
        )
    }

    /// The node's cables that the plan has not yet accounted for.
    fn free_at(&self, end: &CableEnd) -> impl Iterator<Item = (usize, usize)> {
        let cables = self
            .by_node
            .get(&self.node(end))
            .into_iter()
            .flatten()
            .copied();
        cables.filter(|&(place, _)| !self.seen[place].is_taken)
    }

    fn take_match(&mut self, planned: &Cable) -> bool {
        let far_node = self.node(&planned.b);
        let found = self.free_at(&planned.a).find(|&(place, near)| {
            let (seen, far) = (&self.seen[place], 1 - near);
            seen.nodes[far] == far_node
                && self.is_same_port(&planned.a, seen, near) != Some(false)
                && self.is_same_port(&planned.b, seen, far) != Some(false)
        });
        found
            .inspect(|&(place, _)| self.seen[place].is_taken = true)
            .is_some()
    }

    /// The fault, if one end of the planned cable has another cable. A host's end is looked at first.
    fn take_moved(&mut self, planned: &Cable) -> Option<WiringFault> {
        let is_switch = |end: &CableEnd| self.switches.contains_key(&self.node(end));
        let both_ways = [(&planned.a, &planned.b), (&planned.b, &planned.a)];
        let (place, near, proper) = both_ways
            .into_iter()
            .sorted_by_key(|(own, _)| is_switch(own))
            .find_map(|(own, far)| {
                let (place, near) = self.free_at(own).find(|&(place, near)| {
                    let seen = &self.seen[place];
                    // An address or a name of Slurm's may stand for the switch that the plan means.
                    let is_certain =
                        seen.cable.source().is_exact() || self.plan.has(&seen.nodes[1 - near]);
                    is_certain
                        && self
                            .is_same_port(own, seen, near)
                            .unwrap_or(!is_switch(own))
                })?;
                Some((place, near, far))
            })?;
        self.seen[place].is_taken = true;
        let seen = &self.seen[place];
        let [own, far] = [near, 1 - near].map(|end| end_named(seen.described.ends()[end]));
        let summary = sentence![
            own,
            " is cabled to ",
            far,
            "; the plan says ",
            end_named(proper)
        ];
        let advice = "move the cable, or correct the plan";
        Some(self.fault_of(seen, finding(Kind::Miscabled, summary, advice)))
    }

    fn fault_of(&self, seen: &Seen<'_>, finding: Finding) -> WiringFault {
        match seen.cable {
            AnyCable::Host(cable) => self.fabric.host_cable_fault(&[cable], finding),
            AnyCable::Switch(cable) => self.fabric.switch_cable_fault(&[cable], finding),
        }
    }

    /// Whether a cable at this end would have shown. Traces are a sample, and LLDP may be off.
    fn would_be_seen(&self, end: &CableEnd, planned: &Cable) -> bool {
        let switch = self.switches.get(&self.node(end));
        let is_scanned = switch.is_some_and(|&it| self.fabric.graph.cabling[it].guid.is_some());
        let has_no_link = || {
            let host = &self.fabric.cluster[self.hosts.named(&end.node)?];
            let name = end.port.as_ref()?;
            let mut ports = host.facts.as_ref().map(|_| host.port_facts())?;
            Some(!ports.any(|port| port.link.up && is_called(port, name)))
        };
        // A NIC that names no host may be the planned one.
        let is_unnamed_nic = |(place, near): (usize, usize)| {
            let seen = &self.seen[place];
            matches!(seen.cable, AnyCable::Host(cable) if cable.host.is_none())
                && self.is_same_port(end, seen, near).unwrap_or(true)
        };
        let has_host = planned.ends().iter().any(|end| self.is_host(end));
        (is_scanned && !(has_host && self.free_at(end).any(is_unnamed_nic)))
            || has_no_link() == Some(true)
    }

    /// A node that no source shows is taken for what the others of its series are.
    fn is_host(&self, end: &CableEnd) -> bool {
        let node = self.node(end);
        let is_alike = |other: &String| series(other) == series(&node);
        !self.switches.contains_key(&node)
            && (self.by_node.contains_key(&node)
                || self.hosts.named(&end.node).is_some()
                || !self.switches.keys().any(is_alike))
    }

    /// One fault for each node that is absent, and for each other cable.
    fn missing(&self, cables: Vec<&Cable>) -> Vec<WiringFault> {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for cable in cables {
            let absent = cable
                .ends()
                .into_iter()
                .find(|end| !self.by_node.contains_key(&self.node(end)));
            let cause = absent.map(|end| &end.node).ok_or(cable);
            by_cause.entry(cause).or_default().push(cable.clone());
        }
        let fault = |(cause, cables): (Result<&String, &Cable>, Vec<Cable>)| {
            let summary = match (cause, &cables[..]) {
                (Ok(node), [_, _, ..]) => {
                    let what = format!(" has none of its {} cables of the plan", cables.len());
                    Sentence::switch(node) + what
                }
                _ => cable_named(&cables[0]) + " is in the plan, and has no link",
            };
            let advice = "check that both ends are on, and reseat or replace the cable";
            self.missing_fault(cables, finding(Kind::LinkMissing, summary, advice))
        };
        by_cause.into_iter().map(fault).collect()
    }

    fn missing_fault(&self, cables: Vec<Cable>, finding: Finding) -> WiringFault {
        let ends = cables
            .iter()
            .flat_map(|it| [(&it.a, &it.b), (&it.b, &it.a)]);
        let of_hosts: Vec<(HostId, _)> = ends
            .filter_map(|ends| Some((self.hosts.named(&ends.0.node)?, ends)))
            .collect();
        if of_hosts.is_empty() {
            let tier = |&switch: &SwitchIndex| self.fabric.graph.cabling[switch].tier;
            let uplinks = cables
                .iter()
                .filter(|it| !it.ends().iter().any(|end| self.is_host(end)));
            let lower = uplinks.filter_map(|cable| {
                let present = cable
                    .ends()
                    .into_iter()
                    .filter_map(|end| self.switches.get(&self.node(end)));
                present.copied().min_by_key(tier)
            });
            return self.fabric.uplink_fault(lower.collect(), cables, finding);
        }
        let ports = of_hosts.iter().filter_map(|&(host, (own, far))| {
            Some(CulpritPort {
                plugged_into: Some(far.clone()),
                ..CulpritPort::named(host, own.port.as_ref()?)
            })
        });
        let finding = Finding {
            hosts: of_hosts
                .iter()
                .map(|(host, _)| *host)
                .sorted()
                .dedup()
                .collect(),
            ports: ports.collect(),
            cables: cables.clone(),
            ..finding
        };
        WiringFault {
            finding,
            uplinks_of: Vec::new(),
        }
    }

    /// A plan may cover a part of the fabric, so a cable that leaves that part is only noted.
    fn review_unplanned(&self, review: &mut Review) {
        let pair = |[a, b]: [String; 2]| if a < b { [a, b] } else { [b, a] };
        let planned = self
            .plan
            .cables
            .iter()
            .map(|it| pair(it.ends().map(|end| self.node(end))));
        let planned: HashSet<_> = planned.collect();
        let mut beyond = Vec::new();
        for seen in self.seen.iter().filter(|seen| !seen.is_taken) {
            let is_extra = match seen.cable.source() {
                CablingSource::Ibnetdiscover | CablingSource::Lldp => true,
                CablingSource::Traces => !planned.contains(&pair(seen.nodes.clone())),
                CablingSource::Slurm => false,
            };
            match seen
                .nodes
                .iter()
                .filter(|node| is_extra && self.plan.has(node))
                .count()
            {
                2 => {
                    let summary = cable_named(&seen.described) + " is not in the plan";
                    let advice = "remove the cable, or add it to the plan";
                    review
                        .faults
                        .push(self.fault_of(seen, finding(Kind::Miscabled, summary, advice)));
                }
                1 if seen.cable.source().is_exact() => beyond.push(&seen.described),
                _ => {}
            }
        }
        if let Some(first) = beyond.first() {
            let cables = counted(beyond.len(), "cable");
            let text = sentence![
                format!("the plan lacks the far end of {cables}, such as "),
                cable_named(first)
            ];
            review.notes.push(text);
        }
    }
}
