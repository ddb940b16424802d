//! A host's port with its cable, and the faults that can be planted there.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use super::{Lab, SWITCH, wait_until, wiring};

/// The share of a shaped rate that TCP delivers, after Ethernet, IPv4 and TCP headers.
pub const GOODPUT: f64 = 0.957;

pub(super) fn token_bucket(device: &str, mbit: u32) -> String {
    format!(
        "tc qdisc replace dev {device} root handle 1: tbf rate {mbit}mbit burst 100kb latency 10ms"
    )
}

fn no_qdisc(device: &str) -> String {
    format!("tc qdisc del dev {device} root 2>/dev/null || true")
}

/// A script that adds nftables rules to a table's chain at `hook`.
pub(super) fn nft_rules(table: &str, hook: &str, rules: &[String]) -> String {
    format!(
        "nft -f - <<'END'
         table inet {table} {{
             chain {hook} {{
                 type filter hook {hook} priority 0
                 {}
             }}
         }}\nEND",
        rules.join("\n")
    )
}

/// The end of an nftables rule that drops this share of its packets.
pub(super) fn random_drop(percent: f64) -> String {
    let in_10_000 = (percent * 100.0).round();
    format!("numgen random mod 10000 lt {in_10_000} drop")
}

/// A script that joins two new taps, `<name>a` and `<name>b`, with a delay of `ms` each way.
/// The kernel may lack netem, so the frames pass through vde's wirefilter.
pub(super) fn delay_line(name: &str, socket: &Path, ms: u32) -> String {
    let socket = socket.display();
    format!(
        "for tap in {name}a {name}b; do ip tuntap add $tap mode tap; ip link set $tap up; done
         {{
             vde_switch --daemon --hub --tap {name}a --sock {socket}
             setsid -f sh -c 'sleep infinity | wirefilter -v {socket}:tap://{name}b -d {ms}'
         }} </dev/null >{socket}.log 2>&1"
    )
}

impl Lab {
    /// A host's `eth0`, or the head's.
    pub fn management<'a>(&'a self, node: &'a str) -> Port<'a> {
        self.rail(node, 0)
    }

    /// A host's `eth1`.
    pub fn fabric<'a>(&'a self, host: &'a str) -> Port<'a> {
        self.rail(host, 1)
    }

    /// A host's `eth<index>`.
    pub fn rail<'a>(&'a self, host: &'a str, index: u8) -> Port<'a> {
        Port {
            lab: self,
            host,
            index,
        }
    }

    pub(super) fn ports<'a>(&'a self, host: &'a str) -> Vec<Port<'a>> {
        let indices = [0].into_iter().chain(wiring::fabric_ports(&self.plan));
        indices.map(|index| self.rail(host, index)).collect()
    }

    /// The bytes that all hosts have sent on the first rail.
    pub fn sent_on_the_fabric(&self) -> u64 {
        let sent = |host: &&str| self.fabric(host).counter("tx_bytes");
        self.hosts().iter().map(sent).sum()
    }

    /// Shapes a rack's uplink on the first rail, each way.
    pub fn shape_uplink(&self, rack: usize, mbit: u32) {
        for end in wiring::uplink(rack, 1) {
            self.sh(SWITCH, &token_bucket(&end, mbit));
        }
    }

