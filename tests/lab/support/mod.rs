//! A cluster on one machine: real sshd hosts in network namespaces, with faults to order.
//!
//! ```ignore
//! let Some(lab) = Lab::of(6).racks(2).mbit(200).start() else { return };
//! lab.fabric("n3").shape_out(50);
//! lab.check(&[]).assert_only("slow_host", &["n3"]);
//! ```
//!
//! A *node* is `HEAD`, `SWITCH`, a host (`n1`, `n2`, …), or a switch of a leaf-spine fabric
//! (`leaf1`, `spine1`, …). Hosts are reached through `eth0` (10.1.0.0/16) and probe each other
//! through `eth1` (10.2.0.0/16), `eth2` (10.3.0.0/16) and so on. No node has a route out of the lab.

// Tests, benchmarks and screenshots each use a part of this.
#![allow(dead_code, unused_imports)]

mod agent;
pub mod bmc;
mod builder;
mod cable;
mod cases;
mod files;
mod head;
mod hosts;
mod job;
mod leaf_spine;
mod node;
mod port;
mod report;
mod site;
mod skip;
mod slurm;
mod soft_roce;
mod terminal;
mod wait;
mod wiring;

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sched::{CloneFlags, setns};

pub use agent::Agent;
pub use builder::{Builder, Layout};
pub use cable::{Cable, Switch};
pub use cases::{Case, cases};
pub use hosts::Process;
pub use job::JOB_PORT;
pub use node::run;
pub use port::{GOODPUT, Port};
pub use report::{Outcome, Report, assert_says};
pub use skip::{have_programs, skip};
pub use slurm::SLURM_PROGRAMS;
pub use soft_roce::SoftRoce;
pub use wait::{holds_within, wait_until};

use node::Node;
use site::Site;

pub const HEAD: &str = "head";
pub const SWITCH: &str = "switch";
/// The ordinary user who runs fabtop at the head and logs in to the hosts.
pub const USER: &str = "ops";
pub const UID: u32 = 4242;
pub const HOME: &str = "/home/ops";

/// A running lab. Only one exists on a machine at a time; dropping it ends all that runs in it.
pub struct Lab {
    // First, so that its teardown has ended the nodes by the time they are reaped.
    site: Site,
    plan: Builder,
    nodes: Vec<Node>,
}

impl Lab {
    /// Plans a lab of `hosts` hosts: one rack, one unshaped rail, IPv4.
    pub fn of(hosts: usize) -> Builder {
        Builder::new(hosts)
    }

    pub fn hosts(&self) -> Vec<&str> {
        self.plan.hosts.iter().map(String::as_str).collect()
    }

    /// All hosts, as `-w` takes them.
    pub fn host_list(&self) -> String {
        self.plan.hosts.join(",")
    }

    /// The hosts of a rack, or of a leaf. Both count from 1.
    pub fn rack(&self, rack: usize) -> Vec<&str> {
        let mut hosts = self.hosts();
        hosts.retain(|host| self.plan.rack_of(host) == rack);
        hosts
    }

    /// A directory that anyone may write, at the same path on every node and outside the lab.
    /// Commands start in it.
    pub fn dir(&self) -> PathBuf {
        self.site.path("work")
    }

    /// A program to run as root on a node, with a clean environment.
    /// The spawned child is the program itself, so it can be signalled.
    pub fn command(&self, node: &str, program: &str) -> Command {
        let mut command = self.node(node).enter(&self.dir());
        command.args(["HOME=/root", program]);
        command
    }

    /// Like [`Lab::command`], as the ordinary user. `Command::env` works on both.
    pub fn user_command(&self, node: &str, program: &str) -> Command {
        let mut command = self.node(node).enter(&self.dir());
        command
            .args([format!("HOME={HOME}"), format!("USER={USER}")])
            .args(["setpriv", "--clear-groups"])
            .args([format!("--reuid={UID}"), format!("--regid={UID}")])
            .arg(program);
        command
    }

    /// Runs a shell script as root on a node, and returns its output. Panics if it fails.
    /// A process left in the background must have its output redirected.
    pub fn sh(&self, node: &str, script: &str) -> String {
        run(self.command(node, "sh").args(["-ec", script]))
    }

    /// Like [`Lab::sh`], as the ordinary user.
    pub fn user_sh(&self, node: &str, script: &str) -> String {
        run(self.user_command(node, "sh").args(["-ec", script]))
    }

    /// Where this process finds the file that `node` sees at `path`.
    pub fn path(&self, node: &str, path: impl AsRef<Path>) -> PathBuf {
        self.node(node).outside(path.as_ref())
    }

    /// A socket of this process that listens on a node's loopback interface.
    pub fn listen_on(&self, node: &str) -> TcpListener {
        let namespace = File::open(format!("/proc/{}/ns/net", self.node(node).keeper.id()));
        let enter_and_bind = || {
            setns(namespace.unwrap(), CloneFlags::CLONE_NEWNET).unwrap();
            TcpListener::bind("127.0.0.1:0").unwrap()
        };
        std::thread::spawn(enter_and_bind).join().unwrap()
    }

    /// Makes the lab's timers punctual until it ends. A busy hypervisor wakes a sleeping core
    /// milliseconds late, which lengthens a planted delay and stalls a shaped link.
    pub fn keep_cores_awake(&self) {
        self.site.keep_cores_awake();
    }

    fn node(&self, name: &str) -> &Node {
        let found = self.nodes.iter().find(|node| node.name == name);
        found.unwrap_or_else(|| panic!("the lab has no node {name}"))
    }
}
