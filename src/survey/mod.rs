//! The whole measurement as a state machine: an event and the time in, actions out.

use std::time::Duration;

use crate::cluster::{Pair, RailId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One sweep at full speed and its retests; then it is finished.
    Once,
    /// Sweeps within the budget, until it is told to stop or for this long.
    Watch(Option<Duration>),
    /// Chooses the rails and has the agents listen, but leaves the probing to a study.
    Attend,
}

/// What a user can ask of a running survey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Keep this pair's history, and probe it first.
    Inspect(Option<(RailId, Pair)>),
    /// Probe this pair now, both ways and alone.
    Retest(RailId, Pair),
}
