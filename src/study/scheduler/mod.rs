//! The testbed that real agents make.

pub mod participants;
mod replies;
mod scripts;

use std::time::{Duration, Instant};

use self::participants::Participants;
use self::replies::{RDMA_PROBE, Replies};
use crate::cli::driver::Driver;
use crate::cli::study::StopSignals;
use crate::cli::study::progress::Progress;
use crate::model::settings::Origin;
use crate::model::{HostEvent, HostState};
use crate::study::{Abort, Reports, Testbed, Transferred, Trial};
use crate::wire::Command;
use crate::wire::power::PowerSample;
use crate::wire::probe::{Failure, Method, Outcome, Probe};
use crate::wire::script::{Clock, Rank, ScriptCommand};

/// How much longer than planned a script may take, since a slow network makes a round long.
const OVERRUN_TIMEOUT: Duration = Duration::from_secs(120);
/// For anything that an agent does at once.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Scheduler<'a> {
    driver: &'a mut Driver,
    participants: Participants,
    names: Vec<String>,
    began: Instant,
    max_time: Duration,
    signals: StopSignals,
    progress: Progress,
    replies: Replies,
    scripts_sent: u32,
    trials_run: u32,
    /// The hosts whose clock may be low.
    lowered: Vec<Rank>,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        driver: &'a mut Driver,
        participants: Participants,
        max_time: Duration,
        signals: StopSignals,
        progress: Progress,
    ) -> Self {
        let name = |host: &_| driver.cluster().name(*host).to_owned();
        Self {
            names: participants.hosts.iter().map(name).collect(),
            driver,
            participants,
            began: Instant::now(),
            max_time,
            signals,
            progress,
            replies: Replies::default(),
            scripts_sent: 0,
            trials_run: 0,
            lowered: Vec::new(),
        }
    }

    /// After an abort, puts back the clocks that it can, and warns of the others.
    pub async fn restore_clocks(&mut self) -> Option<String> {
        let lowered = self.lowered.clone();
        let alive = |host: &Rank| self.driver.cluster()[self.participants.hosts[*host]].is_up();
        let alive: Vec<_> = lowered.iter().copied().filter(alive).collect();
        self.request_clock(&alive, Clock::Normal);
        let until = Instant::now() + REPLY_TIMEOUT;
        while self.replies.clocks.len() < alive.len() && Instant::now() < until {
            if self.receive().await.is_err() {
                break;
            }
        }
        let unsure = lowered
            .iter()
            .filter(|host| self.replies.clocks.get(host) != Some(&Ok(())));
        let unsure: Vec<_> = unsure.map(|host| self.participants.hosts[*host]).collect();
        let names = self.driver.cluster().names(&unsure);
        (!unsure.is_empty())
            .then(|| format!("The clock of {names} may still be low: run `fabtop clean` on it."))
    }

    /// Takes in the event of a moment.
    async fn receive(&mut self) -> Result<(), Abort> {
        self.progress.advance(self.began.elapsed());
        let (replies, hosts) = (&mut self.replies, &self.participants.hosts);
        let step = self.driver.step_with(|host, event| {
            if let (Ok(rank), HostEvent::Message(message)) = (hosts.binary_search(&host), event) {
                replies.note(rank, message);
            }
        });
        tokio::select! {
            biased;
            () = self.signals.received() => Err(Abort::Interrupted),
            stepped = step => stepped.map_err(|error| Abort::Failed(error.to_string())),
        }
    }

    /// Whether `done` came true in time. A lost host ends the wait, and the study.
    async fn wait(
        &mut self,
        most: Duration,
        done: impl Fn(&Replies) -> bool,
    ) -> Result<bool, Abort> {
        let until = Instant::now() + most;
        while !done(&self.replies) && Instant::now() < until {
            self.idle().await?;
        }
        Ok(done(&self.replies))
    }

    async fn require(
        &mut self,
        most: Duration,
        done: impl Fn(&Replies) -> bool,
    ) -> Result<(), Abort> {
        let silent = || Abort::Failed(format!("an agent gave no answer in {} s", most.as_secs()));
        self.wait(most, done)
            .await?
            .then_some(())
            .ok_or_else(silent)
    }

    fn send(&mut self, host: Rank, command: ScriptCommand) {
        self.driver
            .send(self.participants.hosts[host], Command::Script(command));
    }

    fn request_clock(&mut self, hosts: &[Rank], clock: Clock) {
        self.replies.clocks.clear();
        for host in hosts {
            self.send(*host, ScriptCommand::SetClock(clock));
        }
    }
}

