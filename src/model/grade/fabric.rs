//! The health of switches, and of the cables between them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use itertools::Itertools;
use strum::{Display, VariantArray};

use crate::model::cabling::{Cabling, CablingSource, SwitchIndex};
use crate::model::{CableEnd, Cluster, Culprit, Finding, Pair, RailId};

/// The worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, VariantArray)]
pub enum Health {
    /// No probe has run yet, or the link only tells what hangs below a switch.
    #[strum(to_string = "not tested")]
    Untested,
    #[strum(to_string = "no finding")]
    NoFinding,
    /// One of several that no probe tells apart.
    #[strum(to_string = "suspect")]
    Suspect,
    #[strum(to_string = "at fault")]
    Faulty,
}

/// The cables between two switches. The one that is nearer to the hosts comes first.
pub type SwitchLink = [SwitchIndex; 2];

/// The switches of one rail.
#[derive(Clone, Debug)]
pub struct GradedFabric {
    pub switches: BTreeMap<SwitchIndex, Health>,
    /// A cable that a finding misses is here too.
    pub links: BTreeMap<SwitchLink, Health>,
}

impl GradedFabric {
    pub fn new(cluster: &Cluster, rail: RailId) -> Self {
        let cabling = cluster.cabling();
        let known = cluster.rails().get(rail.index());
        let health = match known.and_then(|rail| rail.typical.round_trip) {
            Some(_) => Health::NoFinding,
            None => Health::Untested,
        };
        let links = cabling.cables.iter().map(|cable| {
            let health = match cable.source {
                CablingSource::Slurm => Health::Untested,
                _ => health,
            };
            ([cable.lower(), cable.upper()], health)
        });
        let mut fabric = Self {
            switches: cabling.switch_indices().map(|it| (it, health)).collect(),
            links: links.collect(),
        };
        let findings = cluster.verdict.active().map(|seen| &seen.finding);
        let mut findings = findings
            .filter(|finding| finding.rail.is_none_or(|own| own == rail))
            .filter(|finding| !matches!(finding.culprit, Culprit::Host | Culprit::Pair(_)))
            .peekable();
        if findings.peek().is_some() {
            let directory = Directory::new(cabling);
            findings.for_each(|finding| fabric.mark(cluster, rail, &directory, finding));
        }
        if cluster.rails().len() > 1 {
            let leaves = cluster.host_ids().filter_map(|host| known?.leaf(host));
            fabric.keep_above(leaves.map(|leaf| leaf.switch).collect());
        }
        fabric
    }

    fn mark(&mut self, cluster: &Cluster, rail: RailId, directory: &Directory, finding: &Finding) {
        let named = finding.switches.iter();
        for &switch in named.filter_map(|name| directory.by_name.get(name.as_str())) {
            self.switches.insert(switch, Health::Faulty);
        }
        let cables = finding.cables.iter();
        let links = cables.filter_map(|it| Some([directory.find(&it.a)?, directory.find(&it.b)?]));
        let links = links.collect_vec();
        let health = match (&finding.culprit, links.iter().all_equal()) {
            (Culprit::Cable, true) => Health::Faulty,
            _ => Health::Suspect,
        };
        for [a, b] in links {
            let is_upside_down = self.links.contains_key(&[b, a])
                || cluster.cabling[a].tier > cluster.cabling[b].tier;
            let link = if is_upside_down { [b, a] } else { [a, b] };
            let known = self.links.entry(link).or_insert(health);
            *known = health.max(*known);
        }
        if matches!(finding.culprit, Culprit::Group { .. }) && finding.cables.is_empty() {
            let leaf = |&host| Some(cluster.leaf(rail, host)?.switch);
            let leaves: HashSet<_> = finding.hosts.iter().filter_map(leaf).collect();
            let uplinks = (self.links.iter_mut()).filter(|([lower, _], _)| leaves.contains(lower));
            uplinks.for_each(|(_, health)| *health = Health::Suspect.max(*health));
        }
    }

    /// Drops the other rails' switches, unless a finding concerns them.
    fn keep_above(&mut self, mut level: HashSet<SwitchIndex>) {
        let faulty = self.links.iter().filter(|(_, it)| **it >= Health::Suspect);
        level.extend(faulty.flat_map(|(link, _)| link));
        let mut kept = HashSet::new();
        while !level.is_empty() {
            kept.extend(&level);
            level = &self.above(&level) - &kept;
        }
        (self.switches).retain(|it, health| kept.contains(it) || *health >= Health::Suspect);
        (self.links).retain(|link, _| link.iter().all(|end| kept.contains(end)));
    }

    pub fn uplinks(&self, switch: SwitchIndex) -> impl Iterator<Item = (SwitchLink, Health)> {
        let all = [switch, SwitchIndex(0)]..=[switch, SwitchIndex(u32::MAX)];
        self.links.range(all).map(|(&link, &health)| (link, health))
    }

    fn above(&self, switches: &HashSet<SwitchIndex>) -> HashSet<SwitchIndex> {
        let uplinks = switches.iter().flat_map(|&switch| self.uplinks(switch));
        uplinks.map(|([_, upper], _)| upper).collect()
    }

    /// The links of the pair's shortest paths, any of which a flow may take.
    pub fn paths(&self, cluster: &Cluster, rail: RailId, pair: Pair) -> HashSet<SwitchLink> {
        let leaf = |host| Some(cluster.leaf(rail, host)?.switch);
        let [Some(from), Some(to)] = pair.hosts().map(leaf) else {
            return HashSet::new();
        };
        // Both ends climb a tier at a time until they meet.
        let mut below = Vec::new();
        let mut level = [from, to].map(|leaf| HashSet::from([leaf]));
        while level[0].is_disjoint(&level[1]) && below.len() < self.switches.len().min(MOST_TIERS) {
            let next = level.each_ref().map(|switches| self.above(switches));
            below.push(std::mem::replace(&mut level, next));
        }
        let (mut upper, mut links) = (&level[0] & &level[1], HashSet::new());
        for switches in below.iter().rev() {
            let uplinks = switches.iter().flatten().flat_map(|&it| self.uplinks(it));
            let used = uplinks.map(|(link, _)| link);
            let used = used.filter(|[_, end]| upper.contains(end)).collect_vec();
            upper = used.iter().map(|&[lower, _]| lower).collect();
            links.extend(used);
        }
        links
    }
}

/// Cables within one tier may form a ring, which a search for paths must not go round for ever.
const MOST_TIERS: usize = 6;

/// Finds the switches that a finding names.
struct Directory<'a> {
    by_name: HashMap<&'a str, SwitchIndex>,
    by_address: HashMap<IpAddr, SwitchIndex>,
}

impl<'a> Directory<'a> {
    fn new(cabling: &'a Cabling) -> Self {
        let names = cabling.switches.iter().map(|switch| switch.name.as_str());
        let ends = cabling.cables.iter().flat_map(|cable| &cable.ends);
        Self {
            by_name: names.zip(cabling.switch_indices()).collect(),
            by_address: HashMap::from_iter(ends.filter_map(|it| Some((it.address?, it.switch)))),
        }
    }

    /// A switch with no name goes by any of its addresses.
    fn find(&self, end: &CableEnd) -> Option<SwitchIndex> {
        let mut addresses = end.address.into_iter().chain(end.node.parse());
        let by_address = || addresses.find_map(|address| self.by_address.get(&address));
        (self.by_name.get(end.node.as_str()).or_else(by_address)).copied()
    }
}