    pub fn repair_uplink(&self, rack: usize) {
        for end in wiring::uplink(rack, 1) {
            self.sh(SWITCH, &no_qdisc(&end));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Port<'a> {
    lab: &'a Lab,
    host: &'a str,
    index: u8,
}

impl Port<'_> {
    pub fn name(&self) -> String {
        format!("eth{}", self.index)
    }

    pub fn address(&self) -> IpAddr {
        wiring::address(&self.lab.plan, self.host, self.index).addr()
    }

    pub fn mac(&self) -> String {
        wiring::mac(&self.lab.plan, self.host, self.index)
    }

    /// The node and the device at the other end of the cable.
    pub fn far_end(&self) -> (&str, String) {
        wiring::far_end(&self.lab.plan, self.host, self.index)
    }

    /// One of the kernel's counts for this port, such as `tx_bytes`.
    pub fn counter(&self, name: &str) -> u64 {
        let file = self
            .lab
            .path(self.host, self.sysfs(&format!("statistics/{name}")));
        fs::read_to_string(file).unwrap().trim().parse().unwrap()
    }

    /// Sets the line rate, each way, in Mb/s.
    pub fn shape(&self, mbit: u32) {
        self.shape_out(mbit);
        self.shape_in(mbit);
    }

    /// Sets the rate at which the host sends.
    pub fn shape_out(&self, mbit: u32) {
        self.near(|device| token_bucket(device, mbit));
    }

    /// Sets the rate at which the host receives.
    pub fn shape_in(&self, mbit: u32) {
        self.far(|device| token_bucket(device, mbit));
    }

    /// The same, from a switch port whose buffer holds only so many full-size frames.
    pub fn shape_in_with_buffer(&self, mbit: u32, frames: u32) {
        self.shape_in(mbit);
        self.far(|device| format!("tc qdisc replace dev {device} parent 1:1 pfifo limit {frames}"));
    }

    pub fn unshape(&self) {
        self.near(no_qdisc);
        self.far(no_qdisc);
    }

    /// Slows what the host sends to one peer, and to no other. IPv4 only.
    pub fn shape_towards(&self, peer: &str, mbit: u32) {
        let peer = self.lab.rail(peer, self.index).address();
        let line = self.lab.plan.mbit.unwrap_or(100_000);
        self.near(no_qdisc);
        self.near(|device| {
            let class = |id, mbit: u32| {
                let ten_ms = mbit * 1250 + 100_000;
                format!(
                    "tc class add dev {device} parent 2: classid 2:{id} htb rate {mbit}mbit \
                         burst 100kb cburst 100kb quantum 1514
                     tc qdisc add dev {device} parent 2:{id} bfifo limit {ten_ms}"
                )
            };
            format!(
                "tc qdisc add dev {device} root handle 2: htb default 1\n{}\n{}
                 tc filter add dev {device} parent 2: protocol ip u32 match ip dst {peer} flowid 2:2",
                class(1, line),
                class(2, mbit),
            )
        });
    }

    /// Sends at `mbit` from one queue: `pfifo_fast` honours TOS 0x10, and `pfifo` ignores it.
    pub fn queue(&self, mbit: u32, qdisc: &str) {
        self.shape_out(mbit);
        self.near(|device| format!("tc qdisc replace dev {device} parent 1:1 {qdisc}"));
    }

    /// Adds an nftables rule, such as `udp dport 9000 drop`, for what arrives at this port.
    pub fn filter_in(&self, rule: &str) {
        self.filter("input", "iifname", rule);
    }

    /// The same for what the host sends. The sender of a dropped datagram gets `EPERM`.
    pub fn filter_out(&self, rule: &str) {
        self.filter("output", "oifname", rule);
    }

    fn filter(&self, hook: &str, selector: &str, rule: &str) {
        self.near(|device| nft_rules(device, hook, &[format!("{selector} {device} {rule}")]));
    }

    /// Drops this share of the packets that arrive.
    pub fn lose(&self, percent: f64) {
        self.lose_matching("", percent);
    }

    /// The same, of those that match an nftables expression such as `meta length gt 1000`.
    pub fn lose_matching(&self, expression: &str, percent: f64) {
        self.filter_in(&format!("{expression} {}", random_drop(percent)));
    }

    /// Sends TCP segment by segment, as a cable carries it, so that a filter sees each on its own.
    pub fn disable_offload(&self) {
        self.near(|device| format!("ethtool -K {device} tso off gso off"));
    }

    /// Drops all that arrives for a while, with the link up. Returns when that is over.
    pub fn lose_everything_for(&self, outage: Duration) {
        self.filter_in("drop");
        thread::sleep(outage);
        self.near(|device| format!("nft delete table inet {device}"));
    }

    /// Drops all that the host did not ask for.
    pub fn firewall(&self) {
        self.filter_in("ct state new drop");
    }

    /// Silently drops arriving IP packets that are longer than `bytes`.
    pub fn drop_longer_than(&self, bytes: u32) {
        self.filter_in(&format!("meta length gt {bytes} drop"));
    }

    /// Gives the switch's end of the cable its own MTU, of which the host knows nothing.
    pub fn switch_mtu(&self, mtu: u32) {
        // An offloaded segment would pass whatever its size.
        self.disable_offload();
        self.far(|device| format!("ip link set {device} mtu {mtu}"));
    }

    pub fn pull_cable(&self) {
        self.far(|device| format!("ip link set {device} down"));
    }

    pub fn plug_cable(&self) {
        self.far(|device| format!("ip link set {device} up"));
        let state = self.lab.path(self.host, self.sysfs("operstate"));
        let is_up = || fs::read_to_string(&state).is_ok_and(|state| state == "up\n");
        wait_until("the link is up", 10, is_up);
    }

    /// Takes the link away for a while. Returns when it is back.
    pub fn flap(&self, outage: Duration) {
        self.pull_cable();
        thread::sleep(outage);
        self.plug_cable();
    }

    /// Makes the port report this speed in Mb/s. Its real rate is set by [`Port::shape`].
    pub fn report_speed(&self, mbit: u32) {
        self.lab
            .overlay(self.host, &self.sysfs("speed"), format!("{mbit}\n"));
    }

    /// Makes the port report this count, for example of `rx_crc_errors`.
    pub fn report_counter(&self, name: &str, count: u64) {
        let file = self.sysfs(&format!("statistics/{name}"));
        self.lab.overlay(self.host, &file, format!("{count}\n"));
    }

    /// Delays each direction by `ms`. Needs a switched layout, and works once for each port.
    pub fn delay(&self, ms: u32) {
        self.lab.keep_cores_awake();
        let bridge = self.bridge().expect("a switched layout");
        let (switch, end) = self.far_end();
        let line = delay_line(&end, &self.lab.site.path(format!("vde-{end}")), ms);
        self.far(|_| {
            format!(
                "{line}
                 ip link add {end}br up type bridge mcast_snooping 0
                 ip link set {end}a master {end}br
                 ip link set {end}b master {bridge}
                 ip link set {end} master {end}br"
            )
        });
        let forwarding = || {
            let ports = self.lab.sh(switch, "bridge link");
            let taps = ports
                .lines()
                .filter(|l| l.contains(&format!(" {end}a:")) || l.contains(&format!(" {end}b:")));
            taps.filter(|line| line.contains("state forwarding"))
                .count()
                == 2
        };
        wait_until("wirefilter carries the link", 10, forwarding);
    }

    /// Undoes every fault of this port, and restores the lab's line rate.
    pub fn repair(&self) {
        self.unshape();
        if let Some(mbit) = self.lab.plan.mbit.filter(|_| self.index > 0) {
            self.shape(mbit);
        }
        self.near(|device| {
            format!(
                "nft delete table inet {device} 2>/dev/null || true
                 umount /sys/class/net/{device}/speed /sys/class/net/{device}/statistics/* 2>/dev/null || true
                 ethtool -K {device} tso on gso on"
            )
        });
        self.far(|device| format!("ip link set {device}b down 2>/dev/null || true"));
        let master = self
            .bridge()
            .map_or(String::new(), |b| format!("master {b}"));
        self.far(|device| format!("ip link set {device} mtu 1500 {master}"));
        self.plug_cable();
    }

    fn bridge(&self) -> Option<String> {
        wiring::bridge(&self.lab.plan, self.host, self.index)
    }

    fn sysfs(&self, file: &str) -> String {
        format!("/sys/class/net/{}/{file}", self.name())
    }

    /// Runs the script for the host's end of the cable.
    fn near(&self, script: impl FnOnce(&str) -> String) {
        self.lab.sh(self.host, &script(&self.name()));
    }

    fn far(&self, script: impl FnOnce(&str) -> String) {
        let (node, device) = self.far_end();
        self.lab.sh(node, &script(&device));
    }
}
