//! Reads the hosts' whole-node power from the head: over Redfish, or from `--power-command`.

mod command;
mod redfish;

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

pub use self::redfish::{Redfish, RedfishOptions};
use crate::model::power::NodeReading;
use crate::model::{HostId, HostSpec, Note};
use crate::wire::power::PowerSource;

/// How long the end of a run waits for the BMCs' logouts.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// Sources drop a request now and then, so a figure stands through this many failures in a row.
const TOLERATED_FAILURES: u8 = 2;

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub redfish: Option<Redfish>,
    pub command: Option<String>,
}

#[derive(Debug)]
pub enum PowerUpdate {
    Reading(HostId, NodeReading),
    Note(Note),
}

/// A task for each BMC, and one for the command.
pub struct Pollers {
    tasks: JoinSet<()>,
    updates: mpsc::UnboundedReceiver<PowerUpdate>,
    sender: mpsc::UnboundedSender<PowerUpdate>,
    stopping: watch::Sender<bool>,
}

/// A task's side of [`Pollers`].
#[derive(Clone)]
struct PollContext {
    period: Duration,
    updates: mpsc::UnboundedSender<PowerUpdate>,
    stopping: watch::Receiver<bool>,
}

/// How many more failures a host's last figure stands through.
#[derive(Clone, Default)]
struct FailuresLeft(u8);

impl FailuresLeft {
    /// Counts an answer. True for a failure that is not to be reported yet.
    fn tolerates(&mut self, has_figure: bool) -> bool {
        let is_tolerated = !has_figure && self.0 > 0;
        self.0 = match has_figure {
            true => TOLERATED_FAILURES,
            false => self.0.saturating_sub(1),
        };
        is_tolerated
    }
}

impl Default for Pollers {
    fn default() -> Self {
        let (sender, updates) = mpsc::unbounded_channel();
        Self {
            tasks: JoinSet::new(),
            updates,
            sender,
            stopping: watch::Sender::new(false),
        }
    }
}

impl Pollers {
    pub fn start(&mut self, hosts: &[HostSpec], sources: &Sources, period: Duration) {
        let context = PollContext {
            period,
            updates: self.sender.clone(),
            stopping: self.stopping.subscribe(),
        };
        for (host, bmc) in sources.redfish.iter().flat_map(Redfish::bmcs) {
            context.report(host, NodeReading::pending(PowerSource::Redfish));
            self.tasks.spawn(bmc.poll(host, context.clone()));
        }
        if let Some(line) = sources.command.clone() {
            for host in HostId::all(hosts.len()) {
                context.report(host, NodeReading::pending(PowerSource::Command));
            }
            let names = hosts.iter().map(|host| host.name.clone()).collect();
            self.tasks.spawn(command::poll(line, names, context));
        }
    }

    pub fn try_next(&mut self) -> Option<PowerUpdate> {
        self.updates.try_recv().ok()
    }

    /// Logs out of the BMCs, and ends the command.
    pub async fn stop(&mut self) {
        self.stopping.send_replace(true);
        let all_ended = async { while self.tasks.join_next().await.is_some() {} };
        // A BMC that doesn't answer ends the session by itself.
        let _ = tokio::time::timeout(STOP_TIMEOUT, all_ended).await;
    }
}

impl PollContext {
    fn send(&self, update: PowerUpdate) {
        // It fails only once the run is over.
        let _ = self.updates.send(update);
    }

    fn report(&self, host: HostId, reading: NodeReading) {
        self.send(PowerUpdate::Reading(host, reading));
    }

    fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    /// `None` if the run ends first.
    async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut stopping = self.stopping.clone();
        tokio::select! {
            biased;
            _ = stopping.wait_for(|&is_stopping| is_stopping) => None,
            done = work => Some(done),
        }
    }
}
