//! Passes jobs to the planner, and the probes' results to the cluster and the diagnosis.

use std::collections::btree_map::Entry;

use super::phases::Phase;
use super::{Action, Lookup, Mode, Request, Survey};
use crate::model::validate::Invalid;
use crate::model::{Change, Gap, HostId, Metric, Pair, RailId};
use crate::plan::{self, Decision, Job, Purpose, Subject};
use crate::units::{Bytes, Moment};
use crate::wire::probe::{Failure, Measurement, Outcome};

impl Survey {
    pub(super) fn handle_request(&mut self, request: Request, now: Moment) {
        let cluster = &mut self.cluster;
        let exists = |(rail, pair): &(RailId, Pair)| {
            rail.index() < cluster.rails().len() && pair.from != pair.to
        };
        let Some(planner) = &mut self.planner else {
            return;
        };
        match request {
            Request::Inspect(target) => {
                let target = target.filter(exists);
                planner.set_inspected(target);
                cluster.inspect(target);
            }
            Request::Retest(rail, pair) if exists(&(rail, pair)) => {
                for &metric in plan::metrics(cluster.settings().probes) {
                    for pair in [pair, pair.reversed()] {
                        planner.enqueue_once(Job::new(rail, pair, metric, Purpose::Retest));
                    }
                }
                self.dispatch([], now);
            }
            Request::Retest(..) => {}
            Request::StopLoad => planner.stop_load(),
        }
    }

    pub(super) fn dispatch(&mut self, hosts: impl IntoIterator<Item = HostId>, now: Moment) {
        if let Some(planner) = &mut self.planner
            && matches!(self.phase, Phase::Probing { .. } | Phase::Retesting { .. })
        {
            let (cluster, liveness) = (&self.cluster, &self.liveness);
            let test = &mut self.diagnosis.side_by_side;
            let is_ready = |host| liveness.is_ready_for_bursts(cluster, host, now);
            for job in test.next_round(cluster, is_ready, now) {
                planner.enqueue(job);
            }
            planner.hold_bursts(test.is_running());
            planner.dispatch(cluster, liveness, hosts, now);
        }
    }

    /// Returns whether the diagnosis wanted any job.
    pub(super) fn enqueue_wanted_jobs(&mut self) -> bool {
        let wanted = self.diagnosis.take_wanted();
        for address in self.diagnosis.take_unnamed() {
            if let Entry::Vacant(lookup) = self.lookups.entry(address) {
                lookup.insert(Lookup::Pending);
                self.actions.push_back(Action::LookUp(address));
            }
        }
        if let Some(planner) = &mut self.planner {
            wanted.iter().for_each(|&job| planner.enqueue(job));
        }
        !wanted.is_empty()
    }

    /// Applies the planner's decisions, and dispatches the hosts that they free, until none is
    /// left.
    pub(super) fn apply_decisions(&mut self, now: Moment) {
        while let Some(decision) = self
            .planner
            .as_mut()
            .and_then(|planner| planner.next_decision())
        {
            let freed = match decision {
                Decision::Send(host, command) => {
                    self.send(host, command);
                    continue;
                }
                Decision::LoadStep(step) => {
                    self.record_load_step(step, now);
                    continue;
                }
                Decision::LoadEnded => {
                    self.end_load(now);
                    match self.mode {
                        Mode::Watch(_) => self.phase = Phase::Probing { since: now },
                        Mode::Once | Mode::SetupOnly => self.close(now),
                    }
                    continue;
                }
                Decision::Skipped(job, gap) => {
                    self.record_skip(job, gap, now);
                    None
                }
                Decision::Done {
                    job,
                    outcome,
                    concurrent_bursts,
                } => {
                    let outcome = self.validated_outcome(job, outcome);
                    self.record_outcome(job, &outcome, concurrent_bursts, now);
                    self.planner.as_ref().map(|planner| planner.freed_by(job))
                }
            };
            if self.enqueue_wanted_jobs() || freed.is_some() {
                self.dispatch(freed.into_iter().flatten(), now);
            }
        }
    }

    fn record_outcome(&mut self, job: Job, outcome: &Outcome, concurrent_bursts: u16, now: Moment) {
        let Job {
            rail, pair, metric, ..
        } = job;
        let (traffic, source_port) = (outcome.traffic, outcome.source_port);
        if job.subject != Subject::Pair {
            self.apply(Change::Traffic(traffic), now);
            let measured = Some((outcome, concurrent_bursts));
            self.diagnosis.observe(&self.cluster, job, measured, now);
            if let Some(planner) = self
                .planner
                .as_mut()
                .filter(|_| job.subject == Subject::Hosts)
            {
                for host in pair.hosts() {
                    planner.allow_bursts_side_by_side(
                        host,
                        self.diagnosis.side_by_side.has_no_limit(host),
                    );
                }
            }
            return;
        }
        let change = match outcome.result.clone() {
            Ok(Measurement::Train(train)) => Change::Train {
                rail,
                pair,
                train,
                source_port,
                concurrent_bursts,
                traffic,
            },
            Ok(Measurement::Burst(burst)) => Change::Burst {
                rail,
                pair,
                burst,
                source_port,
                concurrent_bursts,
                traffic,
            },
            Ok(Measurement::Path(_)) | Err(Failure::OverLimit) => Change::Traffic(traffic),
            // The link went down under the probe, which says nothing more of the path.
            Err(_) if self.cluster.down_port(rail, pair).is_some() => {
                self.apply(Change::Traffic(traffic), now);
                return self.record_skip(job, Some(Gap::NoCable), now);
            }
            Err(failure) => Change::Missed {
                rail,
                pair,
                metric,
                gap: Gap::Probe(failure),
                source_port,
                traffic,
            },
        };
        let measured =
            Some((outcome, concurrent_bursts)).filter(|_| !matches!(change, Change::Traffic(_)));
        self.apply(change, now);
        self.diagnosis.observe(&self.cluster, job, measured, now);
    }

    fn record_skip(&mut self, job: Job, gap: Option<Gap>, now: Moment) {
        let Job {
            rail, pair, metric, ..
        } = job;
        let matrix = &self.cluster[rail].matrix;
        let cell = matrix.get(pair).copied().unwrap_or_default();
        let shown = cell.missing(metric);
        // A figure from before a job began, or a link went down, is still worth showing.
        let keeps_figure = matches!(gap, Some(Gap::Busy | Gap::NoCable)) && cell.has(metric);
        if let Some(gap) = gap.filter(|gap| {
            job.subject == Subject::Pair
                && !keeps_figure
                && shown.map(|id| matrix.gap(id)) != Some(gap)
        }) {
            self.apply(
                Change::Missed {
                    rail,
                    pair,
                    metric,
                    gap,
                    source_port: None,
                    traffic: Bytes(0),
                },
                now,
            );
        }
        self.diagnosis.observe(&self.cluster, job, None, now);
    }

    /// A result of the wrong kind fails its probe, whose cell would otherwise wait for ever.
    fn validated_outcome(&mut self, job: Job, outcome: Outcome) -> Outcome {
        let is_trace = matches!(job.purpose, Purpose::Trace(_));
        let is_as_asked = match outcome.result {
            Ok(Measurement::Train(_)) => job.metric == Metric::Latency && !is_trace,
            Ok(Measurement::Burst(_)) => job.metric == Metric::Bandwidth,
            Ok(Measurement::Path(_)) => is_trace,
            Err(_) => true,
        };
        if is_as_asked {
            return outcome;
        }
        let invalid = Invalid::NoSuchProbe;
        self.notes.add_refusal(job.pair.from, &invalid);
        invalid.failed_probe(&outcome)
    }
}
