//! Reads a network interface's directory in `/sys/class/net`.

use std::path::{Path, PathBuf};

use super::nic;
use crate::agent::sysfs;
use crate::units::{BitsPerSec, Bytes};
use crate::wire::facts::{Link, PortFacts, PortKind};
use crate::wire::ports::{Counter, Traffic};

const COUNTERS: [Counter; 5] = [
    Counter::RxCrcErrors,
    Counter::RxErrors,
    Counter::TxErrors,
    Counter::RxMissedErrors,
    Counter::RxDropped,
];

/// The `DEVTYPE` of tunnels that carry Ethernet frames. Other tunnels are known by their `type`.
const ETHERNET_TUNNELS: [&str; 4] = ["vxlan", "geneve", "gretap", "erspan"];

#[derive(Clone, Debug)]
pub struct Interface(pub PathBuf);

impl Interface {
    /// Whether the interface is a port even with no address: a NIC's own, a bond, or a bond's
    /// member.
    pub fn is_hardware(&self) -> bool {
        let has = |entry| self.0.join(entry).exists();
        (has("device") && !nic::is_virtual_function(&self.0))
            || has("bonding")
            || has("bonding_slave")
    }

    pub fn facts(&self, root: &Path, name: &str) -> PortFacts {
        let kind = self.kind();
        let arp_ignore = |scope: &str| {
            sysfs::number::<u8>(root.join(format!("proc/sys/net/ipv4/conf/{scope}/arp_ignore")))
        };
        let bond_mode = sysfs::text(self.0.join("bonding/mode"));
        PortFacts {
            name: name.to_owned(),
            kind,
            mac: sysfs::text(self.0.join("address")),
            mtu: sysfs::number(self.0.join("mtu")),
            had_link: self.had_link(),
            is_tunnel: self.is_tunnel(),
            master: sysfs::link_name(self.0.join("master")),
            parent: self
                .lower()
                .filter(|_| !matches!(kind, PortKind::Bond | PortKind::Bridge)),
            bond_mode: bond_mode.and_then(|mode| Some(mode.split(' ').next()?.to_owned())),
            shares_arp: arp_ignore("all").max(arp_ignore(name)) == Some(0),
            ..nic::facts(&self.0)
        }
    }

    fn kind(&self) -> PortKind {
        match sysfs::number(self.0.join("type")) {
            _ if self.0.join("bonding").exists() => PortKind::Bond,
            _ if self.0.join("bridge").exists() => PortKind::Bridge,
            Some(libc::ARPHRD_LOOPBACK) => PortKind::Loopback,
            Some(libc::ARPHRD_INFINIBAND) => PortKind::Infiniband,
            _ => PortKind::Ethernet,
        }
    }

    fn is_tunnel(&self) -> bool {
        let uevent = sysfs::text(self.0.join("uevent")).unwrap_or_default();
        let device_type = uevent
            .lines()
            .find_map(|line| line.strip_prefix("DEVTYPE="));
        let has_no_frames = !matches!(
            sysfs::number(self.0.join("type")),
            None | Some(libc::ARPHRD_ETHER | libc::ARPHRD_INFINIBAND | libc::ARPHRD_LOOPBACK)
        );
        has_no_frames
            || device_type.is_some_and(|name| ETHERNET_TUNNELS.contains(&name))
            || self.0.join("tun_flags").exists()
    }

    /// Not by the count of losses: most drivers count one as they load, with no cable.
    fn had_link(&self) -> bool {
        self.count("carrier_up_count").is_some_and(|ups| ups > 0)
            || self.statistic("rx_bytes").is_some_and(|bytes| bytes > 0)
    }

    /// `carrier_up_count` or `carrier_down_count`. Before Linux 4.16 there is only their sum.
    fn count(&self, file: &str) -> Option<u64> {
        sysfs::number(self.0.join(file))
            .or_else(|| Some(sysfs::number::<u64>(self.0.join("carrier_changes"))? / 2))
    }

    fn lower(&self) -> Option<String> {
        let entries = sysfs::entries(&self.0);
        entries
            .iter()
            .find_map(|(entry, _)| Some(entry.strip_prefix("lower_")?.to_owned()))
    }

    /// By `carrier`, since `operstate` can be a second late.
    pub fn is_up(&self) -> bool {
        match sysfs::number::<u8>(self.0.join("carrier")) {
            Some(carrier) => carrier == 1,
            None => sysfs::text(self.0.join("operstate")).is_some_and(|state| state == "up"),
        }
    }

    /// Slow: reading the speed takes the RTNL lock, which the whole network stack shares.
    pub fn link(&self) -> Link {
        if !self.is_up() {
            return Link::default();
        }
        // An unknown speed is -1, which some drivers print unsigned.
        let mbps = sysfs::number::<u32>(self.0.join("speed"))
            .filter(|&mbps| mbps != 0 && mbps != u32::MAX);
        Link {
            up: true,
            speed: mbps.map(|mbps| BitsPerSec::from_mbps(mbps.into())),
            half_duplex: sysfs::text(self.0.join("duplex")).is_some_and(|duplex| duplex == "half"),
            ..Link::default()
        }
    }

    pub fn link_losses(&self) -> Option<u64> {
        self.count("carrier_down_count")
    }

    pub fn traffic(&self) -> Option<Traffic> {
        Some(Traffic {
            sent: Bytes(self.statistic("tx_bytes")?),
            received: Bytes(self.statistic("rx_bytes")?),
        })
    }

    pub fn counters(&self) -> impl Iterator<Item = (Counter, u64)> {
        let read = |counter: Counter| Some((counter, self.statistic(&counter.to_string())?));
        COUNTERS.into_iter().filter_map(read)
    }

    fn statistic(&self, name: &str) -> Option<u64> {
        sysfs::number(self.0.join("statistics").join(name))
    }
}
