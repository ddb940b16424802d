//! The sending end of an RDMA probe: has the peer start a server, and runs the client against it.

use std::io::{self, ErrorKind};
use std::slice;
use std::time::{Duration, Instant};

use super::perftest::{DEADLINE, Perftest, Test};
use super::talk::{Order, Report, Talk};
use super::{memlock, printout};
use crate::agent::probe::greeting::Purpose;
use crate::agent::probe::meter::Meter;
use crate::agent::probe::{dial, failure};
use crate::agent::{Context, program};
use crate::wire::probe::{Failure, Probe, Rdma};

/// The server's head start, and the pause before each new try.
const PAUSE: Duration = Duration::from_millis(50);
/// For the peer's agent to find perftest and start it.
const START_UP: Duration = Duration::from_secs(3);

/// Runs one test, and gives what `read` finds in the client's printout.
pub fn run<T>(
    context: &Context,
    meter: &Meter,
    probe: &Probe,
    ends: &Rdma,
    test: Test,
    read: impl Fn(&str) -> Option<T>,
) -> Result<T, Failure> {
    let peer = probe.route.target.ip();
    let perftest = Perftest::prepare(test, &ends.local, ends.traffic_class, peer)
        .map_err(|reason| Failure::Error(at_sender(&reason)))?;
    let order = Order {
        test,
        end: ends.remote.clone(),
        traffic_class: ends.traffic_class,
    };
    let mut talk = place(context, probe, &order).map_err(failure::tcp)?;
    let (tcp_port, receivers_version) = match talk.hear(START_UP).map_err(failure::tcp)? {
        Some(Report::Started { tcp_port, version }) => (tcp_port, version),
        Some(Report::Ended(reason)) => return Err(Failure::Error(at_receiver(&reason))),
        None => return Err(Failure::Error(at_receiver("the agent does not answer"))),
    };

    let _loading = context.own_load.begin();
    let deadline = Instant::now() + DEADLINE;
    let mut server_ended = heard_of_end(&mut talk)?;
    loop {
        let mut command = perftest.command(tcp_port);
        command.arg(peer.to_string());
        let printed = program::output(command, deadline.saturating_duration_since(Instant::now()));
        if let Some(result) = printed.as_deref().ok().and_then(&read) {
            meter
                .at_ports(slice::from_ref(&ends.local.port))
                .add(test.traffic());
            return Ok(result);
        }
        if server_ended.is_none() {
            server_ended = heard_of_end(&mut talk)?;
        }
        let early = printed.as_deref().is_ok_and(printout::was_early);
        if !early || server_ended.is_some() {
            let mut reason = blame(printed, server_ended);
            reason.extend(version_mismatch(&perftest.version, &receivers_version));
            return Err(Failure::Error(reason));
        }
    }
}

fn place(context: &Context, probe: &Probe, order: &Order) -> io::Result<Talk> {
    let stream = dial::call(context, &probe.route, Purpose::Rdma, probe.patience)?;
    let mut talk = Talk::new(stream);
    talk.say(order)?;
    Ok(talk)
}

/// Pauses, and gives the server's complaint if it ends meanwhile.
fn heard_of_end(talk: &mut Talk) -> Result<Option<String>, Failure> {
    Ok(match talk.hear(PAUSE).map_err(failure::tcp)? {
        Some(Report::Ended(reason)) => Some(reason),
        Some(Report::Started { .. }) | None => None,
    })
}

/// What to add to the reason for a failure. Most versions work together, so a mismatch alone is none.
fn version_mismatch(sender: &str, receiver: &str) -> Option<String> {
    // A host that is too slow to tell its version gets the benefit of the doubt.
    let is_told = |version: &str| version.starts_with(|first: char| first.is_ascii_digit());
    (sender != receiver && is_told(sender) && is_told(receiver)).then(|| {
        format!(
            "; perftest's version differs, {sender} at the sender and {receiver} at the receiver: \
             try the same on all hosts"
        )
    })
}

/// Why a client that printed this has no result.
fn blame(printed: io::Result<String>, server_ended: Option<String>) -> String {
    let ours = |printed: &str| at_sender(&printout::reason(printed, memlock::limit()));
    match (printed, server_ended) {
        (Ok(printed), Some(theirs)) if printout::was_early(&printed) => at_receiver(&theirs),
        (Ok(printed), Some(theirs)) => format!("{}; {}", ours(&printed), at_receiver(&theirs)),
        (Ok(printed), None) => ours(&printed),
        (Err(error), _) if error.kind() != ErrorKind::TimedOut => {
            at_sender(&format!("perftest cannot run: {error}"))
        }
        (Err(_), Some(theirs)) => at_receiver(&theirs),
        (Err(_), None) => format!(
            "perftest hung, and was ended after {} s: check that RDMA passes between the ports, \
             and that no firewall blocks perftest's TCP port (see --ports)",
            DEADLINE.as_secs()
        ),
    }
}

fn at_sender(reason: &str) -> String {
    format!("at the sender, {reason}")
}

fn at_receiver(reason: &str) -> String {
    format!("at the receiver, {reason}")
}
