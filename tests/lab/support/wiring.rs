//! Namespaces, cables, bridges and addresses. Port 0 is for management; port 1 is the first rail.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::process::Command;

use ipnet::IpNet;

use super::site::Site;
use super::{Builder, HEAD, Layout, SWITCH, leaf_spine, run};

/// The address of a node's port, with the length of its subnet.
pub fn address(plan: &Builder, node: &str, port: u8) -> IpNet {
    let number = plan.number_of(node);
    match (plan.layout, port) {
        (Layout::Switched, _) | (_, 0) => subnet_address(plan, port, number, 16),
        (Layout::Routed, _) => subnet_address(plan, port, 2 * number + 1, 1),
        (Layout::LeafSpine, _) => leaf_spine::host_address(plan, node),
        (Layout::Ring, 1) => subnet_address(plan, 1, 4 * number + 1, 2),
        (Layout::Ring, _) => {
            let previous = if number == 1 {
                plan.hosts.len() as u16
            } else {
                number - 1
            };
            subnet_address(plan, 1, 4 * previous + 2, 2)
        }
    }
}

fn subnet_address(plan: &Builder, port: u8, suffix: u16, host_bits: u8) -> IpNet {
    if plan.ipv6_only {
        let address = Ipv6Addr::new(0xfd00, u16::from(port) + 1, 0, 0, 0, 0, 0, suffix);
        let length = if host_bits == 16 { 64 } else { 128 - host_bits };
        IpNet::new_assert(address.into(), length)
    } else {
        let [high, low] = suffix.to_be_bytes();
        IpNet::new_assert(
            Ipv4Addr::new(10, port + 1, high, low).into(),
            32 - host_bits,
        )
    }
}

pub fn mac(plan: &Builder, node: &str, port: u8) -> String {
    let [high, low] = plan.number_of(node).to_be_bytes();
    format!("02:00:00:{port:02x}:{high:02x}:{low:02x}")
}

/// The node and the device at the other end of a port's cable.
pub fn far_end<'a>(plan: &'a Builder, node: &str, port: u8) -> (&'a str, String) {
    let number = usize::from(plan.number_of(node));
    let count = plan.hosts.len();
    match (plan.layout, port) {
        (Layout::Ring, 1) => (&plan.hosts[number % count], "eth2".to_owned()),
        (Layout::Ring, 2) => (&plan.hosts[(number + count - 2) % count], "eth1".to_owned()),
        (Layout::LeafSpine, 1) => (&plan.leaves[plan.rack_of(node) - 1], format!("h{number}p1")),
        _ => (SWITCH, format!("h{number}p{port}")),
    }
}

/// The bridge that a port's cable ends on, if it ends on one.
pub fn bridge(plan: &Builder, node: &str, port: u8) -> Option<String> {
    match (plan.layout, port) {
        (_, 0) => Some("mgmt".to_owned()),
        (Layout::Switched, _) => Some(format!("rack{}p{port}", plan.rack_of(node))),
        (Layout::LeafSpine, _) => Some(leaf_spine::BRIDGE.to_owned()),
        _ => None,
    }
}

/// The two ends of a rack's uplink: towards the spine, and from it.
pub fn uplink(rack: usize, port: u8) -> [String; 2] {
    [format!("up{rack}p{port}"), format!("down{rack}p{port}")]
}

pub fn fabric_ports(plan: &Builder) -> impl Iterator<Item = u8> + use<> {
    let rails = u8::try_from(plan.rails).unwrap();
    1..=if plan.layout == Layout::Ring {
        2
    } else {
        rails
    }
}

pub fn build(site: &Site, plan: &Builder) {
    let mut wiring = Wiring {
        site,
        plan,
        cables: Vec::new(),
        settings: plan
            .nodes()
            .map(|n| (n, vec!["link set lo up".to_owned()]))
            .collect(),
    };
    wiring.add_bridges();
    wiring.add_leaves_and_spines();
    wiring.add_port(HEAD, 0);
    for host in &plan.hosts {
        for port in [0].into_iter().chain(fabric_ports(plan)) {
            wiring.add_port(host, port);
        }
    }
    wiring.apply();
}

/// Commands for `ip -batch`, which is far quicker than a process for each.
struct Wiring<'a> {
    site: &'a Site,
    plan: &'a Builder,
    cables: Vec<String>,
    settings: BTreeMap<&'a str, Vec<String>>,
}

impl<'a> Wiring<'a> {
    fn on(&mut self, node: &'a str, command: String) {
        self.settings.entry(node).or_default().push(command);
    }

    fn add_bridge(&mut self, node: &'a str, name: &str) {
        self.on(
            node,
            format!("link add {name} up type bridge mcast_snooping 0"),
        );
    }

