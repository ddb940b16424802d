//! The messages between the head and its agents. Both ends must be the same build.

pub mod facts;
pub mod frame;
pub mod ports;
pub mod power;
pub mod probe;
pub mod script;
pub mod setting;
pub mod tool;

use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::facts::HostFacts;
use self::ports::PortsSample;
use self::power::PowerSample;
use self::probe::{Endpoint, Outcome, Probe, ProbeId};
use self::script::{ScriptCommand, ScriptMessage};
use self::tool::{Tool, ToolOutput};

/// How often the head sends each agent a heartbeat.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// An agent exits if no command comes from the head for this long.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(25);

/// Head to agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Always the first command. The agent answers with its facts, and starts sampling.
    Hello(Hello),
    Heartbeat,
    /// Answered with `Pong` at once.
    Ping,
    /// Serve probes at this address.
    Listen(Endpoint),
    Probe(ProbeId, Box<Probe>),
    /// Report the ports' counters now, without waiting for the next sample.
    SamplePorts,
    Script(ScriptCommand),
    Run(Tool),
    /// The verbs helper's program, if this build has one for the architecture.
    Helper(Option<Vec<u8>>),
}

/// Agent to head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// The first message, and again whenever a port or an address comes or goes.
    Facts(Box<HostFacts>),
    /// The port number at which an address now serves both UDP and TCP, or why it can't.
    Listening(IpAddr, Result<u16, String>),
    /// Exactly one for each probe.
    Outcome(ProbeId, Outcome),
    /// Sent once a second, so also the agent's heartbeat.
    Ports(PortsSample),
    Power(Box<PowerSample>),
    Script(ScriptMessage),
    Pong,
    Tool(Tool, ToolOutput),
    /// From a host with RDMA ports, with its architecture. The launcher answers with `Helper`.
    WantsHelper(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub token: Token,
    /// The only port numbers that the agent may use, for firewalled hosts.
    pub ports: Option<RangeInclusive<u16>>,
    /// Read root-only sensors through `sudo -n`.
    pub sudo: bool,
    /// Start helper programs only now and then, since the run may last for months.
    pub poll_briefly: bool,
    /// The run ends by itself within minutes, so a helper program may keep running throughout.
    pub short_run: bool,
}

/// The run's secret. An agent serves only peers that hold it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(pub [u8; 16]);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
