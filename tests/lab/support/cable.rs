//! The switches and cables of a leaf-spine lab, and the faults that can be planted there.

use std::fs;
use std::net::IpAddr;

use itertools::Itertools;

use super::leaf_spine::{self, Uplink};
use super::port::{delay_line, nft_rules, random_drop, token_bucket};
use super::{Lab, wait_until};

impl Lab {
    /// Every cable between a leaf and a spine, by leaf and then by spine.
    pub fn cables(&self) -> Vec<Cable<'_>> {
        let cable = |uplink| Cable {
            lab: self,
            uplink,
            senders: &[0, 1],
        };
        let uplinks = leaf_spine::uplinks(&self.plan);
        uplinks.into_iter().map(cable).collect()
    }

    /// The first cable between two switches, such as `leaf1` and `spine2`.
    pub fn cable(&self, leaf: &str, spine: &str) -> Cable<'_> {
        let mut cables = self.cables().into_iter();
        let found = cables.find(|cable| cable.switches() == [leaf, spine]);
        found.unwrap_or_else(|| panic!("the lab has no cable from {leaf} to {spine}"))
    }

    pub fn switch<'a>(&'a self, name: &'a str) -> Switch<'a> {
        Switch { lab: self, name }
    }

    /// The leaves, and then the spines.
    pub fn switches(&self) -> Vec<Switch<'_>> {
        self.plan.switches().map(|name| self.switch(name)).collect()
    }

    /// Writes a hosts file that names each switch's addresses, and no rack. Returns its path.
    pub fn hostfile_with_switches(&self) -> String {
        let entry = |switch: &Switch<'_>| {
            let addresses = switch.addresses().iter().join("', '");
            format!("  {}: ['{addresses}']\n", switch.name)
        };
        let entries: String = self.switches().iter().map(entry).collect();
        let hosts = self.host_list();
        let text = format!("hosts:\n  - names: '{hosts}'\nswitches:\n{entries}");
        self.file("switches.yaml", text)
    }
}

/// A fault hits both directions, unless [`Cable::upwards`] or [`Cable::downwards`] picks one.
#[derive(Clone)]
pub struct Cable<'a> {
    lab: &'a Lab,
    uplink: Uplink,
    /// The ends whose packets meet the faults.
    senders: &'static [usize],
}

impl<'a> Cable<'a> {
    /// From the leaf to the spine.
    pub fn upwards(&self) -> Self {
        Self {
            senders: &[0],
            ..self.clone()
        }
    }

    pub fn downwards(&self) -> Self {
        Self {
            senders: &[1],
            ..self.clone()
        }
    }

    /// The leaf's name, and the spine's.
    pub fn switches(&self) -> [&str; 2] {
        self.uplink.switches.each_ref().map(String::as_str)
    }

    /// Of the leaf's end, and of the spine's.
    pub fn addresses(&self) -> [IpAddr; 2] {
        self.uplink.addresses.map(|address| address.addr())
    }

