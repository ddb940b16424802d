//! Other people's work on the cluster.

use super::{Lab, SWITCH, wait_until};

/// The TCP port of [`Lab::start_job`].
pub const JOB_PORT: u16 = 5201;

impl Lab {
    /// Sends over the first rail until the lab ends, at `mbit` or as fast as it can. Needs iperf3.
    pub fn start_job(&self, from: &str, to: &str, mbit: Option<u32>) {
        self.start_iperf3_server(to);
        let (address, rate) = (self.fabric(to).address(), mbit.unwrap_or(0));
        let before = self.fabric(to).counter("rx_bytes");
        self.start_daemon(from, &format!("iperf3 -c {address} -b {rate}M -t 600"));
        let flowing = || self.fabric(to).counter("rx_bytes") > before + 1_000_000;
        wait_until("the job sends", 10, flowing);
    }

    pub fn start_iperf3_server(&self, host: &str) {
        self.start_daemon(host, &format!("iperf3 -s -p {JOB_PORT}"));
        self.await_port(host, JOB_PORT);
    }

    /// Keeps one of the machine's cores busy until the lab ends.
    pub fn load_a_core(&self) {
        self.start_daemon(SWITCH, "timeout 600 sh -c 'while :; do :; done'");
    }

    /// Leaves a command running as root, until the lab ends.
    pub fn start_daemon(&self, node: &str, command: &str) {
        self.sh(node, &format!("setsid -f {command} >/dev/null 2>&1"));
    }

    /// Waits until something on a node listens on this TCP or UDP port.
    pub fn await_port(&self, node: &str, port: u16) {
        let listens = || !self.sh(node, &format!("ss -Hltun sport {port}")).is_empty();
        wait_until("the server listens", 10, listens);
    }
}
