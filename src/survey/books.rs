//! The cluster, the planner's digest of it, and what the driver has yet to do about it.

use std::collections::VecDeque;

use super::Action;
use crate::model::{Change, Cluster, HostId, LogTopic, Sentence};
use crate::plan::Presence;
use crate::units::Moment;
use crate::wire::Command;

#[derive(Debug)]
pub struct Books {
    pub cluster: Cluster,
    pub presence: Presence,
    pub actions: VecDeque<Action>,
}

impl Books {
    pub fn open(cluster: Cluster) -> Self {
        Self {
            presence: Presence::new(&cluster),
            cluster,
            actions: VecDeque::new(),
        }
    }

    pub fn change(&mut self, change: Change, now: Moment) {
        self.cluster.apply(&change, now);
        self.presence.follow(&self.cluster, &change);
        self.actions.push_back(Action::Record(change));
    }

    pub fn log(&mut self, topic: LogTopic, text: Sentence, now: Moment) {
        self.change(Change::Log { topic, text }, now);
    }

    pub fn send(&mut self, host: HostId, command: Command) {
        self.actions.push_back(Action::Send(host, command));
    }
}
