//! The command as users run it, with no lab and no root.
#![allow(clippy::unwrap_used)]

#[path = "../lab/support/bmc.rs"]
mod bmc;
mod hosts;
mod launch;
mod redfish;
mod reports;
mod screen;
#[path = "../lab/support/skip.rs"]
mod skip;
mod studies;
mod topology;
#[path = "../lab/support/wait.rs"]
mod wait;
