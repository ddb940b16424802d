//! The diagnosis of one rail's probes: the searches among its pairs, their flows and its hosts' rates.

use std::net::IpAddr;

use itertools::Itertools;

use super::host_rates::HostRates;
use super::load::selection;
use super::locate::flows::{self, Flow, FlowFault, FlowLocator, Paths};
use super::locate::{Conclusion, FaultLocator, Hold, Norms, PortFaults, RailView};
use super::symptoms::SYMPTOMS;
use crate::model::cabling::Cabling;
use crate::model::load::{LoadPurpose, LoadedRail};
use crate::model::{CableCount, Cluster, Finding, HostId, Metric, Note, Pair, RailId};
use crate::plan::{Job, Purpose, Subject};
use crate::units::{Moment, Share};
use crate::wire::probe::{Measurement, Outcome};

#[derive(Debug)]
pub struct RailDiagnosis {
    known: Known,
    pairs: FaultLocator,
    flows: FlowLocator,
    host_rates: HostRates,
    /// The search among pairs has waited for that among flows, and has yet to catch up.
    was_held: bool,
}

/// What both searches go by.
#[derive(Debug, Default)]
struct Known {
    is_monitoring: bool,
    norms: Norms,
    port_faults: PortFaults,
    paths: Paths,
    flow_faults: Vec<FlowFault>,
}

impl Known {
    fn view<'a>(&'a self, cluster: &'a Cluster, id: RailId, now: Moment) -> RailView<'a> {
        RailView {
            cluster,
            id,
            norms: &self.norms,
            symptoms: &SYMPTOMS,
            port_faults: &self.port_faults,
            paths: &self.paths,
            flow_faults: &self.flow_faults,
            is_monitoring: self.is_monitoring,
            now,
        }
    }
}

impl RailDiagnosis {
    pub fn new(is_monitoring: bool) -> Self {
        Self {
            known: Known {
                is_monitoring,
                ..Known::default()
            },
            pairs: FaultLocator::new(SYMPTOMS.len()),
            flows: FlowLocator::new(SYMPTOMS.len()),
            host_rates: HostRates::default(),
            was_held: false,
        }
    }

    pub fn norms(&self) -> &Norms {
        &self.known.norms
    }

    pub fn tolerance(&self) -> Option<Share> {
        self.host_rates.tolerance
    }

    pub fn observe(
        &mut self,
        cluster: &Cluster,
        job: Job,
        ended: Option<(&Outcome, u16)>,
        now: Moment,
        jobs: &mut Vec<Job>,
    ) {
        if (job.subject, job.purpose) == (Subject::Flow, Purpose::Recheck) {
            return self.record_recheck(cluster, job, ended, now, jobs);
        }
        let outcome = ended.map(|(outcome, _)| outcome);
        if let Purpose::Trace(params) = job.purpose
            && let Some(Ok(Measurement::Path(path))) = outcome.map(|outcome| &outcome.result)
            && let Some(flow) = Flow::of(job, outcome)
        {
            self.known.paths.record(flow, params, path, now);
        }
        let view = self.known.view(cluster, job.rail, now);
        self.flows.observe(view, &self.pairs, job, ended);
        if job.subject == Subject::Pair {
            let (asked, known) = (
                Job {
                    source_port: None,
                    ..job
                },
                jobs.len(),
            );
            self.pairs.observe(view, asked, outcome, jobs);
            self.choose_flows(view, &mut jobs[known..]);
            jobs.extend(self.host_rates.observe(&view, job, outcome));
        }
    }

    pub fn full_scan(
        &mut self,
        cluster: &Cluster,
        id: RailId,
        norms: Norms,
        port_findings: &[Finding],
        now: Moment,
    ) {
        let faults = (port_findings.iter())
            .flat_map(|finding| finding.ports.iter().map(|port| (port, finding.kind)));
        self.known.port_faults = faults
            .filter(|(port, _)| cluster.rail_carried_by(port.host, &port.name) == Some(id))
            .map(|(port, kind)| (port.host, kind))
            .into_group_map();
        let earlier = std::mem::replace(&mut self.known.norms, norms);
        self.pairs
            .judge_again(self.known.view(cluster, id, now), &earlier);
        self.host_rates.review(&self.known.view(cluster, id, now));
        // A port's fault may show only in its last counters, when no retest will follow.
        self.prune(cluster, id, now);
    }

    pub fn follow_up(&mut self, cluster: &Cluster, id: RailId, now: Moment, jobs: &mut Vec<Job>) {
        if !self.flows.awaits_jobs() && self.known.paths.update(cluster, id, now) {
            let mut faults = std::mem::take(&mut self.known.flow_faults);
            for fault in &mut faults {
                fault.update_scope(&self.known.view(cluster, id, now));
            }
            self.known.flow_faults = faults;
        }
        self.prune(cluster, id, now);
        let view = self.known.view(cluster, id, now);
        let holds = self.flows.holds(view, &self.pairs);
        self.was_held = holds.iter().any(|&hold| hold != Hold::Nothing);
        let known = jobs.len();
        self.pairs.follow_up(view, &holds, jobs);
        self.choose_flows(view, &mut jobs[known..]);
        if let Some(fault) = self.flows.follow_up(view, &self.pairs, jobs) {
            flows::add_fault(&mut self.known.flow_faults, fault);
            self.prune(cluster, id, now);
        }
        if self.known.is_monitoring {
            let faults = self.known.flow_faults.iter_mut();
            jobs.extend(faults.filter_map(|fault| fault.recheck(id, now)));
        }
        if self.searches_are_settled() {
            let view = self.known.view(cluster, id, now);
            let findings =
                || Vec::from_iter(located(view, &self.pairs).filter_map(Conclusion::into_finding));
            jobs.extend(self.host_rates.follow_up(&view, findings));
        }
    }

