//! perftest's command lines.

use std::net::IpAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use nix::sys::resource::Resource;
use serde::{Deserialize, Serialize};

use crate::agent::rdma_device::{MESSAGE_SIZE, RdmaDevice, write_traffic};
use crate::agent::{facts, rlimit, subprocess};
use crate::wire::ports::Traffic;
use crate::wire::probe::{MAX_STREAMS, QUEUE_PAIRS, Rdma};

/// A test that takes longer has hung. Most of a normal test is perftest's start-up.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(8);
pub const LOAD_TIME: Duration = Duration::from_secs(4);
const PINGS: u32 = 1000;
const PING_SIZE: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PerftestKind {
    Latency,
    Bandwidth {
        iterations: u32,
    },
    /// Writes for [`LOAD_TIME`], and measures the middle half of that.
    Load,
}

impl PerftestKind {
    /// Roughly what the client's port carries, where the number of messages is fixed.
    pub fn traffic(self) -> Traffic {
        let (count, each) = match self {
            Self::Load => return Traffic::default(),
            Self::Latency => {
                let ping = write_traffic(PING_SIZE);
                (f64::from(PINGS), ping + ping.reversed())
            }
            Self::Bandwidth { iterations } => (
                f64::from(iterations) * f64::from(QUEUE_PAIRS),
                write_traffic(MESSAGE_SIZE),
            ),
        };
        Traffic {
            sent: each.sent * count,
            received: each.received * count,
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Latency => "ib_write_lat",
            Self::Bandwidth { .. } | Self::Load => "ib_write_bw",
        }
    }

    /// The arguments that must match at both ends.
    fn arguments(self) -> String {
        match self {
            // -H prints every sample.
            Self::Latency => format!("-s {PING_SIZE} -n {PINGS} -H"),
            Self::Load => {
                let seconds = LOAD_TIME.as_secs();
                format!("-s {MESSAGE_SIZE} -q {MAX_STREAMS} -D {seconds} --report_gbits")
            }
            // -N leaves out the peak, whose cost grows with the square of the messages.
            Self::Bandwidth { iterations } => {
                format!("-s {MESSAGE_SIZE} -q {QUEUE_PAIRS} -n {iterations} -N --report_gbits")
            }
        }
    }
}

/// One end of a test, ready to run.
pub struct Perftest {
    program: PathBuf,
    arguments: Vec<String>,
    pub version: String,
}

impl Perftest {
    /// Also pins this thread, and so its children, to the NIC's NUMA node, and raises the memlock
    /// limit. `control_address` is an address of the network on which the two ends connect.
    pub fn prepare(
        test: PerftestKind,
        ends: &Rdma,
        control_address: IpAddr,
    ) -> Result<Self, String> {
        let (end, device) = (&ends.local, RdmaDevice::of(&ends.local)?);
        let (program, version) = (subprocess::find(test.program()).zip(facts::perftest()))
            .ok_or("perftest is not installed: install it, or use --transport tcp")?;
        let mut flags = format!("-i {} -F {}", end.device.port, test.arguments());
        if let Some(index) = device.gid_index(end.address)? {
            flags += &format!(" -x {index}");
            flags.extend(ends.traffic_class.map(|class| format!(" --tclass={class}")));
        }
        let pkey_index = device
            .pkey_index(ends.partition)?
            .filter(|&index| index > 0);
        flags.extend(pkey_index.map(|index| format!(" --pkey_index={index}")));
        flags.extend(ends.service_level.map(|level| format!(" --sl={level}")));
        if control_address.is_ipv6() {
            flags += " --ipv6-addr";
        }
        device.pin_to_numa_node();
        rlimit::raise(Resource::RLIMIT_MEMLOCK);
        let arguments = ["-d", &end.device.device]
            .into_iter()
            .chain(flags.split(' '));
        Ok(Self {
            program,
            arguments: arguments.map(str::to_owned).collect(),
            version,
        })
    }

    /// The server's command. The client's also takes the server's address.
    pub fn command(&self, tcp_port: u16) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .args(["-p", &tcp_port.to_string()]);
        command
    }
}
