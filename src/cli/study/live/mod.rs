//! The bench that real agents make.

mod heard;
mod trial;

use std::time::{Duration, Instant};

use self::heard::{Heard, RDMA_PROBE};
use super::progress::Progress;
use super::roster::Roster;
use crate::cli::check::stop::StopSignals;
use crate::cli::driver::Driver;
use crate::model::settings::Origin;
use crate::model::{HostEvent, HostState};
use crate::study::{Bench, Halt, Moved, Reports, Trial};
use crate::wire::Command;
use crate::wire::power::PowerSample;
use crate::wire::probe::{Failure, Method, Outcome, Probe};
use crate::wire::script::{Clock, Rank, ScriptCommand};

/// How much longer than planned a script may take, since a slow network makes a round long.
const OVERRUN: Duration = Duration::from_secs(120);
/// For anything that an agent does at once.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Live<'a> {
    driver: &'a mut Driver,
    roster: Roster,
    names: Vec<String>,
    began: Instant,
    cap: Duration,
    signals: StopSignals,
    progress: Progress,
    heard: Heard,
    scripts_sent: u32,
    trials_run: u32,
    /// The hosts whose clock may be low.
    lowered: Vec<Rank>,
}

impl<'a> Live<'a> {
    pub fn new(
        driver: &'a mut Driver,
        roster: Roster,
        cap: Duration,
        signals: StopSignals,
        progress: Progress,
    ) -> Self {
        let name = |host: &_| driver.cluster().name(*host).to_owned();
        Self {
            names: roster.hosts.iter().map(name).collect(),
            driver,
            roster,
            began: Instant::now(),
            cap,
            signals,
            progress,
            heard: Heard::default(),
            scripts_sent: 0,
            trials_run: 0,
            lowered: Vec::new(),
        }
    }

    /// After a halt, puts back the clocks that it can, and warns of the others.
    pub async fn abandon(&mut self) -> Option<String> {
        let lowered = self.lowered.clone();
        let alive = |host: &Rank| self.driver.cluster()[self.roster.hosts[*host]].is_up();
        let alive: Vec<_> = lowered.iter().copied().filter(alive).collect();
        self.order_clock(&alive, Clock::Normal);
        let until = Instant::now() + PATIENCE;
        while self.heard.clocks.len() < alive.len() && Instant::now() < until {
            if self.listen().await.is_err() {
                break;
            }
        }
        let unsure = lowered
            .iter()
            .filter(|host| self.heard.clocks.get(host) != Some(&Ok(())));
        let unsure: Vec<_> = unsure.map(|host| self.roster.hosts[*host]).collect();
        let names = self.driver.cluster().names(&unsure);
        (!unsure.is_empty())
            .then(|| format!("The clock of {names} may still be low: run `fabtop clean` on it."))
    }

    /// Takes in the news of a moment.
    async fn listen(&mut self) -> Result<(), Halt> {
        self.progress.advance(self.began.elapsed());
        let (heard, hosts) = (&mut self.heard, &self.roster.hosts);
        let step = self.driver.step_with(|host, news| {
            if let (Ok(rank), HostEvent::Message(message)) = (hosts.binary_search(&host), news) {
                heard.note(rank, message);
            }
        });
        tokio::select! {
            biased;
            () = self.signals.received() => Err(Halt::Interrupted),
            stepped = step => stepped.map_err(|error| Halt::Failed(error.to_string())),
        }
    }

    /// Whether `done` came true in time. A lost host ends the wait, and the study.
    async fn wait(&mut self, most: Duration, done: impl Fn(&Heard) -> bool) -> Result<bool, Halt> {
        let until = Instant::now() + most;
        while !done(&self.heard) && Instant::now() < until {
            self.idle().await?;
        }
        Ok(done(&self.heard))
    }

    async fn require(&mut self, most: Duration, done: impl Fn(&Heard) -> bool) -> Result<(), Halt> {
        let silent = || Halt::Failed(format!("an agent gave no answer in {} s", most.as_secs()));
        self.wait(most, done)
            .await?
            .then_some(())
            .ok_or_else(silent)
    }

    fn send(&mut self, host: Rank, command: ScriptCommand) {
        self.driver
            .send(self.roster.hosts[host], Command::Script(command));
    }

    fn order_clock(&mut self, hosts: &[Rank], clock: Clock) {
        self.heard.clocks.clear();
        for host in hosts {
            self.send(*host, ScriptCommand::SetClock(clock));
        }
    }
}

impl Bench for Live<'_> {
    fn hosts(&self) -> &[String] {
        &self.names
    }

    fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    fn cap(&self) -> Duration {
        self.cap
    }

    fn announce(&mut self, stage: &str) {
        self.progress.announce(stage);
    }

    async fn run(&mut self, trial: &Trial) -> Result<Reports, Halt> {
        self.run_trial(trial).await
    }

    fn power(&self, host: Rank) -> &[PowerSample] {
        self.heard.power.get(&host).map_or(&[], Vec::as_slice)
    }

    async fn idle(&mut self) -> Result<(), Halt> {
        let listened = self.listen().await;
        for (host, name) in self.roster.hosts.iter().zip(&self.names) {
            if let HostState::Down { reason, .. } = &self.driver.cluster()[*host].state {
                return Err(Halt::Failed(format!("{name} was lost: {reason}")));
            }
        }
        listened
    }

    async fn set_clock(&mut self, clock: Clock) -> Result<Result<(), String>, Halt> {
        // Local agents share their CPUs.
        let local = self.driver.cluster().settings.origin == Origin::Local;
        let hosts: Vec<_> = (0..if local { 1 } else { self.names.len() }).collect();
        self.lowered.clone_from(&hosts);
        self.order_clock(&hosts, clock);
        self.require(PATIENCE, |heard| heard.clocks.len() == hosts.len())
            .await?;
        for (host, set) in &self.heard.clocks {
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
        self.roster.rdma(self.driver.cluster(), from, to).is_some()
    }

    async fn rdma_burst(&mut self, from: Rank, to: Rank) -> Result<Result<Moved, String>, Halt> {
        let cluster = self.driver.cluster();
        let (route, rdma) = (
            self.roster.route(cluster, from, to),
            self.roster.rdma(cluster, from, to),
        );
        let Some((route, rdma)) = route.zip(rdma) else {
            return Ok(Err("the RDMA port is gone".to_owned()));
        };
        let probe = Probe {
            route,
            patience: PATIENCE,
            method: Method::RdmaBandwidth(rdma),
            limit: None,
        };
        self.driver.send(
            self.roster.hosts[from],
            Command::Probe(RDMA_PROBE, Box::new(probe)),
        );
        self.require(OVERRUN, |heard| heard.outcome.is_some())
            .await?;
        let outcome = self.heard.outcome.take();
        Ok(outcome
            .ok_or_else(|| "no answer".to_owned())
            .and_then(moved))
    }
}

fn moved(outcome: Outcome) -> Result<Moved, String> {
    match outcome.result {
        Ok(_) => Ok(Moved {
            bytes: outcome.traffic,
            elapsed: outcome.load,
        }),
        Err(Failure::Blocked(protocol)) => Err(format!("no answer over {protocol}")),
        Err(Failure::NoRoute) => Err("there is no route".to_owned()),
        Err(Failure::OverLimit) => Err("the probe ran over its limit".to_owned()),
        Err(Failure::Error(reason)) => Err(reason),
    }
}