    /// The hosts of its leaf.
    pub fn hosts(&self) -> Vec<&'a str> {
        let leaf = self.lab.switch(self.switches()[0]).leaf_number();
        self.lab.rack(leaf.unwrap())
    }

    /// The bytes that it has carried.
    pub fn bytes(&self) -> u64 {
        let sent = |&end: &usize| -> u64 {
            let file = format!(
                "/sys/class/net/{}/statistics/tx_bytes",
                self.uplink.devices[end]
            );
            let text = fs::read_to_string(self.lab.path(self.switches()[end], file));
            text.unwrap().trim().parse().unwrap()
        };
        self.senders.iter().map(sent).sum()
    }

    /// Sets the line rate in Mb/s.
    pub fn shape(&self, mbit: u32) {
        for &end in self.senders {
            self.at(end, |device| token_bucket(device, mbit));
        }
    }

    /// Drops this share of the packets.
    pub fn lose(&self, percent: f64) {
        self.filter(&random_drop(percent));
    }

    /// Drops all that is routed over it. The link stays up, and in its ECMP group.
    pub fn black_hole(&self) {
        self.filter("drop");
    }

    /// Takes the link down, and has the leaves route around it, as BGP would. Works once for a lab.
    pub fn unplug(&self) {
        let plan = &self.lab.plan;
        for leaf in &plan.leaves {
            for route in leaf_spine::switch_routes(plan, leaf, Some(&self.uplink)) {
                self.lab.sh(leaf, &format!("ip route replace {route}"));
            }
        }
        self.at(0, |device| format!("ip link set {device} down"));
    }

    /// Silently drops IP packets that are longer than `bytes`.
    pub fn drop_longer_than(&self, bytes: u32) {
        self.filter(&format!("meta length gt {bytes} drop"));
    }

    /// Delays each direction by `ms`. Works once for each cable.
    pub fn delay(&self, ms: u32) {
        self.lab.keep_cores_awake();
        for &end in self.senders {
            let switch = self.switches()[end];
            // Each frame leaves twice: into the delay line, and with a mark when it comes back.
            self.at(end, |device| {
                let socket = self.lab.site.path(format!("vde-{switch}-{device}"));
                format!(
                    "{}
                     nft -f - <<'END'
                     table netdev {device} {{
                         chain into_line {{
                             type filter hook egress device {device} priority 0
                             meta mark 0 fwd to {device}a
                         }}
                         chain out_of_line {{
                             type filter hook ingress device {device}b priority 0
                             meta mark set 1 fwd to {device}
                         }}
                     }}\nEND",
                    delay_line(device, &socket, ms)
                )
            });
            let has_carrier = |tap| {
                let link = format!("ip link show {}{tap}", self.uplink.devices[end]);
                self.lab.sh(switch, &link).contains("LOWER_UP")
            };
            wait_until("wirefilter carries the cable", 10, || {
                ["a", "b"].into_iter().all(has_carrier)
            });
        }
    }

    /// Adds an nftables rule at the receiving end. Like ARP, IPv6 neighbour discovery is spared.
    fn filter(&self, rule: &str) {
        for end in self.senders {
            self.at(1 - end, |device| {
                let rules = [
                    "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept".to_owned(),
                    format!("iifname {device} {rule}"),
                ];
                nft_rules(device, "prerouting", &rules)
            });
        }
    }

    /// Runs the script for one end of the cable.
    fn at(&self, end: usize, script: impl FnOnce(&str) -> String) {
        let script = script(&self.uplink.devices[end]);
        self.lab.sh(self.switches()[end], &script);
    }
}

#[derive(Clone, Copy)]
pub struct Switch<'a> {
    lab: &'a Lab,
    pub name: &'a str,
}

impl<'a> Switch<'a> {
    pub fn cables(&self) -> Vec<Cable<'a>> {
        let mut cables = self.lab.cables();
        cables.retain(|cable| cable.switches().contains(&self.name));
        cables
    }

    pub fn loopback(&self) -> IpAddr {
        leaf_spine::loopback(&self.lab.plan, self.name).addr()
    }

    /// A leaf's address in the subnet of its hosts.
    pub fn gateway(&self) -> Option<IpAddr> {
        Some(leaf_spine::gateway(&self.lab.plan, self.leaf_number()?).addr())
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        let end = usize::from(self.leaf_number().is_none());
        let ends = self
            .cables()
            .into_iter()
            .map(|cable| cable.addresses()[end]);
        ends.chain(self.gateway())
            .chain([self.loopback()])
            .collect()
    }

    /// Drops this share of the packets that arrive from other switches.
    pub fn lose(&self, percent: f64) {
        for cable in self.cables() {
            match self.leaf_number() {
                Some(_) => cable.downwards().lose(percent),
                None => cable.upwards().lose(percent),
            }
        }
    }

    /// Makes it answer no trace.
    pub fn silence(&self) {
        self.filter_answers("drop");
    }

    /// Makes it answer traces from one address, whichever cable they arrive by.
    pub fn answer_from_loopback(&self) {
        let family = if self.lab.plan.ipv6_only { "ip6" } else { "ip" };
        self.filter_answers(&format!("{family} saddr set {}", self.loopback()));
    }

    fn filter_answers(&self, action: &str) {
        let icmp = if self.lab.plan.ipv6_only {
            "icmpv6"
        } else {
            "icmp"
        };
        let rule = format!("{icmp} type time-exceeded {action}");
        self.lab
            .sh(self.name, &nft_rules("answers", "output", &[rule]));
    }

    fn leaf_number(&self) -> Option<usize> {
        let index = self
            .lab
            .plan
            .leaves
            .iter()
            .position(|leaf| leaf == self.name)?;
        Some(index + 1)
    }
}