    pub fn is_settled(&self) -> bool {
        self.searches_are_settled() && self.host_rates.open_pair().is_none()
    }

    pub fn to_load(
        &self,
        cluster: &Cluster,
        id: RailId,
        purpose: LoadPurpose,
        now: Moment,
    ) -> Option<LoadedRail> {
        let view = self.known.view(cluster, id, now);
        match purpose {
            LoadPurpose::Acceptance => selection::all_hosts(&view),
            LoadPurpose::Retest => {
                let findings = self
                    .conclusions(cluster, id, now)
                    .filter_map(Conclusion::into_finding);
                selection::suspects(&view, self.pairs.slow_under_load(), findings)
            }
        }
    }

    /// The group's low capacity explains what its pairs read under concurrent bursts.
    pub fn forget_slow_under_load(&mut self, group: &[HostId]) {
        let crosses = |pair: Pair| group.contains(&pair.from) != group.contains(&pair.to);
        self.pairs.forget_slow_under_load(crosses);
    }

    pub fn cables(&self) -> Option<CableCount> {
        self.flows.cables()
    }

    pub fn traced_cabling(&self, cluster: &Cluster) -> Option<Cabling> {
        self.known.paths.graph.cabling(cluster)
    }

    pub fn take_unnamed(&mut self) -> impl IntoIterator<Item = IpAddr> {
        self.flows.take_unnamed()
    }

    pub fn conclusions(
        &self,
        cluster: &Cluster,
        id: RailId,
        now: Moment,
    ) -> impl Iterator<Item = Conclusion> {
        let view = self.known.view(cluster, id, now);
        let slightly_slow = self.host_rates.drafts(&view).into_iter();
        let slightly_slow = slightly_slow.map(|draft| Conclusion::Fault(Box::new(draft)));
        located(view, &self.pairs).chain(slightly_slow)
    }

    pub fn not_tested(&self, cluster: &Cluster, id: RailId, now: Moment) -> Vec<Note> {
        self.flows.not_tested(self.known.view(cluster, id, now))
    }

    /// Bad pairs that no finding or note explains, each with the probe that read badly.
    pub fn unexplained(&self, cluster: &Cluster, id: RailId, now: Moment) -> Vec<(Pair, Metric)> {
        let view = self.known.view(cluster, id, now);
        let mut pairs = self.pairs.unexplained(view);
        pairs.extend(self.flows.unexplained(view, &self.pairs));
        let open = self.host_rates.open_pair().filter(|_| !view.is_monitoring);
        pairs.extend(open.map(|pair| (pair, Metric::Bandwidth)));
        pairs.sort_unstable();
        pairs.dedup_by_key(|(pair, _)| *pair);
        pairs
    }

    fn searches_are_settled(&self) -> bool {
        self.pairs.is_settled() && self.flows.is_settled() && !self.was_held
    }

    fn choose_flows(&self, view: RailView<'_>, jobs: &mut [Job]) {
        for job in jobs {
            self.flows.choose_flow(view, &self.pairs, job);
        }
    }

    /// Drops the causes and bad readings that something else now explains.
    fn prune(&mut self, cluster: &Cluster, id: RailId, now: Moment) {
        while let Some(index) =
            flows::needless_fault(self.known.view(cluster, id, now), &self.pairs)
        {
            self.known.flow_faults.remove(index);
        }
        self.pairs.prune(self.known.view(cluster, id, now));
    }

    fn record_recheck(
        &mut self,
        cluster: &Cluster,
        job: Job,
        ended: Option<(&Outcome, u16)>,
        now: Moment,
        jobs: &mut Vec<Job>,
    ) {
        for index in (0..self.known.flow_faults.len()).rev() {
            let mut fault = self.known.flow_faults.remove(index);
            let view = self.known.view(cluster, job.rail, now);
            if !flows::record_recheck(view, &self.pairs, &mut fault, job, ended) {
                self.known.flow_faults.insert(index, fault);
                continue;
            }
            self.flows.forget(&fault);
            let scope = &fault.cause.scope;
            for scope in [scope.clone(), scope.reversed()].iter().dedup() {
                self.pairs
                    .refresh(view, fault.cause.symptom_id, scope, jobs);
            }
        }
    }
}

/// What the searches among pairs and among flows have found.
fn located(view: RailView<'_>, pairs: &FaultLocator) -> impl Iterator<Item = Conclusion> + use<> {
    let of_flows = flows::findings(view).into_iter().map(Conclusion::from);
    pairs.conclusions(view).into_iter().chain(of_flows)
}
