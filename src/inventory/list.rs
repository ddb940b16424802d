//! The lines of plain lists and of MPI host files.

use super::item::split_port;
use super::{BadInput, quoted};

/// What Open MPI, MPICH and Intel MPI allow after a name.
const MPI_KEYS: &[&str] = &[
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
    "binding",
    "ifhn",
];
/// In `name:N`, a larger N is a port.
pub(super) const MAX_PROCESSES: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Line<'a> {
    Blank,
    Include(&'a str),
    Expression(&'a str),
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Result<Self, BadInput> {
        let line = line.trim();
        if let Some(rest) = line.strip_prefix("#include")
            && let [path] = rest.split_whitespace().take(2).collect::<Vec<_>>()[..]
            && rest.starts_with(char::is_whitespace)
        {
            return Ok(Self::Include(path));
        }
        let text = line.split_once('#').map_or(line, |(text, _)| text);
        match without_mpi_keys(text)?.trim() {
            "" => Ok(Self::Blank),
            text => refuse_bare_count(text).map(Self::Expression),
        }
    }
}

fn without_mpi_keys(text: &str) -> Result<&str, BadInput> {
    let Some((before, _)) = text.split_once('=') else {
        return Ok(text);
    };
    match before.trim_end().rsplit_once(char::is_whitespace) {
        Some((names, key)) if MPI_KEYS.contains(&key) => Ok(names),
        Some((_, key)) => Err(BadInput::new(
            format!("{} is not a key of MPI host files", quoted(key)),
            "state racks, users and ports in a hosts.yaml",
        )),
        None => Ok(text),
    }
}

/// In `n1 4` the number would be a host, and ssh would dial 0.0.0.4.
fn refuse_bare_count(text: &str) -> Result<&str, BadInput> {
    match text.split_whitespace().nth(1) {
        Some(word) if word.bytes().all(|byte| byte.is_ascii_digit()) => Err(BadInput::new(
            format!("{}: a bare number follows the name", quoted(text)),
            "write NAME:PORT for a port, or NAME slots=N for a process count",
        )),
        _ => Ok(text),
    }
}

/// Splits MPICH's `name:N`.
pub(super) fn split_number(item: &str) -> Option<(&str, u32)> {
    let host_start = item.rfind('@').map_or(0, |at| at + 1);
    let (host, number) = split_port(&item[host_start..]);
    Some((&item[..host_start + host.len()], number?.parse().ok()?))
}
