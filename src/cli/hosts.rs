//! `fabtop hosts`: print the names, and connect to nothing.

use std::io::{self, Write};

use color_eyre::Result;

use super::Exit;
use crate::hostlist;

pub fn run(names: &[String], fold: bool) -> Result<Exit> {
    let text = if fold {
        hostlist::fold(names.iter().map(String::as_str))
    } else {
        names.join("\n")
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(Exit::Clean)
}
