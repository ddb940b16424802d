//! A testbed for tests, with a virtual clock. It simulates one round of every program, and so also
//! checks that each message is received as it was sent and that no trial deadlocks.

use std::collections::{BTreeMap, VecDeque};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Abort, Conclusion, Reports, StudyKind, StudyOptions, Testbed, Transferred, Trial};
use crate::units::{Bytes, Nanos, Watts};
use crate::wire::power::{Draw, PowerSample, PowerScope};
use crate::wire::script::{
    CpuFrequency, LinkClass, PeerLink, Rank, ScriptReport, Series, Step, Transfer, Waiting,
};

/// At each end.
pub const JOULES_PER_BYTE: f64 = 1e-7;
pub const WAKE_UP_US: f64 = 5.0;
const IDLE_WATTS: f64 = 100.0;
const CALL_US: f64 = 3.0;
const WIRE_US: f64 = 10.0;
const QUEUE_US: f64 = 500.0;

/// Whom background traffic delays.
#[derive(Clone, Copy, PartialEq)]
pub enum Qdisc {
    Fifo,
    Priority,
    /// Nobody waits, though all share the rate.
    Fair,
    /// Background traffic has no effect.
    Isolated,
}

pub struct SimTestbed {
    pub send_ns_per_byte: Vec<f64>,
    pub qdisc: Qdisc,
    /// What a send or receive call costs, and what waking a blocked receiver does.
    pub call_us: f64,
    pub wake_up_us: f64,
    /// In each trial, each host is slower by a random share up to this.
    pub noise: f64,
    pub random: Rng,
    pub rdma: bool,
    /// Samples that stay flagged after a load.
    pub sensor_lag: usize,
    pub clock: Result<CpuFrequency, String>,
    /// After this many trials.
    pub abort: Option<(usize, Abort)>,
    pub options: StudyOptions,
    pub now: Duration,
    pub max_time: Duration,
    names: Vec<String>,
    receive_ns_per_byte: Vec<f64>,
    sensors: bool,
    power: Vec<Vec<PowerSample>>,
    /// Joules above idle that no sample has shown yet.
    unsampled: Vec<f64>,
    flagged: usize,
}

/// One host in mid-trial.
#[derive(Default)]
struct SimHost {
    steps: VecDeque<Step>,
    slowness: f64,
    now_us: f64,
    started_us: f64,
    report: ScriptReport,
}

/// Sizes and times of arrival, by sender and its name for the link.
type InTransit = BTreeMap<(Rank, PeerLink), VecDeque<(Bytes, f64)>>;

impl SimTestbed {
    pub fn at_mbps(rates: &[u32]) -> Self {
        let costs: Vec<_> = rates.iter().map(|rate| 8e3 / f64::from(*rate)).collect();
        Self {
            send_ns_per_byte: costs.clone(),
            qdisc: Qdisc::Fifo,
            call_us: CALL_US,
            wake_up_us: WAKE_UP_US,
            noise: 0.0,
            random: Rng::with_seed(1),
            rdma: false,
            sensor_lag: 0,
            clock: Ok(CpuFrequency::Normal),
            abort: None,
            options: StudyOptions::default(),
            now: Duration::ZERO,
            max_time: Duration::from_secs(600),
            names: (1..=rates.len()).map(|n| format!("n{n}")).collect(),
            receive_ns_per_byte: costs,
            sensors: false,
            power: vec![Vec::new(); rates.len()],
            unsampled: vec![0.0; rates.len()],
            flagged: 0,
        }
    }

    pub fn with_sensors(mut self) -> Self {
        self.sensors = true;
        self
    }

    /// The study's JSON fields, and the rest of its conclusion.
    pub fn study(&mut self, name: StudyKind) -> (Value, Conclusion) {
        let (conclusion, abort) = finish(name.run(self.options.clone(), self));
        assert_eq!(abort, self.abort.clone().map(|(_, abort)| abort));
        (json!(conclusion.fields), conclusion)
    }

