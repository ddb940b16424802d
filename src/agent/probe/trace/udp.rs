//! Asks one hop of a UDP flow, with a request that carries its own TTL as its round.

use std::io;
use std::time::Instant;

use socket2::SockRef;

use super::hops::{Answer, HopSearch};
use super::set_ttl;
use crate::agent::probe::icmp;
use crate::agent::probe::traffic_meter::TrafficMeter;
use crate::agent::probe::train::{Quote, ReplyKind, RequestKind, UdpFlow};
use crate::wire::probe::Route;

/// Returns once the hop has answered. Late answers of earlier hops are recorded meanwhile.
pub fn ask(
    flow: &UdpFlow<'_>,
    meter: &TrafficMeter,
    route: &Route,
    ttl: u8,
    deadline: Instant,
    search: &mut HopSearch,
) -> io::Result<()> {
    set_ttl(&SockRef::from(flow), route, ttl)?;
    let request = RequestKind::Counts { round: ttl.into() };
    // A call also fails, once, for an ICMP error that has just arrived. The error stays queued.
    flow.send(request).or_else(|_| flow.send(request))?;
    while search.is_waiting() && Instant::now() < deadline {
        flow.wait(deadline)?;
        for error in icmp::take_errors(flow)? {
            meter.received_icmp_error(error.quote.len());
            match flow.identify(&error.quote) {
                Quote::Own(RequestKind::Counts { round }) => {
                    record(search, round, error.kind.into());
                }
                Quote::TooShort => search.record_unmatched(error.kind.into()),
                Quote::Own(_) | Quote::Foreign => {}
            }
        }
        for (reply, _) in flow.replies().unwrap_or_default() {
            if let ReplyKind::Counts { round, .. } = reply {
                record(search, round, Answer::Peer);
            }
        }
    }
    Ok(())
}

fn record(search: &mut HopSearch, round: u16, answer: Answer) {
    if let Ok(ttl) = round.try_into() {
        search.record(ttl, answer);
    }
}
