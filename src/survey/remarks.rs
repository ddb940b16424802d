//! Notes that come from outside the diagnosis: from the launchers and the driver.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::model::validate::Invalid;
use crate::model::{Cluster, HostId};

/// Launchers may pass on what hosts have said, so the list needs a bound.
const MOST_REMARKS: usize = 32;

#[derive(Debug, Default)]
pub struct Remarks {
    by_text: BTreeMap<String, BTreeSet<HostId>>,
    /// The hosts that have sent an invalid message.
    refused: BTreeSet<HostId>,
}

impl Remarks {
    pub fn add(&mut self, text: String) {
        self.by_text.entry(text).or_default();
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

    pub fn notes(&self, cluster: &Cluster) -> impl Iterator<Item = String> {
        self.by_text.iter().map(|(text, hosts)| {
            match hosts.iter().copied().collect_vec().as_slice() {
                [] => text.clone(),
                hosts => format!("{}: {text}", cluster.names(hosts)),
            }
        })
    }
}
