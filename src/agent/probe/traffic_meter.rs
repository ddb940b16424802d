//! Counts the traffic that one probe causes on a port, at either end.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::agent::AgentContext;
use crate::agent::own_load::OwnLoad;
use crate::units::{Bytes, Nanos};
use crate::wire::ports::Traffic;
use crate::wire::probe::Endpoint;

const ETHERNET_HEADER: u64 = 14;
const UDP_HEADER: u64 = 8;
/// The least and the most that IP and TCP headers take together.
const TCP_HEADERS: (u32, u32) = (40, 100);

/// Clones share their totals.
#[derive(Clone)]
pub struct TrafficMeter {
    own_load: OwnLoad,
    ports: Vec<String>,
    ip_header: u64,
    bytes: Arc<AtomicU64>,
    loaded_nanos: Arc<AtomicU64>,
}

/// The part of a connection's traffic that has been counted already.
#[derive(Clone, Copy, Default)]
pub struct CountedTraffic(Traffic);

impl TrafficMeter {
    pub fn new(context: &AgentContext, at: &Endpoint) -> Self {
        Self {
            own_load: context.own_load.clone(),
            ports: vec![at.port.clone()],
            ip_header: match at.address {
                IpAddr::V4(_) => 20,
                IpAddr::V6(_) => 40,
            },
            bytes: Arc::default(),
            loaded_nanos: Arc::default(),
        }
    }

    /// For traffic that takes other ports than the endpoint's. All of the traffic counts on each
    /// port.
    pub fn on_ports(&self, ports: &[String]) -> Self {
        Self {
            ports: ports.to_vec(),
            ..self.clone()
        }
    }

    /// How much larger an IP packet is than the datagram in it.
    pub fn datagram_overhead(&self) -> usize {
        (self.ip_header + UDP_HEADER) as usize
    }

    pub fn sent_datagram(&self, length: usize) {
        self.add(Traffic {
            sent: self.framed(length),
            received: Bytes(0),
        });
    }

    pub fn received_datagram(&self, length: usize) {
        self.add(Traffic {
            sent: Bytes(0),
            received: self.framed(length),
        });
    }

    /// An ICMP error that quotes this much of a packet's payload.
    pub fn received_icmp_error(&self, quoted: usize) {
        // ICMP's header is as long as UDP's, and the packet's own headers are quoted too.
        self.received_datagram(self.datagram_overhead() + quoted);
    }

    /// Counts what a connection has carried since `counted`, and updates `counted`.
    pub fn connection(&self, info: &libc::tcp_info, counted: &mut CountedTraffic) {
        let headers = info.tcpi_pmtu.saturating_sub(info.tcpi_advmss);
        let header = ETHERNET_HEADER + u64::from(headers.clamp(TCP_HEADERS.0, TCP_HEADERS.1));
        let unconfirmed = u64::from(info.tcpi_unacked) + u64::from(info.tcpi_total_retrans);
        let payload = info.tcpi_bytes_acked + unconfirmed * u64::from(info.tcpi_snd_mss);
        let sent = Bytes(payload + header * u64::from(info.tcpi_segs_out));
        let received = Bytes(info.tcpi_bytes_received + header * u64::from(info.tcpi_segs_in));
        let more = Traffic {
            sent: sent.saturating_sub(counted.0.sent),
            received: received.saturating_sub(counted.0.received),
        };
        counted.0.sent += more.sent;
        counted.0.received += more.received;
        self.add(more);
    }

    pub fn add(&self, more: Traffic) {
        self.bytes.fetch_add((more.sent + more.received).0, Relaxed);
        for port in &self.ports {
            self.own_load.add(port, more);
        }
    }

    /// Runs `work`, which loads the port and keeps the host from counting as idle.
    pub fn under_load<T>(&self, work: impl FnOnce() -> T) -> T {
        let _load = self.own_load.begin();
        let start = Instant::now();
        let done = work();
        self.add_load(start.elapsed());
        done
    }

    pub fn add_load(&self, span: Duration) {
        self.loaded_nanos.fetch_add(Nanos::from(span).0, Relaxed);
    }

    pub fn traffic(&self) -> Bytes {
        Bytes(self.bytes.load(Relaxed))
    }

    pub fn load(&self) -> Duration {
        Duration::from_nanos(self.loaded_nanos.load(Relaxed))
    }

    fn framed(&self, datagram: usize) -> Bytes {
        Bytes(ETHERNET_HEADER + (self.datagram_overhead() + datagram) as u64)
    }
}
