//! `fabtop demo`: the live screen on a simulated cluster.

use color_eyre::Result;
use color_eyre::eyre::bail;

use super::Exit;
use super::config::Config;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(_config: Config, _args: Args) -> Result<Exit> {
    bail!("not built yet")
}
