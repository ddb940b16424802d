//! What the hosts report, taken into the cluster.

use super::Survey;
use crate::model::port::Port;
use crate::model::settings::Origin;
use crate::model::{Busy, Change, Cluster, Gap, HostEvent, HostId, HostState};
use crate::plan::{Job, Order};
use crate::units::{Bytes, Moment};
use crate::wire::Message;
use crate::wire::probe::{Failure, Measurement, Outcome};

impl Survey {
    pub(super) fn take_news(&mut self, host: HostId, news: HostEvent, now: Moment) {
        match news {
            HostEvent::Up { login } => {
                self.muster.dialled(host, login);
                self.books.presence.arrive(host, now);
            }
            HostEvent::Message(message) => {
                self.books.presence.hear(host, now);
                self.take_message(host, message, now);
            }
            HostEvent::Down(reason) => {
                let state = &self.books.cluster[host].state;
                if !matches!(state, HostState::Down { reason: known, .. } if *known == reason) {
                    self.books.change(Change::Down { host, reason }, now);
                    self.muster.note_change(now);
                    self.clock.hasten_stocktaking(now);
                }
            }
            HostEvent::Note(note) => self.remarks.add_for(host, note),
        }
    }

    fn take_message(&mut self, host: HostId, message: Message, now: Moment) {
        match message {
            Message::Facts(mut facts) => {
                facts.login_address = facts.login_address.or(self.muster.login(host));
                self.books.change(Change::Facts { host, facts }, now);
                self.muster.note_change(now);
                self.clock.hasten_stocktaking(now);
            }
            Message::Listening(address, port) => {
                self.books.change(
                    Change::Listening {
                        host,
                        address,
                        port,
                    },
                    now,
                );
                self.dispatch([host], now);
            }
            Message::Ports(sample) => {
                self.books.change(Change::Ports { host, sample }, now);
                self.phase.note_counters(host);
                self.note_sample(host, now);
            }
            Message::Power(sample) => {
                self.books.change(Change::Power { host, sample }, now);
                self.note_sample(host, now);
            }
            Message::Outcome(id, outcome) => {
                if let Some(planner) = &mut self.planner {
                    planner.land(&self.books.cluster, host, id, outcome, now);
                }
            }
            Message::Pong => {
                if let Some(planner) = &mut self.planner {
                    planner.vouch_for(&self.books.cluster, host, now);
                }
            }
            Message::Script(_) => {}
        }
    }

    fn note_sample(&mut self, host: HostId, now: Moment) {
        self.update_busy(host, now);
        if self
            .planner
            .as_ref()
            .is_some_and(|planner| !planner.has_opened())
        {
            self.dispatch([host], now);
        }
    }

    pub(super) fn update_busy(&mut self, host: HostId, now: Moment) {
        let busy = why_busy(&self.books.cluster, host);
        let known = self.books.cluster[host].busy.as_ref();
        // A job's rate changes every second, and is not worth a record each time.
        let is_traffic = |busy| matches!(busy, Some(&Busy::Traffic { .. }));
        if busy.as_ref() != known && !(is_traffic(busy.as_ref()) && is_traffic(known)) {
            self.books.change(Change::Busy { host, busy }, now);
        }
    }

    /// Does what the planner has decided, and lets it go on from there, until it has no more.
    pub(super) fn carry_out_orders(&mut self, now: Moment) {
        while let Some(order) = self
            .planner
            .as_mut()
            .and_then(|planner| planner.next_order())
        {
            let freed = match order {
                Order::Send(host, command) => {
                    self.books.send(host, command);
                    continue;
                }
                Order::Skipped(job, gap) => {
                    self.record_skip(job, gap, now);
                    None
                }
                Order::Done {
                    job,
                    outcome,
                    company,
                } => {
                    let outcome = self.validated_outcome(job, outcome);
                    self.record_outcome(job, &outcome, company, now);
                    Some(job.pair.hosts())
                }
            };
            if self.pass_on_wanted_jobs() || freed.is_some() {
                self.dispatch(freed.into_iter().flatten(), now);
            }
        }
    }

    fn record_outcome(&mut self, job: Job, outcome: &Outcome, company: u16, now: Moment) {
        let Job {
            rail, pair, metric, ..
        } = job;
        let traffic = outcome.traffic;
        let change = match outcome.result.clone() {
            Ok(Measurement::Train(train)) => Change::Train {
                rail,
                pair,
                train,
                company,
                traffic,
            },
            Ok(Measurement::Burst(burst)) => Change::Burst {
                rail,
                pair,
                burst,
                company,
                traffic,
            },
            Err(Failure::OverLimit) => Change::Traffic(traffic),
            Err(failure) => Change::Missed {
                rail,
                pair,
                metric,
                gap: Gap::Probe(failure),
                traffic,
            },
        };
        let measured = Some(outcome).filter(|_| !matches!(change, Change::Traffic(_)));
        self.books.change(change, now);
        self.diagnosis
            .observe(&self.books.cluster, job, measured, now);
    }

    fn record_skip(&mut self, job: Job, gap: Option<Gap>, now: Moment) {
        let Job {
            rail, pair, metric, ..
        } = job;
        let matrix = &self.books.cluster[rail].matrix;
        let cell = matrix.get(pair).copied().unwrap_or_default();
        let shown = cell.missing(metric);
        // A rate from before a job began is still worth showing.
        let keeps_rate = gap == Some(Gap::Busy) && cell.bandwidth.measured().is_some();
        if let Some(gap) =
            gap.filter(|gap| !keeps_rate && shown.map(|id| matrix.gap(id)) != Some(gap))
        {
            self.books.change(
                Change::Missed {
                    rail,
                    pair,
                    metric,
                    gap,
                    traffic: Bytes(0),
                },
                now,
            );
        }
        self.diagnosis.observe(&self.books.cluster, job, None, now);
    }
}

fn why_busy(cluster: &Cluster, host: HostId) -> Option<Busy> {
    if cluster.settings.origin == Origin::Local {
        return None;
    }
    let known = &cluster[host];
    let is_probed = |port: &Port| cluster.rail_carried_by(host, &port.facts.name).is_some();
    let traffic = known.ports.iter().find_map(|port| {
        // A job may use any RDMA device, and not only those that fabtop can probe.
        let has_rdma = port.facts.rdma.is_some() && !known.is_login_port(&port.facts);
        let rate = port.job_traffic_at(cluster.stated_rate(host))?;
        (has_rdma || is_probed(port)).then(|| Busy::Traffic {
            port: port.facts.name.clone(),
            rate,
        })
    });
    let uncounted = || {
        let port = (known.ports.iter()).find(|port| port.hides_rdma_traffic && is_probed(port))?;
        Some(Busy::UncountedRdma {
            port: port.facts.name.clone(),
        })
    };
    let unknown_gpu = || {
        Some(Busy::GpuUnknown(
            known.power.unknown_gpu_reason()?.to_owned(),
        ))
    };
    let computing = known.power.gpu_computing().then_some(Busy::Gpu);
    computing
        .or(traffic)
        .or_else(unknown_gpu)
        .or_else(uncounted)
}
