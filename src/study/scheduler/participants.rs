//! Which hosts take part in a study, and how they reach each other.

use color_eyre::eyre::eyre;
use color_eyre::{Result, Section};

use crate::model::{Cluster, HostId, HostState, Pair, RailId};
use crate::study::StudyKind;
use crate::text::counted;
use crate::wire::probe::{Rdma, Route};
use crate::wire::script::Rank;

pub struct Participants {
    /// A study takes one rail: the first that works. `--network` chooses another.
    rail: RailId,
    /// By rank.
    pub hosts: Vec<HostId>,
    /// Who was left out, and why.
    pub notes: Vec<String>,
}

impl Participants {
    /// The first hosts that can take part. Too few, or busy ones, are an error.
    pub fn choose(kind: StudyKind, cluster: &Cluster) -> Result<Self> {
        let mut notes = unreachable_hosts(cluster);
        let up = cluster.host_ids().filter(|host| cluster[*host].is_up());
        let works = |rail: &RailId| {
            up.clone()
                .filter(|host| listens(cluster, *rail, *host))
                .nth(1)
                .is_some()
        };
        let rail = cluster.rail_ids().find(works).unwrap_or(RailId(0));
        let (mut hosts, not_listening): (Vec<_>, Vec<_>) =
            up.partition(|host| listens(cluster, rail, *host));
        if !not_listening.is_empty() {
            let names = cluster.names(&not_listening);
            notes.push(format!(
                "Left out {names}: link down, or agent not listening, on this rail."
            ));
        }
        Self::check_count(kind, hosts.len(), &notes)?;

        let most = *kind.hosts().end();
        if hosts.len() > most {
            let spare = cluster.names(&hosts.split_off(most));
            notes.push(format!(
                "Left out {spare}: this study uses at most {most} hosts."
            ));
        }
        if !cluster.settings().force_load {
            refuse_busy(cluster, &hosts)?;
        }
        let participants = Self { rail, hosts, notes };
        Ok(participants.noting_other_ports(cluster))
    }

    fn noting_other_ports(mut self, cluster: &Cluster) -> Self {
        let attachments = cluster[self.rail].layout.attachments(self.hosts[0]);
        if let Some(end) = attachments.iter().find(|end| end.endpoint.port != end.port) {
            let (port, used) = (&end.port, &end.endpoint.port);
            self.notes
                .push(format!("{port} has no IP address, so TCP ran over {used}."));
        }
        self
    }

    /// By rank.
    pub fn names(&self, cluster: &Cluster) -> Vec<String> {
        let name = |host: &HostId| cluster.name(*host).to_owned();
        self.hosts.iter().map(name).collect()
    }

    pub fn network(&self, cluster: &Cluster) -> String {
        cluster[self.rail].layout.to_string()
    }

    pub fn route(&self, cluster: &Cluster, from: Rank, to: Rank) -> Option<Route> {
        cluster.route(self.rail, Pair::new(self.hosts[from], self.hosts[to]))
    }

    pub fn rdma(&self, cluster: &Cluster, from: Rank, to: Rank) -> Option<Rdma> {
        cluster.rdma(self.rail, Pair::new(self.hosts[from], self.hosts[to]))
    }

    /// Too few hosts are an error, with the notes on those `left_out`.
    pub fn check_count(kind: StudyKind, count: usize, left_out: &[String]) -> Result<()> {
        let least = *kind.hosts().start();
        if count >= least {
            return Ok(());
        }
        let (has, why) = (counted(count, "host"), kind.why_that_many_hosts());
        let error = eyre!("the {kind} study needs at least {least} hosts and has {has}: {why}");
        let error = left_out
            .iter()
            .fold(error, |error, note| error.note(note.clone()));
        Err(error.suggestion(format!(
            "add hosts with -w, or try it on this machine with --local {least}"
        )))
    }
}

/// A line for each reason why hosts were never reached.
pub fn unreachable_hosts(cluster: &Cluster) -> Vec<String> {
    let reason = |host: HostId| match &cluster[host].state {
        HostState::Down {
            reason,
            lost: false,
        } => Some(reason),
        _ => None,
    };
    let line =
        |(reason, hosts): (_, Vec<_>)| format!("Left out {}: {reason}", cluster.names(&hosts));
    cluster.hosts_by(reason).map(line).collect()
}

fn listens(cluster: &Cluster, rail: RailId, host: HostId) -> bool {
    let rail = cluster.rails().get(rail.index());
    let mut ends = rail.iter().flat_map(|rail| rail.layout.attachments(host));
    ends.any(|end| {
        let has_link = cluster[host]
            .port(&end.port)
            .is_some_and(|port| port.facts.link.up);
        has_link && cluster[host].listener(end.endpoint.address).is_some()
    })
}

fn refuse_busy(cluster: &Cluster, hosts: &[HostId]) -> Result<()> {
    let busy = hosts
        .iter()
        .filter_map(|host| Some((*host, cluster[*host].busy.as_ref()?)));
    let (busy, reasons): (Vec<_>, Vec<_>) = busy.unzip();
    let Some((first, reason)) = busy.first().zip(reasons.first()) else {
        return Ok(());
    };
    let (names, first) = (cluster.names(&busy), cluster.name(*first));
    Err(eyre!(
        "a study would slow the jobs on busy hosts: {names} (on {first}, {reason})"
    ))
    .suggestion("exclude them with -x, or load them anyway with --force-load")
}
