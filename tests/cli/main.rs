//! The command as users run it, with no lab and no root.
#![allow(clippy::unwrap_used)]

mod hosts;
mod launch;
mod reports;
mod screen;
#[path = "../lab/support/skip.rs"]
mod skip;
mod studies;
mod topology;