impl Testbed for Scheduler<'_> {
    fn hosts(&self) -> &[String] {
        &self.names
    }

    fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    fn max_time(&self) -> Duration {
        self.max_time
    }

    fn announce(&mut self, stage: &str) {
        self.progress.announce(stage);
    }

    async fn run(&mut self, trial: &Trial) -> Result<Reports, Abort> {
        self.run_trial(trial).await
    }

    fn power(&self, host: Rank) -> &[PowerSample] {
        self.replies.power.get(&host).map_or(&[], Vec::as_slice)
    }

    async fn idle(&mut self) -> Result<(), Abort> {
        let listened = self.receive().await;
        for (host, name) in self.participants.hosts.iter().zip(&self.names) {
            if let HostState::Down { reason, .. } = &self.driver.cluster()[*host].state {
                return Err(Abort::Failed(format!("{name} was lost: {reason}")));
            }
        }
        listened
    }

    async fn set_clock(&mut self, clock: Clock) -> Result<Result<(), String>, Abort> {
        // Local agents share their CPUs.
        let local = self.driver.cluster().settings.origin == Origin::Local;
        let hosts: Vec<_> = (0..if local { 1 } else { self.names.len() }).collect();
        self.lowered.clone_from(&hosts);
        self.request_clock(&hosts, clock);
        self.require(REPLY_TIMEOUT, |replies| replies.clocks.len() == hosts.len())
            .await?;
        for (host, set) in &self.replies.clocks {
            if let Err(reason) = set {
                return Ok(Err(format!("{}: {reason}", self.names[*host])));
            }
        }
        if clock == Clock::Normal {
            self.lowered.clear();
        }
        Ok(Ok(()))
    }

    fn has_rdma(&self, from: Rank, to: Rank) -> bool {
        self.participants
            .rdma(self.driver.cluster(), from, to)
            .is_some()
    }

    async fn rdma_burst(
        &mut self,
        from: Rank,
        to: Rank,
    ) -> Result<Result<Transferred, String>, Abort> {
        let cluster = self.driver.cluster();
        let (route, rdma) = (
            self.participants.route(cluster, from, to),
            self.participants.rdma(cluster, from, to),
        );
        let Some((route, rdma)) = route.zip(rdma) else {
            return Ok(Err("the RDMA port is gone".to_owned()));
        };
        let probe = Probe {
            route,
            patience: REPLY_TIMEOUT,
            method: Method::RdmaBandwidth(rdma),
            limit: None,
        };
        self.driver.send(
            self.participants.hosts[from],
            Command::Probe(RDMA_PROBE, Box::new(probe)),
        );
        self.require(OVERRUN_TIMEOUT, |replies| replies.outcome.is_some())
            .await?;
        let outcome = self.replies.outcome.take();
        Ok(outcome
            .ok_or_else(|| "no answer".to_owned())
            .and_then(transferred))
    }
}

fn transferred(outcome: Outcome) -> Result<Transferred, String> {
    match outcome.result {
        Ok(_) => Ok(Transferred {
            bytes: outcome.traffic,
            elapsed: outcome.load,
        }),
        Err(Failure::Blocked(protocol)) => Err(format!("no answer over {protocol}")),
        Err(Failure::NoRoute) => Err("there is no route".to_owned()),
        Err(Failure::OverLimit) => Err("the probe ran over its limit".to_owned()),
        Err(Failure::Error(reason)) => Err(reason),
    }
}
