//! The inside of the `fabtop` command, shared with its tests and benchmarks.
//!
//! This is no API: anything here may change in any release.
#![doc(hidden)]

pub mod agent;
pub mod units;
pub mod wire;

#[cfg(feature = "head")]
pub mod cli;
#[cfg(feature = "head")]
mod diagnose;
#[cfg(feature = "head")]
pub mod hostlist;
#[cfg(feature = "head")]
pub mod input;
#[cfg(feature = "head")]
pub mod inventory;
#[cfg(feature = "head")]
mod launch;
#[cfg(feature = "head")]
pub mod model;
#[cfg(feature = "head")]
mod node_power;
#[cfg(feature = "head")]
mod password;
#[cfg(feature = "head")]
mod plan;
#[cfg(feature = "head")]
pub mod recording;
#[cfg(feature = "head")]
pub mod report;
#[cfg(feature = "head")]
pub mod sim;
#[cfg(feature = "head")]
mod study;
#[cfg(feature = "head")]
pub mod survey;
#[cfg(feature = "head")]
pub mod text;
#[cfg(feature = "head")]
pub mod topology;
#[cfg(feature = "head")]
pub mod tui;