    fn add_bridges(&mut self) {
        self.add_bridge(SWITCH, "mgmt");
        if self.plan.layout != Layout::Switched {
            return;
        }
        for port in fabric_ports(self.plan) {
            self.add_bridge(SWITCH, &format!("spine{port}"));
            for rack in 1..=self.plan.racks {
                let [up, down] = uplink(rack, port);
                self.add_bridge(SWITCH, &format!("rack{rack}p{port}"));
                self.on(
                    SWITCH,
                    format!("link add name {up} type veth peer name {down}"),
                );
                self.on(
                    SWITCH,
                    format!("link set dev {up} master rack{rack}p{port} up"),
                );
                self.on(SWITCH, format!("link set dev {down} master spine{port} up"));
            }
        }
    }

    fn add_leaves_and_spines(&mut self) {
        let plan = self.plan;
        for (leaf, number) in plan.leaves.iter().zip(1..) {
            self.add_bridge(leaf, leaf_spine::BRIDGE);
            self.add_address(leaf, leaf_spine::BRIDGE, leaf_spine::gateway(plan, number));
        }
        for uplink in leaf_spine::uplinks(plan) {
            let ends = [0, 1].map(|end| {
                let switch = plan.switches().find(|&name| name == uplink.switches[end]);
                (switch.unwrap(), uplink.devices[end].as_str())
            });
            self.add_cable(ends);
            for ((switch, device), address) in ends.into_iter().zip(uplink.addresses) {
                self.on(switch, format!("link set {device} up"));
                self.add_address(switch, device, address);
            }
        }
        for switch in plan.switches() {
            self.add_address(switch, "lo", leaf_spine::loopback(plan, switch));
            self.add_routes(switch, leaf_spine::switch_routes(plan, switch, None));
        }
    }

    /// Each end is a node and a device.
    fn add_cable(&mut self, ends: [(&str, &str); 2]) {
        let [near, far] =
            ends.map(|(node, device)| format!("name {device} netns {}", self.site.namespace(node)));
        (self.cables).push(format!("link add {near} type veth peer {far}"));
    }

    fn add_routes(&mut self, node: &'a str, routes: impl IntoIterator<Item = String>) {
        for route in routes {
            self.on(node, format!("route add {route}"));
        }
    }

    fn add_port(&mut self, node: &'a str, port: u8) {
        let plan = self.plan;
        let (far_node, far_device) = far_end(plan, node, port);
        // In a ring, the cable of `eth2` is the previous host's.
        if far_node == SWITCH || port == 1 {
            self.add_cable([(node, &format!("eth{port}")), (far_node, &far_device)]);
        }
        let own = address(plan, node, port);
        self.on(
            node,
            format!("link set eth{port} address {} up", mac(plan, node, port)),
        );
        self.add_address(node, &format!("eth{port}"), own);

        if plan.layout == Layout::LeafSpine && port > 0 {
            self.add_routes(node, leaf_spine::host_routes(plan, node));
        }
        if let Some(bridge) = bridge(plan, node, port) {
            self.on(
                far_node,
                format!("link set {far_device} master {bridge} up"),
            );
        } else if far_node == SWITCH {
            let gateway = own.trunc();
            let rail = subnet_address(plan, port, 0, 16);
            self.on(SWITCH, format!("link set {far_device} up"));
            self.add_address(SWITCH, &far_device, gateway);
            self.on(node, format!("route add {rail} via {}", gateway.addr()));
        }
    }

    fn add_address(&mut self, node: &'a str, device: &str, address: IpNet) {
        let flags = if self.plan.ipv6_only { " nodad" } else { "" };
        self.on(node, format!("address add {address} dev {device}{flags}"));
    }

    fn enable_forwarding(&self, node: &str, more_sysctls: &[String]) {
        run(Command::new("ip")
            .args(["netns", "exec", &self.site.namespace(node)])
            .args(["sysctl", "--ignore", "--write"])
            .args([
                "net.bridge.bridge-nf-call-iptables=0",
                "net.bridge.bridge-nf-call-ip6tables=0",
            ])
            .args(["net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1"])
            .args(more_sysctls));
    }

    fn apply(self) {
        let file = self.site.path("batch");
        let batch = |options: &[&str], commands: &[String]| {
            fs::write(&file, commands.join("\n")).unwrap();
            run(Command::new("ip").args(options).arg("-batch").arg(&file));
        };
        let add_namespace = |node| format!("netns add {}", self.site.namespace(node));
        batch(&[], &Vec::from_iter(self.plan.nodes().map(add_namespace)));
        // Before the cables, whose devices take on their namespace's defaults.
        self.enable_forwarding(SWITCH, &[]);
        for (switch, seed) in self.plan.switches().zip(1..) {
            self.enable_forwarding(switch, &leaf_spine::sysctls(seed));
        }
        batch(&[], &self.cables);
        for (node, commands) in &self.settings {
            batch(&["-netns", &self.site.namespace(node)], commands);
        }
    }
}
