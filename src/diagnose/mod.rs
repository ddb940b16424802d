//! From what is known of the cluster to findings, and the retests that would settle them.

mod busy_latency;
mod differences;
mod draft;
mod history;
mod host_rates;
mod load;
mod locate;
mod notes;
pub mod ports;
pub mod power;
mod rail;
mod side_by_side;
mod symptoms;
mod unusable_hosts;
mod unverified;
mod wiring;

use std::net::IpAddr;

use itertools::Itertools;

use self::draft::DraftFinding;
use self::history::FindingHistory;
use self::load::LoadDiagnosis;
use self::locate::{Conclusion, Norms};
use self::rail::RailDiagnosis;
use self::side_by_side::SideBySideTest;
use self::wiring::WiringDiagnosis;
use crate::model::cabling::Cabling;
use crate::model::load::{LoadPurpose, LoadedRail, Pattern};
use crate::model::{
    CableCount, Cluster, Culprit, Finding, Kind, LogTopic, Metric, Note, Pair, RailId, RunStatus,
    Sentence, Topic, Typical, Verdict, expect, sentence,
};
use crate::plan::{Job, Subject};
use crate::text::counted;
use crate::topology::wiring::Sources;
use crate::units::{Moment, median};
use crate::wire::probe::Outcome;

#[derive(Debug)]
pub struct Diagnosis {
    is_monitoring: bool,
    rails: Vec<RailDiagnosis>,
    pub side_by_side: SideBySideTest,
    /// What hosts, ports and sensors report, as of the last full scan.
    scan: Scan,
    wiring: WiringDiagnosis,
    load: LoadDiagnosis,
    history: FindingHistory,
    wanted: Vec<Job>,
    unnamed: Vec<IpAddr>,
}

#[derive(Debug, Default)]
struct Scan {
    drafts: Vec<DraftFinding>,
    notes: Vec<Note>,
    not_tested: Vec<Note>,
}

/// How far the probes have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeProgress {
    /// No rails have been chosen yet.
    None,
    Growing,
    /// `--max-traffic` has cut the probes short.
    Capped,
    /// It has cut only the load short.
    LoadCapped,
}

impl Diagnosis {
    /// In a monitoring run faults must persist to be named, and are rechecked until they clear.
    pub fn new(is_monitoring: bool) -> Self {
        Self {
            is_monitoring,
            rails: Vec::new(),
            side_by_side: SideBySideTest::default(),
            scan: Scan::default(),
            wiring: WiringDiagnosis::default(),
            load: LoadDiagnosis::default(),
            history: FindingHistory::default(),
            wanted: Vec::new(),
            unnamed: Vec::new(),
        }
    }

    /// Starts the diagnosis of the rails that are new.
    pub fn add_rails(&mut self, cluster: &Cluster) {
        let fresh = || RailDiagnosis::new(self.is_monitoring);
        self.rails.resize_with(cluster.rails().len(), fresh);
    }

    /// Takes in a job that was skipped, or has ended beside this many bursts. The outcome of a pair's
    /// probe is in the cluster already.
    pub fn observe(
        &mut self,
        cluster: &Cluster,
        job: Job,
        ended: Option<(&Outcome, u16)>,
        now: Moment,
    ) {
        if job.subject == Subject::Hosts {
            let outcome = ended.map(|(outcome, _)| outcome);
            return self
                .side_by_side
                .observe(cluster, job, outcome, &mut self.wanted);
        }
        self.rails[job.rail.index()].observe(cluster, job, ended, now, &mut self.wanted);
    }

