//! The command line: a file for each command, which wires up the rest.

pub mod check;
pub mod clean;
pub mod config;
pub mod demo;
pub mod driver;
pub mod live;
pub mod replay;
pub mod serve;
pub mod study;

use std::process::ExitCode;

/// How a command ended, if not with an error. An error is exit code 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clean,
    Findings,
}

pub fn main() -> ExitCode {
    ExitCode::from(2)
}
