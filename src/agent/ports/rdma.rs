//! Reads an InfiniBand or RoCE port's directory in `/sys/class/infiniband`.

use std::ops::Add;
use std::path::{Path, PathBuf};

use super::nic;
use crate::agent::sysfs;
use crate::units::{BitsPerSec, Bytes};
use crate::wire::facts::{Guid, Link, PortFacts, PortKind, RdmaPort, Verbs};
use crate::wire::ports::{Counter, Traffic};

const STATE_INIT: u8 = 2;
const STATE_ACTIVE: u8 = 4;
const NODE_TYPE_IWARP: u8 = 4;
/// The data counters count words of this many bytes, at any link width.
const WORD: u64 = 4;

/// The bytes sent and received, in the `hw_counters` of devices that have no `counters`.
const DRIVER_BYTES: [[&str; 2]; 4] = [
    // Broadcom and EFA
    ["tx_bytes", "rx_bytes"],
    // Intel
    ["ip4OutOctets", "ip4InOctets"],
    ["ip6OutOctets", "ip6InOctets"],
    // AMD Pensando
    ["tx_rdma_ucast_bytes", "rx_rdma_ucast_bytes"],
];

const STANDARD_COUNTERS: [Counter; 7] = [
    Counter::SymbolError,
    Counter::PortRcvErrors,
    Counter::LinkErrorRecovery,
    Counter::LocalLinkIntegrityErrors,
    Counter::ExcessiveBufferOverrunErrors,
    Counter::PortXmitDiscards,
    Counter::PortXmitWait,
];
const DRIVER_COUNTERS: [Counter; 6] = [
    Counter::OutOfSequence,
    Counter::PacketSeqErr,
    Counter::LocalAckTimeoutErr,
    Counter::OutOfBuffer,
    Counter::NpCnpSent,
    Counter::RpCnpHandled,
];

#[derive(Clone, Debug)]
pub struct SysfsRdmaPort {
    pub id: RdmaPort,
    device: PathBuf,
    dir: PathBuf,
}

impl SysfsRdmaPort {
    pub fn all(root: &Path) -> Vec<Self> {
        let mut found = Vec::new();
        for (name, device) in sysfs::entries(root.join("sys/class/infiniband")) {
            for (number, dir) in sysfs::entries(device.join("ports")) {
                let Ok(port) = number.parse() else { continue };
                let layer = sysfs::text(dir.join("link_layer"));
                let verbs = match layer.as_deref() {
                    Some("Unknown") => Verbs::NoRc,
                    _ if sysfs::number(device.join("node_type")) == Some(NODE_TYPE_IWARP) => {
                        Verbs::Iwarp
                    }
                    _ => Verbs::Rc,
                };
                let is_infiniband = layer.as_deref() == Some("InfiniBand");
                found.push(Self {
                    id: RdmaPort {
                        device: name.clone(),
                        port,
                        roce: layer.is_some_and(|layer| layer == "Ethernet"),
                        verbs,
                        guid: is_infiniband.then(|| port_guid(&dir)).flatten(),
                    },
                    device: device.clone(),
                    dir,
                });
            }
        }
        found
    }

    /// The network interface that shares this port's cable.
    pub fn interface(&self) -> Option<String> {
        let of_same_nic = || {
            let index = self.id.port.checked_sub(1)?;
            let mut interfaces = sysfs::entries(self.device.join("device/net")).into_iter();
            let on_port = |dir: &Path| sysfs::number(dir.join("dev_port")).unwrap_or(0_u8) == index;
            interfaces.find_map(|(name, dir)| on_port(&dir).then_some(name))
        };
        // The first GID names a bond where the NIC's ports are bonded; Soft-RoCE has `parent`.
        sysfs::text(self.dir.join("gid_attrs/ndevs/0"))
            .or_else(|| sysfs::text(self.device.join("parent")))
            .or_else(of_same_nic)
    }

    pub fn is_virtual_function(&self) -> bool {
        nic::is_virtual_function(&self.device)
    }