    /// The slow part, which looks at every host: norms, ports, power, and what is left untested.
    pub fn full_scan(&mut self, cluster: &Cluster, progress: ProbeProgress, now: Moment) {
        // Until the rails are chosen, it is not known what a port is for.
        let ports = match progress {
            ProbeProgress::None => ports::PortDiagnosis::default(),
            _ => ports::review(cluster, now),
        };
        let port_findings = ports.findings;
        let mut scan = Scan {
            drafts: unusable_hosts::drafts(cluster),
            notes: ports.notes,
            ..Scan::default()
        };
        scan.drafts.extend(ports.missing);
        let estimate =
            |(id, rail): (RailId, &RailDiagnosis)| Norms::estimate(cluster, id, rail.norms());
        let mut norms = cluster
            .rail_ids()
            .zip(&self.rails)
            .map(estimate)
            .collect_vec();
        Norms::compare_rails(cluster, &mut norms);
        for (id, rail, norms) in itertools::izip!(cluster.rail_ids(), &mut self.rails, norms) {
            rail.full_scan(cluster, id, norms, &port_findings, now);
            scan.notes.extend(notes::notes_on(cluster, id));
            scan.notes.extend(busy_latency::note(cluster, id));
            scan.not_tested
                .extend(notes::not_tested_on(cluster, id, rail.norms()));
        }
        let (limited_hosts, shared_limit) = self.side_by_side.conclusions(cluster);
        scan.drafts.extend(limited_hosts);
        scan.notes
            .extend(notes::on_perftest(cluster).chain(shared_limit));
        scan.not_tested
            .extend(self.side_by_side.not_tested(cluster));
        let power = power::review(cluster);
        let with_evidence = port_findings
            .into_iter()
            .map(|finding| add_probe_evidence(cluster, finding));
        scan.drafts.extend(with_evidence.map(DraftFinding::own));
        scan.drafts.extend(power.drafts);
        scan.notes.extend(power.notes);
        if progress != ProbeProgress::None {
            let has_hit_cap = progress == ProbeProgress::Capped;
            scan.drafts.extend(unverified::drafts(cluster, has_hit_cap));
            scan.not_tested
                .extend(notes::not_tested(cluster, has_hit_cap));
            let is_load_capped = has_hit_cap || progress == ProbeProgress::LoadCapped;
            scan.not_tested
                .extend(load::not_tested(cluster, is_load_capped));
            scan.notes.extend(self.load.notes(cluster));
        }
        scan.not_tested.extend(power.not_tested);
        scan.not_tested.extend(ports.not_tested);
        self.scan = scan;
    }

    /// One for each rail whose switches have answered traces.
    pub fn traced_cabling(&self, cluster: &Cluster) -> Vec<Cabling> {
        self.rails
            .iter()
            .filter_map(|rail| rail.traced_cabling(cluster))
            .collect()
    }

    /// Judges the cluster's cabling, which was merged from these sources.
    pub fn review_wiring(&mut self, cluster: &Cluster, sources: &Sources) {
        self.wiring = wiring::review(cluster, sources);
    }

    /// The quick part: follows up the bad readings.
    pub fn plan_retests(&mut self, cluster: &Cluster, now: Moment) {
        for (id, rail) in cluster.rail_ids().zip(&mut self.rails) {
            rail.follow_up(cluster, id, now, &mut self.wanted);
            self.unnamed.extend(rail.take_unnamed());
        }
    }

    pub fn rails_to_load(
        &self,
        cluster: &Cluster,
        purpose: LoadPurpose,
        now: Moment,
    ) -> Vec<LoadedRail> {
        let rails = cluster.rail_ids().zip(&self.rails);
        (rails.filter_map(|(id, rail)| rail.to_load(cluster, id, purpose, now))).collect()
    }

    /// After a step of this pattern or, with none, at the end of the load.
    pub fn review_load(&mut self, cluster: &Cluster, pattern: Option<Pattern>) {
        self.load.review(cluster, pattern);
        for finding in self.load.findings() {
            if let (Culprit::Group { .. }, Some(rail)) = (&finding.culprit, finding.rail) {
                self.rails[rail.index()].forget_slow_under_load(&finding.hosts);
            }
        }
    }

    pub fn take_wanted(&mut self) -> Vec<Job> {
        std::mem::take(&mut self.wanted)
    }

    /// The routers whose names a finding may need.
    pub fn take_unnamed(&mut self) -> Vec<IpAddr> {
        std::mem::take(&mut self.unnamed)
    }

    pub fn cables(&self, rail: RailId) -> Option<CableCount> {
        self.rails.get(rail.index())?.cables()
    }

    /// No retest is under way.
    pub fn is_settled(&self) -> bool {
        self.rails.iter().all(RailDiagnosis::is_settled) && !self.side_by_side.is_running()
    }

    /// Without the plan's periods.
    pub fn typical(&self, rail: RailId) -> Typical {
        let norms = self.rails[rail.index()].norms();
        Typical {
            round_trip: norms.round_trip,
            round_trip_by_reach: norms.round_trip_by_reach,
            tolerance: self.rails[rail.index()].tolerance(),
            rates: norms.rates.iter().map(|norm| norm.typical()).collect(),
            ..Typical::default()
        }
    }

