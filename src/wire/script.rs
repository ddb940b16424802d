//! The steps that studies have agents run. An agent knows no study by name.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::probe::Route;
use crate::units::{Bytes, Nanos};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScriptCommand {
    /// Scripts run side by side, and each gets exactly one report.
    Run(ScriptId, Box<Script>),
    Stop(ScriptId),
    SetFrequency(CpuFrequency),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScriptMessage {
    Report(ScriptId, Result<ScriptReport, ScriptError>),
    /// The frequency was set, or why not.
    FrequencySet(Result<(), String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScriptId(pub u32);

/// The frequency of all of a host's CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CpuFrequency {
    /// As the agent found it.
    Normal,
    Low,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub program: Program,
    /// How to open each link that the program uses.
    pub link_setups: Vec<LinkSetup>,
    /// A script that is still running after this long fails.
    pub deadline: Duration,
}

/// One host's part in an experiment: a barrier, and then its round again and again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub round: Vec<Step>,
    /// After this long, the tree's root makes the next barrier end everyone's last round.
    /// A round with no barrier repeats until it is stopped.
    pub span: Duration,
    pub tree: BarrierTree,
    pub waiting: Waiting,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Ends when the kernel has taken the message. An empty message travels as one byte.
    Send(PeerLink, Bytes),
    Receive(PeerLink, Bytes),
    /// Sends and receives all at once, with at most one message each way on a link.
    Exchange(Vec<Transfer>),
    /// Waits until all that was sent on the link has left for the network.
    Flush(PeerLink),
    /// Keeps a core busy.
    Compute(Duration),
    Sleep(Duration),
    /// Sleeps until this long after the last tick was due, so that slow steps don't lower the pace.
    Tick(Duration),
    Barrier,
    /// Sets the stopwatch to zero.
    Start,
    /// Adds the stopwatch's time to a series.
    Mark(Series),
    Repeat(u32, Vec<Step>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Transfer {
    Out(PeerLink, Bytes),
    /// The message's arrival time goes to the series, if there is one.
    In(PeerLink, Bytes, Option<Series>),
}

/// A list of times in a report.
pub type Series = u16;

/// A host's place in a study.
pub type Rank = usize;

/// A TCP connection, as one of its ends names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PeerLink {
    pub peer: Rank,
    pub class: LinkClass,
}

/// Distinguishes the connections between two hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LinkClass {
    /// Stays open between scripts, so that TCP's ramp-up is paid once.
    Plain,
    /// Like `Plain`, with this type of service on its packets.
    Marked(u8),
    /// Reset when its script ends, so that what it has queued is dropped.
    Background(u16),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkSetup {
    pub link: PeerLink,
    /// The link's name at both ends.
    pub tag: u64,
    /// The route to connect by. With none, the peer connects.
    pub connect: Option<Route>,
}

/// A host's neighbours in a barrier.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BarrierTree {
    pub parent: Option<PeerLink>,
    pub children: Vec<PeerLink>,
}

/// What a script does while a link has nothing for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Waiting {
    #[default]
    Block,
    Spin,
}

/// What a script did after its first barrier.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScriptReport {
    pub elapsed: Duration,
    /// The CPU time of the script's thread, user and system.
    pub cpu: Duration,
    /// Whole messages, without headers or barriers.
    pub sent: Bytes,
    pub received: Bytes,
    /// By series.
    pub marks: Vec<Vec<Nanos>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptError {
    /// The far end of the link that failed, if one did.
    pub peer: Option<Rank>,
    pub reason: String,
}

impl ScriptReport {
    pub fn series(&self, series: Series) -> &[Nanos] {
        let marks = self.marks.get(usize::from(series));
        marks.map_or(&[], Vec::as_slice)
    }
}

impl Program {
    /// Every message of the round, once however often it repeats.
    pub fn transfers(&self) -> Vec<Transfer> {
        fn within(steps: &[Step]) -> Vec<Transfer> {
            let of = |step: &Step| match step {
                Step::Send(link, size) => vec![Transfer::Out(*link, *size)],
                Step::Receive(link, size) => vec![Transfer::In(*link, *size, None)],
                Step::Exchange(transfers) => transfers.clone(),
                Step::Repeat(_, steps) => within(steps),
                _ => Vec::new(),
            };
            steps.iter().flat_map(of).collect()
        }
        within(&self.round)
    }
}

impl Transfer {
    pub fn link(self) -> PeerLink {
        let (Self::Out(link, _) | Self::In(link, ..)) = self;
        link
    }

    pub fn size(self) -> Bytes {
        let (Self::Out(_, size) | Self::In(_, size, _)) = self;
        size
    }
}
