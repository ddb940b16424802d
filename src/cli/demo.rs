//! `fabtop demo`: the live screen on a simulated cluster.

use clap::builder::RangedU64ValueParser;
use color_eyre::Result;

use super::Exit;
use super::config::Config;
use super::driver::Driver;
use super::live::{self, Appearance};

/// A simulated host costs the head about a tenth of a megabyte.
const MAX_SIZE: u64 = 16_384;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many hosts to simulate
    #[arg(long, value_name = "N", default_value_t = 16)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(2..=MAX_SIZE))]
    size: usize,
    /// The same seed gives the same cluster and the same faults
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

pub async fn run(config: Config, args: Args) -> Result<Exit> {
    let no_terminal_hint =
        "run it in a terminal, or try `fabtop check --local 4` for a verdict as text";
    let appearance = Appearance::resolve(&config.screen, no_terminal_hint)?;
    let driver = Driver::demo(
        args.size,
        args.seed,
        config.settings,
        config.record.as_deref(),
    )?;
    live::watch(driver, appearance, Vec::new()).await
}