    /// Whether the host could take its next step.
    fn step(
        &self,
        trial: &Trial,
        host: Rank,
        state: &mut SimHost,
        in_transit: &mut InTransit,
    ) -> bool {
        let Some(step) = state.steps.pop_front() else {
            return false;
        };
        let mut first = |steps: Vec<Step>| {
            steps
                .into_iter()
                .rev()
                .for_each(|step| state.steps.push_front(step));
        };
        match step {
            Step::Repeat(times, steps) => first(vec![steps; times as usize].concat()),
            Step::Exchange(transfers) if transfers.len() > 1 => {
                let mut transfers = transfers;
                transfers.sort_by_key(|transfer| matches!(transfer, Transfer::In(..)));
                first(
                    transfers
                        .into_iter()
                        .map(|one| Step::Exchange(vec![one]))
                        .collect(),
                );
            }
            Step::Send(link, size) => first(vec![Step::Exchange(vec![Transfer::Out(link, size)])]),
            Step::Receive(link, size) => {
                first(vec![Step::Exchange(vec![Transfer::In(link, size, None)])]);
            }
            Step::Exchange(one) => {
                if !self.transfer(trial, host, one[0], state, in_transit) {
                    state.steps.push_front(Step::Exchange(one));
                    return false;
                }
            }
            Step::Barrier => {
                let tree = &trial.parts[&host].tree;
                let (send, receive) = (
                    |link| Step::Send(link, Bytes(0)),
                    |link| Step::Receive(link, Bytes(0)),
                );
                let up = tree.children.iter().copied().map(receive);
                let through = tree
                    .parent
                    .into_iter()
                    .flat_map(|link| [send(link), receive(link)]);
                first(
                    up.chain(through)
                        .chain(tree.children.iter().copied().map(send))
                        .collect(),
                );
            }
            Step::Compute(span) | Step::Sleep(span) => state.now_us += span.as_secs_f64() * 1e6,
            Step::Start => state.started_us = state.now_us,
            Step::Mark(series) => state.mark(series, state.now_us),
            Step::Flush(_) | Step::Tick(_) => {}
        }
        true
    }

    fn transfer(
        &self,
        trial: &Trial,
        host: Rank,
        transfer: Transfer,
        state: &mut SimHost,
        in_transit: &mut InTransit,
    ) -> bool {
        match transfer {
            Transfer::Out(link, size) => {
                let has_priority =
                    self.qdisc == Qdisc::Priority && matches!(link.class, LinkClass::Marked(1..));
                let loaded =
                    !trial.background.is_empty() && !has_priority && self.qdisc != Qdisc::Isolated;
                let cost = self.send_ns_per_byte[host].max(self.receive_ns_per_byte[link.peer]);
                let sending_us = size.0 as f64 * cost / if loaded { 500.0 } else { 1000.0 };
                state.now_us += (self.call_us + sending_us) * state.slowness;
                let wait = if loaded && self.qdisc != Qdisc::Fair {
                    QUEUE_US
                } else {
                    0.0
                };
                let link_queue = in_transit.entry((host, link)).or_default();
                link_queue.push_back((size, state.now_us + (WIRE_US + wait) * state.slowness));
                state.report.sent += size;
            }
            Transfer::In(link, size, series) => {
                let link_queue = in_transit.entry((link.peer, PeerLink { peer: host, ..link }));
                let Some((sent, mut arrival)) = link_queue.or_default().pop_front() else {
                    return false;
                };
                assert_eq!(sent, size);
                if trial.parts[&host].waiting == Waiting::Block {
                    arrival += self.wake_up_us;
                }
                state.now_us = state.now_us.max(arrival);
                state.report.received += size;
                series
                    .into_iter()
                    .for_each(|series| state.mark(series, arrival));
            }
        }
        state.report.cpu += Duration::from_secs_f64(self.call_us / 1e6);
        true
    }

    fn advance(&mut self, span: Duration) -> Result<(), Abort> {
        let fits = span <= self.time_left();
        self.now += span.min(self.time_left());
        fits.then_some(()).ok_or(Abort::OutOfTime)
    }

    fn charge(&mut self, host: Rank, bytes: Bytes) {
        self.unsampled[host] += bytes.0 as f64 * JOULES_PER_BYTE;
        self.flagged = 1 + self.sensor_lag;
    }
}

impl SimHost {
    fn mark(&mut self, series: Series, time_us: f64) {
        let (marks, series) = (&mut self.report.marks, usize::from(series));
        marks.resize(marks.len().max(series + 1), Vec::new());
        marks[series].push(Nanos(((time_us - self.started_us) * 1e3) as u64));
    }
}

