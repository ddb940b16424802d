//! What a host file holds, and how its kinds are told apart.

use std::collections::{BTreeMap, HashSet};

use super::item::ipv6;
use super::set::Listed;
use crate::units::Bytes;

pub(super) const MAX_FILE: Bytes = Bytes(8_000_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    List,
    Ini,
    Yaml,
}

impl Syntax {
    pub fn of(text: &str) -> Self {
        let lines = text
            .lines()
            .map(|line| line.split('#').next().unwrap_or(line).trim());
        let mut telling = lines.filter(|line| !line.starts_with(';'));
        let found = telling.find_map(|line| match line {
            _ if is_yaml(line) => Some(Self::Yaml),
            _ if is_ini(line) => Some(Self::Ini),
            _ => None,
        });
        found.unwrap_or(Self::List)
    }
}

fn is_yaml(line: &str) -> bool {
    let word = line.split_whitespace().next().unwrap_or(line);
    let is_key = word.ends_with(':') && !word.ends_with("::");
    let is_spaced_key = line[word.len()..].split_whitespace().next() == Some(":");
    is_key || is_spaced_key || matches!(word, "---" | "-") || word.starts_with('{')
}

fn is_ini(line: &str) -> bool {
    let word = line.split_whitespace().next().unwrap_or(line);
    let is_colon_range = |part: &str| {
        part.split(']')
            .next()
            .is_some_and(|inside| inside.contains(':'))
    };
    let has_range = word.split('[').skip(1).any(is_colon_range)
        && !word.contains("::")
        && word.matches(':').count() < 7;
    section(line).is_some() || line.contains("ansible_") && line.contains('=') || has_range
}

/// What is inside the brackets of `[gpu]` or `[gpu:vars]`, but not of `[1-4]` or `[::1]`.
pub(super) fn section(line: &str) -> Option<&str> {
    let inside = line.strip_prefix('[')?.strip_suffix(']')?;
    let is_name = inside.contains(char::is_alphabetic) && !inside.contains(['[', ']']);
    (is_name && ipv6(line).is_none()).then_some(inside)
}

/// The racks of a hosts.yaml, or the groups of an Ansible inventory.
#[derive(Debug, Default)]
pub(super) struct Groups(pub BTreeMap<String, Group>);

#[derive(Debug, Default)]
pub(super) struct Group {
    pub hosts: Vec<Listed>,
    pub children: Vec<String>,
}

impl Groups {
    /// The hosts of a group, and then of its descendants.
    pub fn members(&self, name: &str) -> Option<Vec<Listed>> {
        let mut pending = vec![self.0.get(name)?];
        let (mut hosts, mut seen) = (Vec::new(), HashSet::new());
        while let Some(group) = pending.pop() {
            hosts.extend_from_slice(&group.hosts);
            let children = group
                .children
                .iter()
                .rev()
                .filter(|child| seen.insert(*child));
            pending.extend(children.filter_map(|child| self.0.get(child)));
        }
        Some(hosts)
    }
}
