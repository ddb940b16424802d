//! `fabtop topology`: the switches and cables, and the faults of the wiring.

use std::time::SystemTime;

use color_eyre::Result;

use super::config::Config;
use super::{Exit, check};
use crate::report::Report;
use crate::survey::Survey;
use crate::units::Moment;

pub async fn run(config: Config) -> Result<Exit> {
    if !config.hosts.is_empty() {
        return check::run(config).await;
    }
    let cluster = Survey::of_files(config.wiring, config.settings, SystemTime::now());
    check::print(Report::new(&cluster, Moment::START), &config.output)
}
