//! Asks Slurm, where it is installed, which nodes are drained or down. It never changes a node's state.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::time::Duration;

use itertools::Itertools;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::hostlist::{is_same_host, short_name};
use crate::launch::query_slurm;
use crate::model::{HostId, HostSpec, SlurmState};

const PERIOD: Duration = Duration::from_mins(1);
const TIMEOUT: Duration = Duration::from_secs(10);
/// How the states of a node that takes no jobs begin.
const OUT_OF_SERVICE: [&str; 4] = ["drain", "down", "fail", "inval"];

pub type SlurmStates = HashMap<HostId, SlurmState>;

/// Asks again and again, until the receiver is dropped. The last states stand through a failure.
pub fn watch(hosts: &[HostSpec]) -> mpsc::Receiver<SlurmStates> {
    let names = hosts.iter().map(|host| host.name.clone()).collect_vec();
    let mut sinfo = Command::new("sinfo");
    sinfo.args(["--noheader", "--all", "--Node", "--format=%N|%T|%E"]);
    poll(sinfo, names, PERIOD)
}

fn poll(mut sinfo: Command, hosts: Vec<String>, period: Duration) -> mpsc::Receiver<SlurmStates> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut states = SlurmStates::new();
        loop {
            let table = query_slurm(&mut sinfo, TIMEOUT).await;
            if let Ok(table) = &table {
                states = parse(table, &hosts);
            }
            let is_absent = table.is_err_and(|error| error.kind() == ErrorKind::NotFound);
            if sender.send(states.clone()).await.is_err() || is_absent {
                return;
            }
            sleep(period).await;
        }
    });
    receiver
}

fn parse(table: &str, hosts: &[String]) -> SlurmStates {
    let rows = table
        .lines()
        .filter_map(|line| line.splitn(3, '|').collect_tuple());
    let rows = rows.filter(|(_, state, _)| OUT_OF_SERVICE.iter().any(|it| state.starts_with(it)));
    let rows = rows.into_group_map_by(|(node, ..)| short_name(node));
    let state_of = |(host, name): (HostId, &String)| {
        let (_, state, reason) = rows
            .get(&short_name(name))?
            .iter()
            .find(|(node, ..)| is_same_host(node, name))?;
        let state = SlurmState {
            // A mark such as `*` follows for a node that doesn't respond.
            state: state
                .trim_end_matches(|c: char| !c.is_alphabetic())
                .to_owned(),
            reason: Some(reason.trim().to_owned()).filter(|it| !it.is_empty() && it != "none"),
        };
        Some((host, state))
    };
    HostId::all(hosts.len())
        .zip(hosts)
        .filter_map(state_of)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_drained_node_stays_so_while_the_controller_is_down() {
        let dir = tempfile::tempdir().unwrap();
        let script = "echo >>calls; case $(wc -l <calls) in
            1) echo 'n1|drained|none' ;; 2) exit 1 ;; *) echo 'n1|idle|none' ;; esac";
        let mut sinfo = Command::new("sh");
        sinfo.args(["-c", script]).current_dir(&dir);
        let mut answers = poll(sinfo, vec!["n1".to_owned()], Duration::ZERO);
        for drained in [1, 1, 0] {
            assert_eq!(answers.recv().await.unwrap().len(), drained);
        }
    }

    #[test]
    fn only_nodes_that_take_no_jobs_have_a_state() {
        let table = "n1|idle|none\nn2|drained|bad NIC | ticket 7\nn3|down*|Not responding\nn4|draining|none\n";
        let hosts = ["n1", "n2.example", "n3", "n4", "n5"].map(str::to_owned);
        let states = parse(table, &hosts);
        let shown = HostId::all(5).map(|host| {
            states
                .get(&host)
                .map(ToString::to_string)
                .unwrap_or_default()
        });
        assert_eq!(
            shown.collect_vec(),
            [
                "",
                "drained (bad NIC | ticket 7)",
                "down (Not responding)",
                "draining",
                ""
            ]
        );
    }
}
