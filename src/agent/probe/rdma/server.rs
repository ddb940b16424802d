//! The receiving end of an RDMA probe: runs a perftest server for as long as the client stays.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use super::perftest::{DEADLINE, Perftest};
use super::talk::{Order, Report, Talk};
use super::{memlock, printout};
use crate::agent::Context;
use crate::agent::probe::listen;
use crate::agent::program::Running;
use crate::wire::ports::Traffic;

const LOOK_EVERY: Duration = Duration::from_millis(20);

pub fn serve(context: &Context, stream: TcpStream) -> io::Result<()> {
    let meeting = stream.local_addr()?.ip();
    let mut talk = Talk::new(stream);
    let order: Order = talk.hear(DEADLINE)?.ok_or(ErrorKind::TimedOut)?;
    let _loading = context.own_load.begin();
    let (mut server, reserved, version) = match start(context, &order, meeting) {
        Ok(started) => started,
        Err(reason) => return talk.say(&Report::Ended(reason)),
    };
    let tcp_port = reserved.local_addr()?.port();
    talk.say(&Report::Started { tcp_port, version })?;

    let ended = attend(&mut server, &mut talk);
    // Even if this end saw no result: the client hangs up as soon as it has its own.
    let Traffic { sent, received } = order.test.traffic();
    context.own_load.add(
        &order.end.port,
        Traffic {
            sent: received,
            received: sent,
        },
    );
    ended?;
    let reason = printout::reason(&server.printed(), memlock::limit());
    talk.say(&Report::Ended(reason))
}

/// The server, the UDP twin of its TCP port, which keeps other probes off that number, and its version.
fn start(
    context: &Context,
    order: &Order,
    meeting: IpAddr,
) -> Result<(Running, UdpSocket, String), String> {
    let perftest = Perftest::prepare(order.test, &order.end, order.traffic_class, meeting)?;
    let everywhere = match meeting {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let (listener, reserved) = listen::claim_port(&context.hello, everywhere)?;
    let cannot_start = |error| format!("perftest cannot start: {error}");
    let tcp_port = listener.local_addr().map_err(cannot_start)?.port();
    drop(listener);
    let server = Running::start(perftest.command(tcp_port)).map_err(cannot_start)?;
    Ok((server, reserved, perftest.version))
}

/// Returns when the server has ended. Fails when the client has hung up, or should have.
fn attend(server: &mut Running, talk: &mut Talk) -> io::Result<()> {
    let start = Instant::now();
    while start.elapsed() < 2 * DEADLINE {
        match server.receive(Duration::ZERO) {
            Ok(true) => {}
            Err(error) if error.kind() == ErrorKind::TimedOut => drop(talk.hear::<()>(LOOK_EVERY)?),
            Ok(false) | Err(_) => return Ok(()),
        }
    }
    Err(ErrorKind::TimedOut.into())
}
