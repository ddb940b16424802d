//! The plan of a lab, and the order in which it is built.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::node::Node;
use super::site::Site;
use super::{HEAD, Lab, SWITCH, have_programs, skip, wiring};

/// How the fabric is cabled. The management network is always one bridge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// One subnet for each rail: a bridge for each rack, joined by a spine.
    #[default]
    Switched,
    /// Each cable is a /31, and the switch routes between them.
    Routed,
    /// No switch: each host's `eth1` is cabled to the next one's `eth2`, a subnet for each cable.
    Ring,
    /// One rail, with a subnet for each leaf and ECMP over the spines: see [`Builder::leaf_spine`].
    LeafSpine,
}

#[derive(Clone, Debug, Default)]
pub struct Builder {
    pub(super) hosts: Vec<String>,
    pub(super) racks: usize,
    pub(super) rails: usize,
    pub(super) layout: Layout,
    pub(super) ipv6_only: bool,
    pub(super) mbit: Option<u32>,
    pub(super) leaves: Vec<String>,
    pub(super) spines: Vec<String>,
    pub(super) parallel_cables: usize,
    uplink_mbit: Option<u32>,
    pub(super) shared_home: bool,
    shells: HashMap<String, String>,
    sshd_options: Vec<(Option<String>, String)>,
}

impl Builder {
    pub(super) fn new(hosts: usize) -> Self {
        Self {
            hosts: (1..=hosts).map(|number| format!("n{number}")).collect(),
            racks: 1,
            rails: 1,
            parallel_cables: 1,
            ..Self::default()
        }
    }

    /// Names the hosts by their numbers, which count from 1.
    pub fn names(mut self, name: impl Fn(usize) -> String) -> Self {
        self.hosts = (1..=self.hosts.len()).map(name).collect();
        self
    }

    /// Splits the hosts, in order, among this many racks.
    pub fn racks(mut self, racks: usize) -> Self {
        self.racks = racks;
        self
    }

    /// Gives each host this many fabric ports. With none, it has only `eth0`.
    pub fn rails(mut self, rails: usize) -> Self {
        self.rails = rails;
        self
    }

    pub fn layout(mut self, layout: Layout) -> Self {
        self.layout = layout;
        self
    }

    /// Splits the hosts, in order, among routed leaves, and cables each leaf to each spine.
    /// Without this, the same hosts are on one flat switch.
    pub fn leaf_spine(mut self, leaves: usize, spines: usize) -> Self {
        self.leaves = (1..=leaves).map(|n| format!("leaf{n}")).collect();
        self.spines = (1..=spines).map(|n| format!("spine{n}")).collect();
        self.racks(leaves).layout(Layout::LeafSpine)
    }

    /// Lays this many cables between each leaf and each spine.
    pub fn parallel_cables(mut self, count: usize) -> Self {
        self.parallel_cables = count;
        self
    }

    /// Shapes the cables between leaves and spines to this many Mb/s, and not to the hosts' rate.
    pub fn uplink_mbit(mut self, mbit: u32) -> Self {
        self.uplink_mbit = Some(mbit);
        self
    }

    /// Management is then `fd00:1::/64`, and the first rail `fd00:2::/64`.
    pub fn ipv6_only(mut self) -> Self {
        self.ipv6_only = true;
        self
    }

    /// Shapes every fabric port, each way, to this many Mb/s.
    pub fn mbit(mut self, mbit: u32) -> Self {
        self.mbit = Some(mbit);
        self
    }

    /// One home directory for all hosts. The head keeps its own.
    pub fn shared_home(mut self) -> Self {
        self.shared_home = true;
        self
    }

    /// The user's login shell on one host, instead of `/bin/bash`.
    pub fn shell(mut self, host: &str, shell: &str) -> Self {
        self.shells.insert(host.to_owned(), shell.to_owned());
        self
    }

    /// A line of `sshd_config` for every host. It wins over the lab's own.
    pub fn sshd_option(mut self, line: &str) -> Self {
        self.sshd_options.push((None, line.to_owned()));
        self
    }

    /// A line of `sshd_config` for one host, such as `SetEnv PATH=/opt/bin`.
    pub fn sshd_option_on(mut self, host: &str, line: &str) -> Self {
        let option = (Some(host.to_owned()), line.to_owned());
        self.sshd_options.push(option);
        self
    }

    /// Waits for the machine's other labs, and starts this one.
    /// Gives `None`, and records the test as skipped, where no lab can run.
    pub fn start(self) -> Option<Lab> {
        if !nix::unistd::geteuid().is_root() {
            skip("the lab needs root");
            return None;
        }
        if !have_programs(&["ip", "tc", "nft", "sshd", "ssh-keygen"]) {
            return None;
        }

        let site = Site::claim();
        fs::create_dir(site.path("work")).unwrap();
        fs::set_permissions(site.path("work"), Permissions::from_mode(0o777)).unwrap();
        wiring::build(&site, &self);
        let mut nodes: Vec<_> = self.nodes().map(|n| Node::spawn(&site, &self, n)).collect();
        nodes.iter_mut().for_each(Node::wait_until_ready);

        let plan = self;
        let lab = Lab { site, plan, nodes };
        lab.set_up_head();
        lab.set_up_hosts();
        if let Some(mbit) = lab.plan.uplink_mbit.or(lab.plan.mbit) {
            lab.cables().iter().for_each(|cable| cable.shape(mbit));
        }
        Some(lab)
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &str> {
        let hosts = self.hosts.iter().map(String::as_str);
        [HEAD, SWITCH]
            .into_iter()
            .chain(self.switches())
            .chain(hosts)
    }

    /// The leaves, and then the spines.
    pub(super) fn switches(&self) -> impl Iterator<Item = &str> {
        self.leaves.iter().chain(&self.spines).map(String::as_str)
    }

    /// A host's place, counted from 1. The head comes after any possible host.
    pub(super) fn number_of(&self, node: &str) -> u16 {
        match self.hosts.iter().position(|host| host == node) {
            Some(index) => u16::try_from(index + 1).unwrap(),
            None if node == HEAD => 0xfffe,
            None => panic!("the lab has no host {node}"),
        }
    }

    pub(super) fn rack_of(&self, host: &str) -> usize {
        usize::from(self.number_of(host) - 1) * self.racks / self.hosts.len() + 1
    }

    pub(super) fn shell_of(&self, node: &str) -> &str {
        self.shells.get(node).map_or("/bin/bash", String::as_str)
    }

    pub(super) fn sshd_options_of(&self, host: &str) -> impl Iterator<Item = &str> {
        self.sshd_options
            .iter()
            .filter(move |(only, _)| only.as_deref().is_none_or(|only| only == host))
            .map(|(_, line)| line.as_str())
    }

    pub(super) fn etc_hosts(&self) -> String {
        let line = |node| format!("{} {node}\n", wiring::address(self, node, 0).addr());
        let hosts = self.hosts.iter().map(String::as_str);
        let nodes: String = [HEAD].into_iter().chain(hosts).map(line).collect();
        format!("127.0.0.1 localhost\n{nodes}")
    }
}
