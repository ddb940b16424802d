//! From what is known of the cluster to findings, and the retests that would settle them.

mod claim;
mod coverage;
mod hosts;
mod ledger;
mod locate;
pub mod ports;
pub mod power;
mod symptoms;
mod unverified;

use itertools::Itertools;

use self::claim::Claim;
use self::ledger::Ledger;
use self::locate::{Case, Conclusion, Norms, Scene, Testimony, median};
use crate::model::{
    Cluster, Finding, Kind, LogTopic, Note, Pair, RailId, RunStatus, Sentence, Topic, Typical,
    Verdict, expect, sentence,
};
use crate::plan::Job;
use crate::text::counted;
use crate::units::Moment;
use crate::wire::probe::Outcome;

#[derive(Debug)]
pub struct Diagnosis {
    lasting: bool,
    rails: Vec<RailDiagnosis>,
    /// What hosts, ports and sensors say of themselves, as of the last stocktaking.
    stock: Stock,
    ledger: Ledger,
    wanted: Vec<Job>,
}

#[derive(Debug)]
struct RailDiagnosis {
    lasting: bool,
    norms: Norms,
    testimony: Testimony,
    case: Case,
}

#[derive(Debug, Default)]
struct Stock {
    claims: Vec<Claim>,
    notes: Vec<Note>,
    not_tested: Vec<Note>,
}

/// How far the probes have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// No rails have been chosen yet.
    None,
    Growing,
    /// `--max-traffic` has cut the probes short.
    Capped,
}

impl Diagnosis {
    /// In a `lasting` run faults must persist to be named, and are rechecked until they clear.
    pub fn new(lasting: bool) -> Self {
        Self {
            lasting,
            rails: Vec::new(),
            stock: Stock::default(),
            ledger: Ledger::default(),
            wanted: Vec::new(),
        }
    }

    /// Takes up those of the cluster's rails that are new.
    pub fn add_rails(&mut self, cluster: &Cluster) {
        let fresh = || RailDiagnosis {
            norms: Norms::default(),
            testimony: Testimony::new(),
            lasting: self.lasting,
            case: Case::open(),
        };
        self.rails.resize_with(cluster.rails.len(), fresh);
    }

    /// Takes in a job that has ended: with an outcome that is in the cluster already, or skipped.
    pub fn observe(&mut self, cluster: &Cluster, job: Job, outcome: Option<&Outcome>, now: Moment) {
        let (scene, case) = self.rails[job.rail.index()].open(cluster, job.rail, now);
        case.observe(scene, job, outcome, &mut self.wanted);
    }

    /// The slow part, which looks at every host: norms, ports, power, and what is left untested.
    pub fn take_stock(&mut self, cluster: &Cluster, coverage: Coverage, now: Moment) {
        // Until the rails are chosen, it is not known what a port is for.
        let ports = match coverage {
            Coverage::None => ports::Review::default(),
            Coverage::Growing | Coverage::Capped => ports::review(cluster, now),
        };
        let port_findings = ports.findings;
        let mut stock = Stock {
            claims: hosts::claims(cluster),
            notes: ports.notes,
            ..Stock::default()
        };
        stock.claims.extend(ports.missing);
        let estimate =
            |(id, rail): (RailId, &RailDiagnosis)| Norms::estimate(cluster, id, &rail.norms);
        let mut norms = cluster
            .rail_ids()
            .zip(&self.rails)
            .map(estimate)
            .collect_vec();
        Norms::compare_rails(cluster, &mut norms);
        for (id, rail, norms) in itertools::izip!(cluster.rail_ids(), &mut self.rails, norms) {
            rail.take_stock(cluster, id, norms, &port_findings, now);
            stock.notes.extend(coverage::notes_on(cluster, id));
            stock
                .not_tested
                .extend(coverage::not_tested_on(cluster, id, &rail.norms));
        }
        let with_evidence = port_findings
            .into_iter()
            .map(|finding| add_probe_evidence(cluster, finding));
        stock.claims.extend(
            with_evidence
                .chain(power::findings(cluster, now))
                .map(Claim::own),
        );
        if coverage != Coverage::None {
            let has_hit_cap = coverage == Coverage::Capped;
            stock
                .claims
                .extend(unverified::claims(cluster, has_hit_cap));
            stock
                .not_tested
                .extend(coverage::not_tested(cluster, has_hit_cap));
        }
        stock.not_tested.extend(power::not_tested(cluster));
        stock.not_tested.extend(ports.not_tested);
        self.stock = stock;
    }

