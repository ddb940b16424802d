//! Faults that show in the cabling itself, with no traffic.

mod degraded;
mod fault;
mod host_cables;
mod other_findings;
mod plan;
mod switch_errors;
mod uplinks;

use std::collections::HashSet;

use itertools::Itertools;

use self::fault::WiringFault;
pub use self::other_findings::add_locations;
use self::plan::Plan;
use crate::model::cabling::{HostCable, SwitchIndex};
use crate::model::{Cluster, Finding, Note, Sentence, Topic, sentence};
use crate::text::counted;
use crate::topology::wiring::{Graph, Sources};

#[derive(Debug, Default)]
pub struct WiringDiagnosis {
    findings: Vec<Finding>,
    pub notes: Vec<Note>,
    pub not_tested: Vec<Note>,
    pub is_plan_unchecked: bool,
}

/// What every check of the wiring goes by.
struct Fabric<'a> {
    cluster: &'a Cluster,
    graph: Graph<'a>,
}

/// What the checks have found so far.
#[derive(Default)]
struct Review {
    faults: Vec<WiringFault>,
    notes: Vec<Sentence>,
    not_tested: Vec<Sentence>,
}

pub fn review(cluster: &Cluster, sources: &Sources) -> WiringDiagnosis {
    let graph = Graph::new(cluster.cabling());
    let fabric = Fabric { cluster, graph };
    let plan = Plan::new(&sources.files.plan);
    let mut review = Review::default();
    review.notes.extend(sources.notes().map(Sentence::private));
    let unknown = sources.unknown_hosts(cluster);
    if !unknown.is_empty() {
        let hosts = cluster.hosts_named(&unknown);
        review.notes.push(sentence!["the topology lacks ", hosts]);
    }

    let is_plan_unchecked = !plan.compare(&fabric, &mut review);
    uplinks::review(&fabric, &plan, &mut review);
    host_cables::review(&fabric, &plan, &mut review);
    degraded::review(&fabric, &mut review);
    switch_errors::review(&fabric, &sources.errors, &mut review);

    let (faults, elsewhere): (Vec<_>, Vec<_>) =
        (review.faults.into_iter()).partition(|fault| fabric.concerns_run(fault));
    if let Some(first) = elsewhere.first() {
        let faults = counted(elsewhere.len(), "wiring fault");
        review.notes.push(sentence![
            format!("`fabtop topology` shows {faults} off these hosts' paths, such as: "),
            first.finding.summary.clone()
        ]);
    }
    let as_notes = |texts: Vec<Sentence>| {
        let notes = texts.into_iter();
        notes.map(|text| Note::new(Topic::Wiring, text)).collect()
    };
    WiringDiagnosis {
        findings: faults.into_iter().map(|fault| fault.finding).collect(),
        notes: as_notes(review.notes),
        not_tested: as_notes(review.not_tested),
        is_plan_unchecked,
    }
}

impl Fabric<'_> {
    fn name(&self, switch: SwitchIndex) -> &str {
        &self.graph.cabling[switch].name
    }

    fn concerns_run(&self, fault: &WiringFault) -> bool {
        let is_on_a_path = |&switch: &SwitchIndex| {
            let below = self.graph.host_cables_below(switch);
            let probed = below.filter(|cable| self.may_be_probed(cable));
            let hosts: HashSet<_> = probed.filter_map(|cable| cable.host_id).collect();
            (1..self.cluster.machines()).contains(&hosts.len())
        };
        self.cluster.settings().only_wiring
            || !fault.finding.blamed_hosts().is_empty()
            || fault.uplinks_of.iter().unique().any(is_on_a_path)
    }

    fn may_be_probed(&self, cable: &HostCable) -> bool {
        cable.host_id.is_some()
            && (cable.interface.is_none() || self.cluster.rail_of_cable(cable).is_some())
    }
}

/// What the names of one series of hosts or switches share: `r1-gpu07` is `r-gpu`.
fn series(name: &str) -> String {
    name.replace(|c: char| c.is_ascii_digit(), "")
}
