//! `fabtop completions` and `fabtop man`, both made from the flags themselves.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use color_eyre::Result;

use super::Exit;
use super::flags::Cli;

pub fn completions(shell: Shell) -> Result<Exit> {
    // The generator panics if it can't write, as when a pipe closes.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fabtop", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Exit::Clean)
}

pub fn man() -> Result<Exit> {
    clap_mangen::Man::new(Cli::command()).render(&mut io::stdout())?;
    Ok(Exit::Clean)
}
