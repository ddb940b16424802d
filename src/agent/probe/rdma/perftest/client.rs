//! Has the peer start a perftest server, and runs the client against it.

use std::io::{self, ErrorKind};
use std::slice;
use std::time::{Duration, Instant};

use super::command::{Perftest, PerftestKind, TEST_TIMEOUT};
use super::output;
use super::server::ServerStatus;
use crate::agent::framed::FramedSocket;
use crate::agent::probe::failure;
use crate::agent::probe::rdma::{
    RdmaSender, Request, SETUP_TIMEOUT, at_receiver, at_sender, receiver_failed,
    receiver_is_silent, sender_failed,
};
use crate::agent::{rlimit, subprocess};
use crate::wire::probe::Failure;

/// How long the server gets to start listening, and the pause before each retry.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// Runs one test, and returns what `read` finds in the client's output.
pub fn run<T>(
    sender: &RdmaSender<'_>,
    test: PerftestKind,
    read: impl Fn(&str) -> Option<T>,
) -> Result<T, Failure> {
    let (ends, peer) = (sender.with_partition()?, sender.probe.route.target.ip());
    let perftest = Perftest::prepare(test, &ends, peer).map_err(sender_failed)?;
    let mut control = sender.request(&Request::Perftest(ends.reversed(), test))?;
    let (tcp_port, receivers_version) = match control.poll(SETUP_TIMEOUT).map_err(failure::tcp)? {
        Some(ServerStatus::Started { tcp_port, version }) => (tcp_port, version),
        Some(ServerStatus::Ended(reason)) => return Err(receiver_failed(reason)),
        None => return Err(receiver_is_silent()),
    };

    let _load = sender.context.own_load.begin();
    let deadline = Instant::now() + TEST_TIMEOUT;
    let mut server_ended = poll_server(&mut control)?;
    loop {
        let mut command = perftest.command(tcp_port);
        command.arg(peer.to_string());
        let output =
            subprocess::output(command, deadline.saturating_duration_since(Instant::now()));
        if let Some(result) = output.as_deref().ok().and_then(&read) {
            (sender
                .meter
                .on_ports(slice::from_ref(&sender.ends.local.port)))
            .add(test.traffic());
            return Ok(result);
        }
        if server_ended.is_none() {
            server_ended = poll_server(&mut control)?;
        }
        let early = output.as_deref().is_ok_and(output::could_not_connect);
        if !early || server_ended.is_some() {
            let mut reason = failure_reason(output, server_ended);
            reason.extend(version_mismatch(&perftest.version, &receivers_version));
            return Err(Failure::Error(reason));
        }
    }
}

/// Waits for `RETRY_INTERVAL`, and returns the server's error if the server exits meanwhile.
fn poll_server(control: &mut FramedSocket) -> Result<Option<String>, Failure> {
    Ok(match control.poll(RETRY_INTERVAL).map_err(failure::tcp)? {
        Some(ServerStatus::Ended(reason)) => Some(reason),
        Some(ServerStatus::Started { .. }) | None => None,
    })
}

/// A suffix for a failure's reason. Most versions work together, so a mismatch alone is no failure.
fn version_mismatch(sender: &str, receiver: &str) -> Option<String> {
    // A version is "unknown" where `ib_write_bw -V` timed out.
    let is_known = |version: &str| version.starts_with(|first: char| first.is_ascii_digit());
    (sender != receiver && is_known(sender) && is_known(receiver)).then(|| {
        format!(
            "; perftest's version differs, {sender} at the sender and {receiver} at the receiver: \
             install the same version on all hosts"
        )
    })
}

/// Why a client with this output has no result.
fn failure_reason(output: io::Result<String>, server_ended: Option<String>) -> String {
    let ours = |output: &str| at_sender(&output::reason(output, rlimit::memlock()));
    match (output, server_ended) {
        (Ok(output), Some(theirs)) if output::could_not_connect(&output) => at_receiver(&theirs),
        (Ok(output), Some(theirs)) => format!("{}; {}", ours(&output), at_receiver(&theirs)),
        (Ok(output), None) => ours(&output),
        (Err(error), _) if error.kind() != ErrorKind::TimedOut => {
            at_sender(&format!("perftest cannot run: {error}"))
        }
        (Err(_), Some(theirs)) => at_receiver(&theirs),
        (Err(_), None) => format!(
            "perftest hung, and was killed after {} s: check that RDMA passes between the ports, \
             and that no firewall blocks perftest's TCP port (see --ports)",
            TEST_TIMEOUT.as_secs()
        ),
    }
}
