//! Chooses the source ports of outgoing sockets. With ECMP, the source port decides the path.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use socket2::Socket;

use super::socket::{ANY_PORT, is_taken};
use crate::wire::Hello;
use crate::wire::probe::{Protocol, Route};

/// Enough source ports to meet all ECMP paths of three tiers, and few enough to spare conntrack
/// tables. They start Linux's usual range of ephemeral ports, where no service lives.
const FLOW_PORTS: RangeInclusive<u16> = 32768..=33791;
/// How long a repeated flow waits for another probe to release its port.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(500);
const RELEASE_POLL_INTERVAL: Duration = Duration::from_millis(2);

static ROTATION: LazyLock<Mutex<Rotation>> = LazyLock::new(Mutex::default);

/// The source port of a probe's flow. A new flow has none until its first socket is bound, and all
/// later sockets get the same.
pub struct FlowPort(Cell<Option<u16>>);

impl FlowPort {
    pub fn new(number: Option<u16>) -> Self {
        Self(Cell::new(number))
    }

    pub fn get(&self) -> Option<u16> {
        self.0.get()
    }

    pub fn set(&self, number: u16) {
        self.0.set(Some(number));
    }

    pub fn bind(
        &self,
        socket: &Socket,
        hello: &Hello,
        route: &Route,
        protocol: Protocol,
    ) -> io::Result<()> {
        let address = route.source.address;
        if let Some(number) = self.get() {
            return bind_when_released(socket, SocketAddr::new(address, number));
        }
        let pool = allowed_ports(hello, route).unwrap_or_else(|| FLOW_PORTS.collect());
        let mut rotation = ROTATION.lock().unwrap_or_else(PoisonError::into_inner);
        let numbers = rotation.ports(route.target.ip(), protocol, &pool);
        self.set(bind_first_free(socket, address, numbers)?);
        Ok(())
    }
}

/// For a socket that is not a probe's flow.
pub fn bind_any(socket: &Socket, hello: &Hello, route: &Route) -> io::Result<()> {
    let mut pool = allowed_ports(hello, route).unwrap_or_default();
    let first = random_index() % pool.len().max(1);
    pool.rotate_left(first);
    bind_first_free(socket, route.source.address, pool.into_iter()).map(drop)
}

/// The place in the pool of each peer's next flow. With one place for all peers, a sweep could
/// advance it by just the pool's length, and a pair would always take the same path.
#[derive(Default)]
struct Rotation(HashMap<(IpAddr, Protocol), usize>);

impl Rotation {
    /// Once round the pool. The next call starts after the last port that was taken from this one.
    fn ports(
        &mut self,
        peer: IpAddr,
        protocol: Protocol,
        pool: &[u16],
    ) -> impl Iterator<Item = u16> {
        let place = self.0.entry((peer, protocol)).or_insert_with(random_index);
        (0..pool.len()).map(move |_| {
            *place = (*place % pool.len() + 1) % pool.len();
            pool[*place]
        })
    }
}

fn random_index() -> usize {
    crate::agent::random() as usize
}

/// `None` unless `--ports` limits them.
fn allowed_ports(hello: &Hello, route: &Route) -> Option<Vec<u16>> {
    // Agents at one address share the range, and have no firewall between them.
    let remote = route.source.address != route.target.ip();
    hello.ports.as_ref().filter(|_| remote).map(spare_ports)
}

/// The top of the range. Listeners fill the range from the bottom, and keep its lower half.
fn spare_ports(allowed: &RangeInclusive<u16>) -> Vec<u16> {
    let count = (allowed.len() / 2).min(FLOW_PORTS.len());
    allowed.clone().rev().take(count).collect()
}

/// Returns the port number. If none of `numbers` is free, the kernel chooses.
fn bind_first_free(
    socket: &Socket,
    address: IpAddr,
    mut numbers: impl Iterator<Item = u16>,
) -> io::Result<u16> {
    let bind = |number| socket.bind(&SocketAddr::new(address, number).into());
    let is_final = |bound: &io::Result<()>| !bound.as_ref().is_err_and(is_taken);
    (numbers.find_map(|number| Some(bind(number)).filter(is_final)))
        .unwrap_or_else(|| bind(ANY_PORT))?;
    let bound = socket.local_addr()?.as_socket();
    Ok(bound.ok_or(ErrorKind::Unsupported)?.port())
}

fn bind_when_released(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    let deadline = Instant::now() + RELEASE_TIMEOUT;
    loop {
        match socket.bind(&address.into()) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                thread::sleep(RELEASE_POLL_INTERVAL);
            }
            bound => return bound,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn source_ports_leave_the_lower_half_of_the_range_to_listeners() {
        assert!(spare_ports(&(5000..=5000)).is_empty());
        assert_eq!(spare_ports(&(5000..=5004)), [5004, 5003]);
        assert_eq!(spare_ports(&(1024..=u16::MAX)).len(), FLOW_PORTS.len());
    }

    #[test]
    fn the_flows_to_one_peer_use_the_whole_pool_whatever_goes_to_others_between_them() {
        let pool = [7, 8, 9, 10];
        let mut rotation = Rotation::default();
        let mut sweep = || {
            [1, 2, 3, 4].map(|host| {
                let peer = IpAddr::from([10, 0, 0, host]);
                rotation.ports(peer, Protocol::Udp, &pool).next().unwrap()
            })
        };
        let to_first_peer: HashSet<_> = pool.iter().map(|_| sweep()[0]).collect();
        assert_eq!(to_first_peer, pool.into());
    }
}
