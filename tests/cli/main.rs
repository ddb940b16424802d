//! The command as users run it, with no lab and no root.
#![allow(clippy::unwrap_used)]

mod hosts;
mod launch;
mod reports;
mod screen;
mod studies;