    /// The verdict as it stands, and the lines for the log since the last.
    pub fn conclude(
        &mut self,
        cluster: &Cluster,
        now: Moment,
    ) -> (Verdict, Vec<(LogTopic, Sentence)>) {
        let mut drafts = self.scan.drafts.clone();
        let mut notes = self.scan.notes.clone();
        let mut not_tested = self.scan.not_tested.clone();
        let mut status = RunStatus {
            is_plan_unchecked: self.wiring.is_plan_unchecked,
            ..RunStatus::default()
        };
        for (id, rail) in cluster.rail_ids().zip(&self.rails) {
            for conclusion in rail.conclusions(cluster, id, now) {
                match conclusion {
                    Conclusion::Fault(draft) => drafts.push(*draft),
                    Conclusion::Note(note) => notes.push(note),
                }
            }
            let unexplained = rail.unexplained(cluster, id, now);
            not_tested.extend(rail.not_tested(cluster, id, now));
            status.unexplained_pairs += unexplained.len();
            not_tested.extend(unexplained_note(cluster, id, &unexplained));
        }
        if cluster.settings().only_wiring {
            drafts.retain(|draft| draft.finding.kind.concerns_wiring());
            notes.clear();
            not_tested.clear();
        }
        self.wiring.add_findings(&mut drafts);
        self.load.add_findings(&mut drafts);
        if let Some((pairs, note)) = load::unexplained_failures(cluster, &drafts) {
            status.unexplained_pairs += pairs;
            not_tested.push(note);
        }
        notes.extend_from_slice(&self.wiring.notes);
        not_tested.extend_from_slice(&self.wiring.not_tested);
        let log = self.history.update(cluster, drafts, now);
        let (mut findings, ignored) = self.history.read(cluster);
        for seen in &mut findings {
            wiring::add_locations(cluster, &mut seen.finding);
        }
        differences::add_to(cluster, &mut findings);
        let notes = notes.into_iter().unique().chain(ignored).collect();
        (
            Verdict {
                findings,
                notes,
                not_tested: not_tested.into_iter().unique().collect(),
                status,
            },
            log,
        )
    }
}

/// Where a port has reported its own fault, what the probes read there is evidence for that.
fn add_probe_evidence(cluster: &Cluster, mut finding: Finding) -> Finding {
    let (Some(rail), &[host]) = (finding.rail, finding.hosts.as_slice()) else {
        return finding;
    };
    let matrix = &cluster[rail].matrix;
    let inbound = matrix
        .row(host)
        .iter()
        .filter_map(|(peer, _)| matrix.get(Pair::new(peer, host)));
    let outbound = matrix.row(host).iter().map(|(_, cell)| cell);
    let rates = outbound
        .clone()
        .chain(inbound.clone())
        .filter_map(|cell| Some(cell.bandwidth.measured()?.rate()));
    if let Some((rate, typical)) = median(rates).zip(cluster[rail].typical.commonest_rate())
        && (rate.0 as f64)
            < expect::lowest_rate(typical.0 as f64, cluster.settings().pair_tolerance())
    {
        finding.evidence.push(format!(
            "probes through this port reach {rate}; the expected rate is {typical}"
        ));
    }
    let mut losses = outbound
        .chain(inbound)
        .filter_map(|cell| cell.latency.measured()?.loss());
    if finding.kind == Kind::LinkErrors && losses.any(|loss| loss.0 > 0.0) {
        finding
            .evidence
            .push("probes through this port lose packets".to_owned());
    }
    finding
}

fn unexplained_note(cluster: &Cluster, rail: RailId, pairs: &[(Pair, Metric)]) -> Option<Note> {
    let (example, metric) = *pairs.first()?;
    let (pairs, port) = (
        counted(pairs.len(), "pair"),
        &cluster[rail].layout.port_name,
    );
    let text = sentence![
        format!("the cause of bad readings of {pairs} on {port}, such as "),
        cluster.pair_named(example),
        format!(" ({metric}): retests were inconclusive; rerun on those hosts and a few good ones")
    ];
    Some(Note::new(Topic::Unexplained, text))
}
