//! Notes that come from outside the diagnosis: from the launchers and the driver.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::validate::Invalid;
use crate::model::{Cluster, HostId, Note, Sentence, Topic, sentence};

/// Launchers may pass on what hosts have said, so the list needs a bound.
const MOST_REMARKS: usize = 32;

#[derive(Debug, Default)]
pub struct Notes {
    of_run: Vec<Note>,
    by_text: BTreeMap<String, BTreeSet<HostId>>,
    /// The hosts that have sent an invalid message.
    refused: BTreeSet<HostId>,
}

impl Notes {
    pub fn add(&mut self, note: Note) {
        self.of_run.push(note);
    }

    pub fn add_for(&mut self, host: HostId, text: String) {
        if self.by_text.len() < MOST_REMARKS || self.by_text.contains_key(&text) {
            self.by_text.entry(text).or_default().insert(host);
        }
    }

    /// Only a host's first is told. The reasons are few, so they need no bound.
    pub fn add_refusal(&mut self, host: HostId, invalid: &Invalid) {
        if self.refused.insert(host) {
            let hosts = self.by_text.entry(invalid.reason()).or_default();
            hosts.insert(host);
        }
    }

    pub fn notes(&self, cluster: &Cluster) -> impl Iterator<Item = Note> {
        let of_hosts = self.by_text.iter().map(|(text, hosts)| {
            let hosts = cluster.hosts_named(&hosts.iter().copied().collect_vec());
            Note::new(
                Topic::Hosts,
                sentence![hosts, ": ", Sentence::private(text)],
            )
        });
        self.of_run.iter().cloned().chain(of_hosts)
    }
}
