//! RDMA pairs whose loss and MTU are unknown, since their UDP trains got no answer.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::diagnose::locate::readings::RailView;
use crate::model::{HostId, Note, Topic, Transport, sentence};
use crate::plan::Job;
use crate::wire::probe::Measurement;

#[derive(Debug, Default)]
pub struct UdpBlocked {
    /// Receivers, by whether any train has reached them.
    missed: BTreeSet<HostId>,
    reached: BTreeSet<HostId>,
}

impl UdpBlocked {
    /// Records what a finished job measured.
    pub fn observe(&mut self, rail: RailView<'_>, job: Job, measured: Option<&Measurement>) {
        let layout = &rail.cluster[rail.id].layout;
        if let Some(Measurement::Train(train)) = measured
            && layout.transport == Transport::Rdma
            && let Some((near, far)) = layout.ends(job.pair)
            && near.subnet.and(far.subnet).is_some()
        {
            match train.delivery {
                Some(_) => self.reached.insert(job.pair.to),
                None => self.missed.insert(job.pair.to),
            };
        }
    }

    pub fn note(&self, rail: RailView<'_>) -> Option<Note> {
        let hosts = self.missed.difference(&self.reached).copied().collect_vec();
        (!hosts.is_empty()).then(|| {
            let port = &rail.cluster[rail.id].layout.port_name;
            let text = sentence![
                "loss and path MTU towards ",
                rail.cluster.hosts_named(&hosts),
                format!(" on {port} are not tested: RDMA passes, but UDP gets no answer; open a range of ports in the firewall, and pass it to --ports")
            ];
            Note::new(Topic::Loss, text)
        })
    }
}
