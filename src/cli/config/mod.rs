//! Flags and files, checked and resolved.

mod apply;
mod conflicts;
mod file_keys;
mod host_selection;
mod ignore;
mod resolve;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub(super) use self::resolve::{Invocation, resolve};
use crate::launch;
use crate::model::HostSpec;
use crate::model::settings::Settings;
use crate::node_power;
use crate::report::Output;
use crate::topology::wiring::WiringFiles;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Empty only for `demo`, `replay`, and a `topology` of files alone.
    pub hosts: Vec<HostSpec>,
    pub launch: launch::Options,
    pub node_power: node_power::Sources,
    pub settings: Settings,
    /// Notes for the user on how the input was read.
    pub notes: Vec<String>,
    /// A note for the report, if the baseline's run was incomplete or had findings.
    pub baseline_note: Option<String>,
    pub wiring: WiringFiles,
    pub record: Option<PathBuf>,
    pub duration: Option<Duration>,
    pub listen: Option<SocketAddr>,
    pub output: Output,
    pub screen: ScreenOptions,
}

#[derive(Clone, Debug, Default)]
pub struct ScreenOptions {
    /// A built-in theme's name, or a file.
    pub theme: Option<String>,
    pub kiosk: bool,
    /// Those that only other commands take, which no hint should name.
    pub refused_flags: Vec<String>,
    pub ascii: bool,
}
