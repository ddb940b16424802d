//! ClusterShell's groups. Sites define them with shell commands, so only `nodeset` knows them.

use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::input::file::{MAX_HOST_FILE, read_stream};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The names in a group, or why there are none.
pub(super) fn members(group: &str) -> Result<String, String> {
    let mut nodeset = Command::new("nodeset")
        .args(["-e", &format!("@{group}")])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => "ClusterShell's nodeset is not installed".to_owned(),
            _ => format!("nodeset does not start: {error}"),
        })?;
    let pipes = nodeset.stdout.take().zip(nodeset.stderr.take());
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
        let _ = nodeset.kill();
    }
    let succeeded = nodeset.wait().is_ok_and(|status| status.success());
    match output {
        Ok((names, _)) if succeeded && !names.trim().is_empty() => Ok(names),
        Ok((_, errors)) => match errors.trim().lines().last() {
            Some(message) => Err(format!("nodeset says: {message}")),
            None => Err("nodeset gives no hosts for it".to_owned()),
        },
        Err(_) => Err(format!("nodeset gave no list within {TIMEOUT:?}")),
    }
}
