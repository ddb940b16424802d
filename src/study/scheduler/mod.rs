//! Runs a study on real agents, within its time limit.

mod participants;
mod replies;
mod scripts;

use std::time::Duration;

pub use self::participants::{Participants, unreachable_hosts};
use self::replies::{RDMA_PROBE, Replies};
use super::{Abort, Conclusion, Reports, StudyKind, StudyOptions, Testbed, Transferred, Trial};
use crate::model::settings::Origin;
use crate::model::{Cluster, HostId, HostState};
use crate::wire::power::PowerSample;
use crate::wire::probe::{Failure, Method, Outcome, Probe, WriteParams};
use crate::wire::script::{CpuFrequency, Rank, ScriptCommand};
use crate::wire::{Command, Message};

/// How much longer than planned a script may take, since a slow network makes a round long.
const OVERRUN_TIMEOUT: Duration = Duration::from_secs(120);
/// For anything that an agent does at once.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// Long, so that the energy of setting a probe up hardly counts.
const RDMA_WRITE: WriteParams = WriteParams {
    duration: Duration::from_millis(500),
    is_one_flow: false,
};

/// The scheduler's connection to running agents, to a clock and to the user.
pub(crate) trait Agents {
    fn cluster(&self) -> &Cluster;

    fn elapsed(&self) -> Duration;

    fn send(&mut self, host: HostId, command: Command);

    /// Waits a fraction of a second at most, and passes on the messages that arrive.
    async fn receive(&mut self, on_message: impl FnMut(HostId, &Message)) -> Result<(), Abort>;

    /// Shows the user what is being measured now.
    fn announce(&mut self, stage: &str);
}

pub(crate) struct Scheduler<'a, A> {
    agents: &'a mut A,
    participants: Participants,
    names: Vec<String>,
    /// By the clock of `agents`.
    deadline: Duration,
    replies: Replies,
    scripts_sent: u32,
    trials_run: u32,
    /// The hosts whose CPU frequency may be low.
    lowered: Vec<Rank>,
}

impl<'a, A: Agents> Scheduler<'a, A> {
    pub fn new(agents: &'a mut A, participants: Participants, deadline: Duration) -> Self {
        Self {
            names: participants.names(agents.cluster()),
            agents,
            participants,
            deadline,
            replies: Replies::default(),
            scripts_sent: 0,
            trials_run: 0,
            lowered: Vec::new(),
        }
    }

    /// What the study found, and why it ended early if it did. Scripts that were cut short run on
    /// until their agents are stopped.
    pub async fn run_study(
        mut self,
        kind: StudyKind,
        options: StudyOptions,
    ) -> (Conclusion, Option<Abort>) {
        let (mut conclusion, abort) = kind.run(options, &mut self).await;
        if let Some(abort) = &abort {
            conclusion
                .missing
                .insert(0, format!("the end of the study: {abort}"));
        }
        conclusion.notes.extend(self.restore_clocks().await);
        conclusion.notes.extend(self.participants.notes);
        (conclusion, abort)
    }

    /// Restores CPU frequencies that are still low, and warns of those that it can't.
    async fn restore_clocks(&mut self) -> Option<String> {
        let lowered = std::mem::take(&mut self.lowered);
        let is_up = |host: &Rank| self.agents.cluster()[self.participants.hosts[*host]].is_up();
        let up: Vec<_> = lowered.iter().copied().filter(is_up).collect();
        self.request_clock(&up, CpuFrequency::Normal);
        let until = self.elapsed() + REPLY_TIMEOUT;
        while self.replies.clocks.len() < up.len() && self.elapsed() < until {
            if self.receive().await.is_err() {
                break;
            }
        }
        let unconfirmed = lowered
            .iter()
            .filter(|host| self.replies.clocks.get(host) != Some(&Ok(())));
        let unconfirmed: Vec<_> = unconfirmed
            .map(|host| self.participants.hosts[*host])
            .collect();
        (!unconfirmed.is_empty()).then(|| {
            let names = self.agents.cluster().names(&unconfirmed);
            format!("The CPU frequency of {names} may still be low: run `fabtop clean` there.")
        })
    }

    async fn receive(&mut self) -> Result<(), Abort> {
        let (replies, hosts) = (&mut self.replies, &self.participants.hosts);
        let on_message = |host, message: &Message| {
            if let Ok(rank) = hosts.binary_search(&host) {
                replies.add(rank, message);
            }
        };
        self.agents.receive(on_message).await
    }

    fn check_time_for(&self, span: Duration) -> Result<(), Abort> {
        (span < self.time_left())
            .then_some(())
            .ok_or(Abort::OutOfTime)
    }

    /// Whether `done` came true in time. A lost host ends the wait, and the study.
    async fn wait(
        &mut self,
        timeout: Duration,
        done: impl Fn(&Replies) -> bool,
    ) -> Result<bool, Abort> {
        let until = self.elapsed() + timeout;
        while !done(&self.replies) && self.elapsed() < until {
            self.idle().await?;
        }
        Ok(done(&self.replies))
    }

