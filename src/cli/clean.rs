//! `fabtop clean`: remove what fabtop has left on hosts.

use color_eyre::Result;
use color_eyre::eyre::bail;

use super::Exit;
use super::config::Config;

pub async fn run(_config: Config) -> Result<Exit> {
    bail!("not built yet")
}
