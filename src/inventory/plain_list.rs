//! The lines of plain lists and of MPI host files.

use itertools::Itertools;

use super::host_term::{check_user, parse_port, split_port};
use crate::input::{BadInput, quoted};

/// The keys of Open MPI, MPICH, Intel MPI and PBS that count processes or processors.
const COUNT_KEYS: &[&str] = &[
    "slots",
    "max_slots",
    "max-slots",
    "slots_max",
    "slots-max",
    "count",
    "cpu",
    "boards",
    "sockets",
    "cores",
    "np",
];
/// In `name:N`, a larger N is a port.
pub(super) const MAX_PROCESSES: u32 = 1024;

#[derive(Debug)]
pub(super) enum ListLine<'a> {
    Include(&'a str),
    /// A blank line has no entries.
    Hosts(Vec<Entry>),
}

/// An expression, and the login settings from the `key=value` pairs after it.
#[derive(Debug, Default)]
pub(super) struct Entry {
    pub expression: String,
    pub user: Option<String>,
    pub port: Option<u16>,
}

impl<'a> ListLine<'a> {
    pub fn parse(line: &'a str) -> Result<Self, BadInput> {
        let line = line.trim();
        if let Some(rest) = line.strip_prefix("#include")
            && let [path] = rest.split_whitespace().take(2).collect::<Vec<_>>()[..]
            && rest.starts_with(char::is_whitespace)
        {
            return Ok(Self::Include(path));
        }
        let text = line.split_once('#').map_or(line, |(text, _)| text);
        entries(text).map(Self::Hosts)
    }
}

fn entries(text: &str) -> Result<Vec<Entry>, BadInput> {
    // Open MPI allows `slots = 4`.
    let text = text.split('=').map(str::trim).join("=");
    let mut entries = Vec::<Entry>::new();
    let mut follows_name = false;
    for word in text.split_inclusive(char::is_whitespace) {
        let pair = word.trim_end().split_once('=');
        match (pair, entries.last_mut()) {
            (Some((key, value)), Some(entry)) => entry.set(key, value)?,
            (_, Some(entry)) if follows_name => entry.expression.push_str(word),
            _ if word.trim().is_empty() => continue,
            _ => entries.push(Entry {
                expression: word.to_owned(),
                ..Entry::default()
            }),
        }
        follows_name = pair.is_none();
    }
    Ok(entries)
}

impl Entry {
    fn set(&mut self, key: &str, value: &str) -> Result<(), BadInput> {
        let about = |bad: BadInput| bad.about(key);
        match key {
            "port" => self.port = Some(parse_port(value).map_err(about)?),
            "user" | "username" | "user-name" | "user_name" => {
                self.user = Some(check_user(value).map_err(about)?);
            }
            "binding" | "ifhn" => {}
            _ if COUNT_KEYS.contains(&key) => check_count(value).map_err(about)?,
            _ => {
                return Err(BadInput::new(
                    format!("{} is not a key of MPI host files", quoted(key)),
                    "set racks, users and ports in a hosts.yaml",
                ));
            }
        }
        Ok(())
    }
}

/// A count is dropped, so a host that ran into it, as in `slots=4,n2`, would be dropped too.
fn check_count(value: &str) -> Result<(), BadInput> {
    match value.trim_end_matches(',') {
        "auto" | "*" => Ok(()),
        count if count.parse::<u32>().is_ok() => Ok(()),
        _ => Err(BadInput::new(
            format!("{} is not a count", quoted(value)),
            "give a number, and put each host on a line of its own",
        )),
    }
}

/// Splits MPICH's `name:N`.
pub(super) fn split_number(item: &str) -> Option<(&str, u32)> {
    let host_start = item.rfind('@').map_or(0, |at| at + 1);
    let (host, number) = split_port(&item[host_start..]);
    Some((&item[..host_start + host.len()], number?.parse().ok()?))
}
