//! perftest's command lines.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::resource::Resource;
use serde::{Deserialize, Serialize};

use super::device::RdmaDevice;
use crate::agent::{facts, rlimit, subprocess};
use crate::units::Bytes;
use crate::wire::ports::Traffic;
use crate::wire::probe::RdmaEnd;

/// A test that takes longer has hung. Most of a normal test is perftest's start-up.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(8);
pub const MESSAGE_SIZE: u64 = 65536;
const PINGS: u32 = 1000;
/// The headers of a RoCE v2 packet, and its payload at the usual MTU of Ethernet.
const HEADERS: u64 = 62;
const PACKET: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PerftestKind {
    Latency,
    Bandwidth { messages: u32 },
}

impl PerftestKind {
    /// Roughly what the client's port carries.
    pub fn traffic(self) -> Traffic {
        let (count, out, back) = match self {
            Self::Latency => (PINGS, 2 * HEADERS, 2 * HEADERS),
            Self::Bandwidth { messages } => (
                messages,
                MESSAGE_SIZE + MESSAGE_SIZE / PACKET * HEADERS,
                HEADERS,
            ),
        };
        Traffic {
            sent: Bytes(u64::from(count) * out),
            received: Bytes(u64::from(count) * back),
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Latency => "ib_write_lat",
            Self::Bandwidth { .. } => "ib_write_bw",
        }
    }

    /// The arguments that must match at both ends.
    fn arguments(self) -> String {
        match self {
            // -H prints every sample.
            Self::Latency => format!("-s 2 -n {PINGS} -H"),
            // -N leaves out the peak, whose cost grows with the square of the messages.
            Self::Bandwidth { messages } => {
                format!("-s {MESSAGE_SIZE} -n {messages} -N --report_gbits")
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
        end: &RdmaEnd,
        traffic_class: Option<u8>,
        control_address: IpAddr,
    ) -> Result<Self, String> {
        let device = RdmaDevice::find(Path::new("/"), &end.device)?;
        let (program, version) = (subprocess::find(test.program()).zip(facts::perftest()))
            .ok_or("perftest is not installed: install it, or use --transport tcp")?;
        let mut flags = format!("-i {} -F {}", end.device.port, test.arguments());
        if end.device.roce {
            flags += &format!(" -x {}", device.roce_v2_gid(end.address)?);
            flags.extend(traffic_class.map(|class| format!(" --tclass={class}")));
        }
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
