//! Gives a study's scheduler the running agents, Ctrl-C and the progress bar.

use std::io;
use std::time::Duration;

use color_eyre::Result;

use super::progress::Progress;
use crate::cli::check::stop::StopSignals;
use crate::cli::driver::Driver;
use crate::model::{Cluster, HostEvent, HostId};
use crate::study::{Abort, Agents};
use crate::text::counted;
use crate::wire::{Command, Message};

pub struct RunningAgents<'a> {
    driver: &'a mut Driver,
    signals: StopSignals,
    pub progress: Progress,
}

impl<'a> RunningAgents<'a> {
    pub fn new(driver: &'a mut Driver, progress: Progress) -> io::Result<Self> {
        let signals = StopSignals::catch()?;
        Ok(Self {
            driver,
            signals,
            progress,
        })
    }

    /// Waits until every agent is ready or has failed. A signal or the `deadline` aborts that.
    pub async fn wait_until_ready(
        &mut self,
        deadline: Option<Duration>,
    ) -> Result<Result<(), Abort>> {
        let hosts = counted(self.cluster().hosts().len(), "host");
        self.announce(&format!("starting agents on {hosts}"));
        while !self.driver.is_finished() {
            if deadline.is_some_and(|deadline| self.elapsed() >= deadline) {
                return Ok(Err(Abort::OutOfTime));
            }
            tokio::select! {
                biased;
                () = self.signals.received() => return Ok(Err(Abort::Interrupted)),
                stepped = self.driver.step() => stepped?,
            }
        }
        Ok(Ok(()))
    }
}

impl Agents for RunningAgents<'_> {
    fn cluster(&self) -> &Cluster {
        self.driver.cluster()
    }

    fn elapsed(&self) -> Duration {
        self.driver.now().since_start()
    }

    fn send(&mut self, host: HostId, command: Command) {
        self.driver.send(host, command);
    }

    async fn receive(&mut self, mut on_message: impl FnMut(HostId, &Message)) -> Result<(), Abort> {
        self.progress.advance(self.elapsed());
        let step = self.driver.step_with(|host, event| {
            if let HostEvent::Message(message) = event {
                on_message(host, message);
            }
        });
        tokio::select! {
            biased;
            () = self.signals.received() => Err(Abort::Interrupted),
            stepped = step => stepped.map_err(|error| Abort::Failed(error.to_string())),
        }
    }

    fn announce(&mut self, stage: &str) {
        self.progress.advance(self.elapsed());
        self.progress.announce(stage);
    }
}
