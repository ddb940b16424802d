//! The one loop that feeds the survey, and does what it asks.

use std::path::Path;

use color_eyre::Result;

use super::config::Config;
use crate::cluster::Cluster;
use crate::inventory::HostId;
use crate::launch::Stay;
use crate::settings::Settings;
use crate::survey::{Mode, Request};
use crate::units::Moment;
use crate::wire::{Command, News};

pub struct Driver(Cluster);

impl Driver {
    /// Begins to log in to the hosts, and to record if that was asked for.
    pub fn start(config: &Config, _mode: Mode, _stay: Stay) -> Result<Self> {
        Ok(Self(Cluster::new(
            config.hosts.clone(),
            config.settings.clone(),
            std::time::SystemTime::now(),
        )))
    }

    /// Watches a simulated cluster, in which faults come and go.
    pub fn demo(
        _size: usize,
        _seed: u64,
        settings: Settings,
        _record: Option<&Path>,
    ) -> Result<Self> {
        Ok(Self(Cluster::new(
            Vec::new(),
            settings,
            std::time::SystemTime::now(),
        )))
    }

    pub fn cluster(&self) -> &Cluster {
        &self.0
    }

    pub fn is_recording(&self) -> bool {
        false
    }

    pub fn now(&self) -> Moment {
        Moment::START
    }

    /// Waits for something to happen, at most a fraction of a second, and deals with it and with
    /// whatever else is ready. Safe to cancel. An error ends the run: no host could be reached, or
    /// `--network` matches no port.
    pub async fn step(&mut self) -> Result<()> {
        self.step_with(|_, _| {}).await
    }

    /// Like `step`, and shows each piece of news to `observer` first.
    pub async fn step_with(&mut self, _observer: impl FnMut(HostId, &News)) -> Result<()> {
        std::future::pending().await
    }

    pub fn request(&mut self, _request: Request) {}

    /// Goes past the survey, for studies.
    pub fn send(&mut self, _host: HostId, _command: Command) {}

    /// In `Mode::Attend`: every host has settled, listens, and is known to be busy or not.
    pub fn is_finished(&self) -> bool {
        false
    }

    /// Ends the agents and the recording, and gives what was learned.
    pub async fn stop(self) -> Cluster {
        self.0
    }
}