    /// The quick part: follows up the bad readings.
    pub fn pursue(&mut self, cluster: &Cluster, now: Moment) {
        for (id, rail) in cluster.rail_ids().zip(&mut self.rails) {
            let (scene, case) = rail.open(cluster, id, now);
            case.pursue(scene, &mut self.wanted);
        }
    }

    pub fn take_wanted(&mut self) -> Vec<Job> {
        std::mem::take(&mut self.wanted)
    }

    /// No retest is under way.
    pub fn is_settled(&self) -> bool {
        self.rails.iter().all(|rail| rail.case.is_settled())
    }

    /// Without the plan's periods.
    pub fn typical(&self, rail: RailId) -> Typical {
        let norms = &self.rails[rail.index()].norms;
        Typical {
            round_trip: norms.round_trip,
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
        let mut claims = self.stock.claims.clone();
        let mut notes = self.stock.notes.clone();
        let mut not_tested = self.stock.not_tested.clone();
        let mut status = RunStatus::default();
        for (id, rail) in cluster.rail_ids().zip(&mut self.rails) {
            let (scene, case) = rail.open(cluster, id, now);
            for conclusion in case.conclusions(scene) {
                match conclusion {
                    Conclusion::Fault(claim) => claims.push(*claim),
                    Conclusion::Note(note) => notes.push(note),
                }
            }
            let loose_ends = case.loose_ends(scene);
            status.unexplained_pairs += loose_ends.len();
            not_tested.extend(describe_loose_ends(cluster, id, &loose_ends));
        }
        let log = self.ledger.update(cluster, claims, now);
        let (findings, ignored) = self.ledger.read(cluster);
        let notes = notes.into_iter().unique().chain(ignored).collect();
        (
            Verdict {
                findings,
                notes,
                not_tested,
                status,
            },
            log,
        )
    }
}

impl RailDiagnosis {
    fn open<'a>(
        &'a mut self,
        cluster: &'a Cluster,
        rail: RailId,
        now: Moment,
    ) -> (Scene<'a>, &'a mut Case) {
        let Self {
            lasting,
            norms,
            testimony,
            case,
        } = self;
        (
            Scene {
                cluster,
                rail,
                norms,
                testimony,
                lasting: *lasting,
                now,
            },
            case,
        )
    }

    fn take_stock(
        &mut self,
        cluster: &Cluster,
        rail: RailId,
        norms: Norms,
        port_findings: &[Finding],
        now: Moment,
    ) {
        let faults = (port_findings.iter())
            .flat_map(|finding| finding.ports.iter().map(|port| (port, finding.kind)));
        self.testimony = faults
            .filter(|(port, _)| cluster.rail_carried_by(port.host, &port.name) == Some(rail))
            .map(|(port, kind)| (port.host, kind))
            .into_group_map();

        let have_moved =
            (norms.round_trip, &norms.rates) != (self.norms.round_trip, &self.norms.rates);
        self.norms = norms;
        let (scene, case) = self.open(cluster, rail, now);
        if have_moved {
            case.reread(scene);
        }
        // A port may testify only with its last counters, when no retest will follow.
        case.tidy(scene);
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
        && (rate.0 as f64) < expect::lowest_rate(typical.0 as f64, cluster.settings.tolerance)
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

fn describe_loose_ends(cluster: &Cluster, rail: RailId, pairs: &[Pair]) -> Option<Note> {
    let example = *pairs.first()?;
    let (pairs, port) = (
        counted(pairs.len(), "pair"),
        &cluster[rail].layout.port_name,
    );
    let text = sentence![
        format!("the cause of bad readings of {pairs} on {port}, such as "),
        cluster.pair_named(example),
        ": retests were inconclusive"
    ];
    Some(Note::new(Topic::Unexplained, text))
}