impl Testbed for SimTestbed {
    fn hosts(&self) -> &[String] {
        &self.names
    }

    fn elapsed(&self) -> Duration {
        self.now
    }

    fn time_left(&self) -> Duration {
        self.max_time.saturating_sub(self.now)
    }

    fn announce(&mut self, _stage: &str) {}

    async fn run(&mut self, trial: &Trial) -> Result<Reports, Abort> {
        if let Some((trials, abort)) = &mut self.abort {
            *trials = trials.checked_sub(1).ok_or_else(|| abort.clone())?;
        }
        let (mut states, mut in_transit) = (BTreeMap::<Rank, SimHost>::new(), InTransit::new());
        for (host, program) in &trial.parts {
            let state = states.entry(*host).or_default();
            state.steps = program.round.clone().into();
            state.slowness = 1.0 + self.noise * self.random.f64();
        }
        while states.values().any(|state| !state.steps.is_empty()) {
            let mut step =
                |(host, state): (&Rank, _)| self.step(trial, *host, state, &mut in_transit);
            assert!(
                states
                    .iter_mut()
                    .map(&mut step)
                    .filter(|stepped| *stepped)
                    .count()
                    > 0,
                "deadlock"
            );
        }
        assert!(
            in_transit.values().all(VecDeque::is_empty),
            "a message was left unread"
        );

        let mut reports = Reports::default();
        for (
            host,
            SimHost {
                mut report, now_us, ..
            },
        ) in states
        {
            report.elapsed = Duration::from_secs_f64(now_us / 1e6);
            if trial.parts[&host].waiting == Waiting::Spin {
                report.cpu = report.elapsed;
            }
            self.charge(host, report.sent + report.received);
            reports.0.insert(host, report);
        }
        self.advance(reports.transferred().elapsed.max(trial.span()))?;
        Ok(reports)
    }

    fn power(&self, host: Rank) -> &[PowerSample] {
        &self.power[host]
    }

    async fn idle(&mut self) -> Result<(), Abort> {
        self.advance(Duration::from_secs(1))?;
        for (log, joules) in self.power.iter_mut().zip(&mut self.unsampled) {
            let watts = IDLE_WATTS + std::mem::take(joules);
            log.push(PowerSample {
                lag: Duration::from_secs(self.sensor_lag as u64),
                ..sample(self.sensors.then_some(watts), self.flagged > 0)
            });
        }
        self.flagged = self.flagged.saturating_sub(1);
        Ok(())
    }

    async fn set_clock(&mut self, clock: CpuFrequency) -> Result<Result<(), String>, Abort> {
        Ok(match &mut self.clock {
            Ok(current) => {
                *current = clock;
                Ok(())
            }
            Err(_) if clock == CpuFrequency::Normal => Ok(()),
            Err(reason) => Err(reason.clone()),
        })
    }

    fn has_rdma(&self, _from: Rank, _to: Rank) -> bool {
        self.rdma
    }

    async fn rdma_burst(
        &mut self,
        from: Rank,
        to: Rank,
    ) -> Result<Result<Transferred, String>, Abort> {
        let (bytes, elapsed) = (Bytes(500_000_000), Duration::from_millis(400));
        self.charge(from, bytes);
        self.charge(to, bytes);
        self.advance(elapsed)?;
        Ok(Ok(Transferred { bytes, elapsed }))
    }
}

pub fn sample(watts: Option<f64>, probing: bool) -> PowerSample {
    let known = |watts| Draw::Known {
        watts: Watts(watts),
        scope: PowerScope::Node,
    };
    PowerSample {
        span: Duration::from_secs(1),
        draw: watts.map_or(Draw::Unknown("no sensor".to_owned()), known),
        probing,
        ..PowerSample::default()
    }
}

/// The simulated testbed never waits, so one poll ends any work on it.
pub fn finish<T>(work: impl Future<Output = T>) -> T {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(done) => done,
        Poll::Pending => panic!("a study waited for something other than its testbed"),
    }
}

#[track_caller]
pub fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    let near = found
        .as_f64()
        .is_some_and(|found| (found / expected - 1.0).abs() <= tolerance);
    assert!(near, "{found} is not within {tolerance} of {expected}");
}
