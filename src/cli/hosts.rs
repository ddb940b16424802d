//! `fabtop hosts`: print the names, and connect to nothing.

use std::io::{self, Write};

use color_eyre::Result;

use super::Exit;
use crate::inventory;

pub fn run(names: &[String], fold: bool) -> Result<Exit> {
    let text = if fold {
        inventory::fold(names.iter().map(String::as_str))
    } else {
        names.join("\n")
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(Exit::Clean)
}
