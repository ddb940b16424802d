//! Reads what other tools say of the cabling.

pub mod ibnetdiscover;
pub mod ibqueryerrors;
pub mod lldp;
mod plan;
mod slurm;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::input::{BadInput, file, quoted};
use crate::model::Cable;
use crate::model::cabling::Cabling;
use crate::units::Bytes;
use crate::wire::tool::MAX_TOOL_OUTPUT;

/// A subnet of 10,000 switches with all their ports in use takes about 80 MB.
const MAX_FILE: Bytes = Bytes(MAX_TOOL_OUTPUT as u64);
/// An InfiniBand subnet has addresses for 49,151 nodes.
const MAX_SWITCHES: usize = 50_000;

const FORMATS: &str = "the formats that are read are the output of ibnetdiscover, \
                       and Slurm's topology.conf and topology.yaml";

#[derive(Clone, Debug, Default)]
pub struct Parsed {
    pub cabling: Cabling,
    /// What was odd in the input.
    pub notes: Vec<String>,
}

/// The file of `--topology`.
pub fn topology_file(path: &Path) -> Result<Parsed, BadInput> {
    topology(path, file::read_text_or_gzip(path, MAX_FILE)?)
}

/// The file of `--plan`.
pub fn plan_file(path: &Path) -> Result<Vec<Cable>, BadInput> {
    plan::parse(path, &file::read_text_or_gzip(path, MAX_FILE)?)
}

fn topology(path: &Path, text: String) -> Result<Parsed, BadInput> {
    let Some((number, first)) = content_lines(&text).next() else {
        return Err(
            BadInput::new("the file names no switch and no host", FORMATS).at(path.display()),
        );
    };
    if ibnetdiscover::starts_with(first) {
        ibnetdiscover::parse(path, &text)
    } else if slurm::conf_starts_with(first) {
        slurm::parse_conf(path, &text)
    } else if first.starts_with(['-', '%']) {
        slurm::parse_yaml(path, text)
    } else {
        Err(broken_line(first, "in no known format").at_line(path, number))
    }
}

/// Each line that is more than a comment, trimmed, with its number.
fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

fn broken_line(line: &str, what: &str) -> BadInput {
    BadInput::new(format!("{} is {what}", quoted(line)), FORMATS)
}

fn check_size(cabling: &Cabling) -> Result<(), BadInput> {
    if cabling.switches.len() <= MAX_SWITCHES {
        return Ok(());
    }
    Err(BadInput::new(
        format!("too many switches: the limit is {MAX_SWITCHES}"),
        "check that it is the right file",
    ))
}
