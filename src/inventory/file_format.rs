//! Detects a host file's format, from the first line that a plain list can't contain.

use super::host_term::ipv6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileFormat {
    List,
    Ini,
    Yaml,
}

impl FileFormat {
    pub fn of(text: &str) -> Self {
        let bare = text
            .lines()
            .map(|line| line.split_once('#').map_or(line, |(bare, _)| bare).trim());
        bare.filter(|line| !line.is_empty() && !line.starts_with(';'))
            .find_map(|line| match line {
                _ if is_yaml(line) => Some(Self::Yaml),
                _ if is_ini(line) => Some(Self::Ini),
                _ => None,
            })
            .unwrap_or(Self::List)
    }
}

fn is_yaml(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let first = words.next().unwrap_or(line);
    let is_key = (first.ends_with(':') && !first.ends_with("::")) || words.next() == Some(":");
    is_key || matches!(first, "---" | "-") || first.starts_with('{')
}

fn is_ini(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let first = words.next().unwrap_or(line);
    ini_section(line).is_some()
        || has_colon_range(first)
        || words.any(|word| word.starts_with("ansible_") && word.contains('='))
}

/// `n[01:16]`, but not `[2001:db8::1]:22`.
fn has_colon_range(word: &str) -> bool {
    let mut insides = word
        .split('[')
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(']')?.0));
    insides.any(|inside| inside.contains(':') && ipv6(inside).is_none())
}

/// What is inside the brackets of `[gpu]` or `[gpu:vars]`, but not of `[1-4]` or `[::1]`.
pub(super) fn ini_section(line: &str) -> Option<&str> {
    let inside = line.strip_prefix('[')?.strip_suffix(']')?;
    let is_name = inside.contains(char::is_alphabetic) && !inside.contains(['[', ']']);
    (is_name && ipv6(inside).is_none()).then_some(inside)
}