    async fn require(
        &mut self,
        timeout: Duration,
        done: impl Fn(&Replies) -> bool,
    ) -> Result<(), Abort> {
        let silent = || {
            Abort::Failed(format!(
                "an agent did not answer within {} s",
                timeout.as_secs()
            ))
        };
        self.wait(timeout, done)
            .await?
            .then_some(())
            .ok_or_else(silent)
    }

    fn send(&mut self, host: Rank, command: ScriptCommand) {
        self.agents
            .send(self.participants.hosts[host], Command::Script(command));
    }

    fn request_clock(&mut self, hosts: &[Rank], clock: CpuFrequency) {
        self.replies.clocks.clear();
        for host in hosts {
            self.send(*host, ScriptCommand::SetFrequency(clock));
        }
    }
}

impl<A: Agents> Testbed for Scheduler<'_, A> {
    fn hosts(&self) -> &[String] {
        &self.names
    }

    fn elapsed(&self) -> Duration {
        self.agents.elapsed()
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(self.elapsed())
    }

    fn announce(&mut self, stage: &str) {
        self.agents.announce(stage);
    }

    async fn run(&mut self, trial: &Trial) -> Result<Reports, Abort> {
        self.run_trial(trial).await
    }

    fn power(&self, host: Rank) -> &[PowerSample] {
        self.replies.power.get(&host).map_or(&[], Vec::as_slice)
    }

    async fn idle(&mut self) -> Result<(), Abort> {
        self.check_time_for(Duration::ZERO)?;
        let received = self.receive().await;
        for (host, name) in self.participants.hosts.iter().zip(&self.names) {
            if let HostState::Down { reason, .. } = &self.agents.cluster()[*host].state {
                return Err(Abort::Failed(format!("{name} was lost: {reason}")));
            }
        }
        received
    }

    async fn set_clock(&mut self, clock: CpuFrequency) -> Result<Result<(), String>, Abort> {
        // Local agents share their CPUs.
        let local = self.agents.cluster().settings().origin == Origin::Local;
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
        if clock == CpuFrequency::Normal {
            self.lowered.clear();
        }
        Ok(Ok(()))
    }

    fn has_rdma(&self, from: Rank, to: Rank) -> bool {
        self.participants
            .rdma(self.agents.cluster(), from, to)
            .is_some()
    }

    async fn rdma_burst(
        &mut self,
        from: Rank,
        to: Rank,
    ) -> Result<Result<Transferred, String>, Abort> {
        self.check_time_for(Duration::ZERO)?;
        let cluster = self.agents.cluster();
        let (route, rdma) = (
            self.participants.route(cluster, from, to),
            self.participants.rdma(cluster, from, to),
        );
        let Some((route, rdma)) = route.zip(rdma) else {
            return Ok(Err("the RDMA port is gone".to_owned()));
        };
        let probe = Probe {
            route,
            timeout: REPLY_TIMEOUT,
            method: Method::RdmaBandwidth(rdma, RDMA_WRITE),
            limit: None,
            source_port: None,
        };
        self.agents.send(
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
        Err(Failure::NoRoute) => Err("the sender has no route to the receiver".to_owned()),
        Err(Failure::OverLimit) => Err("the probe ran over its limit".to_owned()),
        Err(Failure::Error(reason)) => Err(reason),
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use clap::ValueEnum;

    use super::*;
    use crate::sim::{Setup, Simulation, Site};
    use crate::study::simulated::finish;
    use crate::survey::Mode;
    use crate::units::Moment;

    const TICK: Duration = Duration::from_millis(100);

    /// Agents whose trials never end.
    struct StalledAgents {
        cluster: Cluster,
        now: Duration,
    }

    impl Agents for StalledAgents {
        fn cluster(&self) -> &Cluster {
            &self.cluster
        }

        fn elapsed(&self) -> Duration {
            self.now
        }

        fn send(&mut self, _: HostId, _: Command) {}

        async fn receive(&mut self, _: impl FnMut(HostId, &Message)) -> Result<(), Abort> {
            self.now += TICK;
            Ok(())
        }

        fn announce(&mut self, _: &str) {}
    }

    #[test]
    fn a_trial_that_never_ends_is_cut_off_at_the_deadline() {
        let site = Site {
            hosts: 3,
            ..Site::default()
        };
        let setup = Setup::new(site, Vec::new(), 1);
        let mut simulation = Simulation::new(setup, Mode::SetupOnly, SystemTime::UNIX_EPOCH);
        simulation
            .run_until(Moment::START + Duration::from_secs(60))
            .unwrap();
        let deadline = Duration::from_secs(20);
        for &kind in StudyKind::value_variants() {
            let cluster = simulation.survey().cluster().clone();
            let participants = Participants::choose(kind, &cluster).unwrap();
            let mut agents = StalledAgents {
                cluster,
                now: Duration::ZERO,
            };
            let scheduler = Scheduler::new(&mut agents, participants, deadline);
            let (conclusion, abort) = finish(scheduler.run_study(kind, StudyOptions::default()));
            assert_eq!(
                (abort, agents.now),
                (Some(Abort::OutOfTime), deadline),
                "{kind}"
            );
            assert_eq!(
                conclusion.missing[0],
                "the end of the study: --max-time ran out"
            );
        }
    }
}