    /// The facts of an RDMA port that has no interface.
    pub fn facts(&self) -> PortFacts {
        PortFacts {
            name: format!("{}:{}", self.id.device, self.id.port),
            kind: if self.id.is_infiniband() {
                PortKind::Infiniband
            } else {
                PortKind::Ethernet
            },
            ..nic::facts(&self.device)
        }
    }

    pub fn subnet_manager(&self) -> Option<String> {
        let lid = sysfs::text(self.dir.join("sm_lid")).filter(|_| self.id.is_infiniband())?;
        let gid = sysfs::text(self.dir.join("gids/0")).unwrap_or_default();
        let prefix: Vec<_> = gid.split(':').take(4).collect();
        Some(format!("{} {lid}", prefix.join(":")))
    }

    pub fn had_link(&self) -> bool {
        self.link_losses().is_some_and(|losses| losses > 0)
            || self.traffic().is_some_and(|traffic| traffic.received.0 > 0)
    }

    /// Soft-RoCE and Soft-iWARP send through an interface, which counts their bytes.
    pub fn is_software(&self) -> bool {
        self.device.join("parent").exists()
    }

    pub fn is_up(&self) -> bool {
        self.state() == Some(STATE_ACTIVE)
    }

    fn state(&self) -> Option<u8> {
        sysfs::number(self.dir.join("state"))
    }

    pub fn link(&self) -> Link {
        let state = self.state();
        // A port that is not active reports a rate all the same, which means nothing.
        if state != Some(STATE_ACTIVE) {
            return Link {
                unmanaged: state == Some(STATE_INIT),
                ..Link::default()
            };
        }
        // As in `100 Gb/sec (4X EDR)`.
        let rate = sysfs::text(self.dir.join("rate")).unwrap_or_default();
        let gbps = rate
            .split(' ')
            .next()
            .and_then(|gbps| gbps.parse::<f64>().ok());
        Link {
            up: true,
            speed: gbps
                .map(|gbps| BitsPerSec((gbps * 1e9) as u64))
                .filter(|speed| speed.0 > 0),
            width: rate
                .split(['(', 'X'])
                .nth(1)
                .and_then(|lanes| lanes.parse().ok()),
            ..Link::default()
        }
    }

    pub fn link_losses(&self) -> Option<u64> {
        sysfs::number(self.dir.join("counters/link_downed"))
    }

    pub fn traffic(&self) -> Option<Traffic> {
        self.standard_traffic().or_else(|| self.driver_traffic())
    }

    fn driver_traffic(&self) -> Option<Traffic> {
        let bytes = |file| sysfs::number(self.dir.join("hw_counters").join(file)).map(Bytes);
        let counted = DRIVER_BYTES.iter().filter_map(|[sent, received]| {
            Some(Traffic {
                sent: bytes(sent)?,
                received: bytes(received)?,
            })
        });
        counted.reduce(Add::add)
    }

    fn standard_traffic(&self) -> Option<Traffic> {
        let bytes = |file| {
            let words: u64 = sysfs::number(self.dir.join("counters").join(file))?;
            // A NIC without extended counters stops at 32 bits.
            (words != u64::from(u32::MAX)).then_some(Bytes(words.wrapping_mul(WORD)))
        };
        Some(Traffic {
            sent: bytes("port_xmit_data")?,
            received: bytes("port_rcv_data")?,
        })
    }

    /// Slow: each counter is a request to the NIC's firmware.
    pub fn counters(&self) -> Vec<(Counter, u64)> {
        let standard = STANDARD_COUNTERS.map(|counter| ("counters", counter));
        let of_driver = DRIVER_COUNTERS.map(|counter| ("hw_counters", counter));
        let read = |(dir, counter): (&str, Counter)| {
            let total = sysfs::number(self.dir.join(format!("{dir}/{counter}")))?;
            Some((counter, total))
        };
        standard
            .into_iter()
            .chain(of_driver)
            .filter_map(read)
            .collect()
    }
}

/// The second half of the port's first GID.
fn port_guid(dir: &Path) -> Option<Guid> {
    let gid = sysfs::text(dir.join("gids/0"))?;
    Guid::from_hex(&String::from_iter(gid.split(':').skip(4))).filter(|guid| guid.0 != 0)
}
