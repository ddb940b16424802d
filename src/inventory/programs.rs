//! Hosts that another program names: ClusterShell's groups, and Slurm's jobs and partitions.

use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use itertools::Itertools;

use super::{ListedHost, expand};
use crate::input::file::{MAX_HOST_FILE, read_stream};
use crate::input::{BadInput, quoted};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The names in a ClusterShell group. Sites define groups with shell commands, so only `nodeset` knows them.
pub(super) fn clustershell_group(group: &str) -> Result<String, String> {
    hosts_printed_by("nodeset", &["-e", &format!("@{group}")])
}

/// The hosts of a Slurm job, which may have ended.
pub fn slurm_job(id: &str) -> Result<Vec<ListedHost>, BadInput> {
    let job = format!("--jobs={id}");
    let current = hosts_printed_by(
        "squeue",
        &["--noheader", "--all", "--states=all", "--format=%N", &job],
    );
    let lists = current.or_else(|why| {
        let flags = [
            "--noheader",
            "--allusers",
            "--allocations",
            "--parsable2",
            "--format=NodeList",
            &job,
        ];
        let recorded = hosts_printed_by("sacct", &flags).ok();
        recorded
            .filter(|lists| !lists.contains("None assigned"))
            .ok_or(why)
    });
    slurm_hosts(
        lists,
        &format!("job {}", quoted(id)),
        "give a job that has started; `squeue` lists them",
    )
}

pub fn slurm_partition(name: &str) -> Result<Vec<ListedHost>, BadInput> {
    let partition = format!("--partition={name}");
    let lists = hosts_printed_by("sinfo", &["--noheader", "--format=%N", &partition]);
    slurm_hosts(
        lists,
        &format!("partition {}", quoted(name)),
        "`sinfo` lists the partitions",
    )
}

fn slurm_hosts(
    lists: Result<String, String>,
    what: &str,
    remedy: &str,
) -> Result<Vec<ListedHost>, BadInput> {
    let lists = lists.map_err(|why| {
        BadInput::new(
            format!("can't get the hosts of Slurm's {what}: {why}"),
            remedy,
        )
    })?;
    expand(&lists.split_whitespace().join(","))
}

/// What a program prints, or why it names no host.
fn hosts_printed_by(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => format!("{program} is not installed"),
            _ => format!("{program} does not start: {error}"),
        })?;
    let pipes = child.stdout.take().zip(child.stderr.take());
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let (stdout, stderr) = pipes?;
        let names = read_stream(stdout, MAX_HOST_FILE).ok()?;
        let errors = read_stream(stderr, MAX_HOST_FILE).unwrap_or_default();
        sender.send((names, errors)).ok()
    });
    let output = receiver.recv_timeout(TIMEOUT);
    if output.is_err() {
        // It may have ended by itself meanwhile.
        let _ = child.kill();
    }
    let succeeded = child.wait().is_ok_and(|status| status.success());
    match output {
        Ok((names, _)) if succeeded && !names.trim().is_empty() => Ok(names),
        Ok((_, errors)) => match errors.trim().lines().last() {
            Some(message) => Err(format!("{program} says: {message}")),
            None => Err(format!("{program} gives no hosts for it")),
        },
        Err(_) => Err(format!("{program} gave no list within {TIMEOUT:?}")),
    }
}
