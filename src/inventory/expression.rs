//! Host expressions: terms joined by `,`, `!`, `&` and `^`, worked out from left to right.

use super::host_set::HostSet;
use super::host_term;
use super::limits::ExpansionLimit;
use super::listed_host::ListedHost;
use super::ranges::Dialect;
use crate::input::{BadInput, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Term<'a> {
    /// `alice@n[1-4]`
    Hosts(&'a str),
    /// `@gpu`, without the `@`.
    Group(&'a str),
    /// `^hosts.txt`, without the `^`.
    File(&'a str),
}

/// The hosts of an expression that names no group and no file.
pub fn expand(text: &str) -> Result<Vec<ListedHost>, BadInput> {
    let mut limit = ExpansionLimit::default();
    evaluate(text, |term| match term {
        Term::Hosts(text) => host_term::hosts(text, Dialect::Pdsh, &mut limit),
        Term::Group(name) | Term::File(name) => Err(BadInput::new(
            format!("{}: a group or a file can't be named here", quoted(name)),
            "list the hosts themselves",
        )),
    })
}

pub(super) fn evaluate(
    text: &str,
    mut hosts_of: impl FnMut(Term<'_>) -> Result<Vec<ListedHost>, BadInput>,
) -> Result<Vec<ListedHost>, BadInput> {
    let mut set = HostSet::default();
    let mut rest = text;
    loop {
        let term_start = rest.trim_start_matches(is_separator);
        if term_start.is_empty() {
            return Ok(set.into_list());
        }
        let gap = &rest[..rest.len() - term_start.len()];
        let follows_term = rest.len() < text.len() && !gap.contains(',');
        let (operator, term_start) = match term_start.chars().next() {
            Some(sign @ ('!' | '&' | '^')) if follows_term => (sign, term_start[1..].trim_start()),
            _ => (',', term_start),
        };
        let (term, after) = split_term(term_start).ok_or_else(|| {
            BadInput::new(
                format!("{}: an operator has no hosts on one side", quoted(text)),
                "write it as in n[1-8]!n3, or leave hosts out with -x",
            )
        })?;
        let hosts = hosts_of(term)?;
        match operator {
            '!' => set.subtract(&hosts),
            '&' => set.intersect(&hosts)?,
            '^' => set.toggle(hosts)?,
            _ => set.add(hosts)?,
        }
        rest = after;
    }
}

fn is_separator(c: char) -> bool {
    c == ',' || c.is_whitespace()
}

/// The term that `text` starts with, and the rest.
fn split_term(text: &str) -> Option<(Term<'_>, &str)> {
    if let Some(rest) = text.strip_prefix('^') {
        let (path, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
        return (!path.is_empty()).then_some((Term::File(path.trim()), after));
    }
    let mut in_brackets = false;
    let end = text.find(|c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (is_separator(c) || matches!(c, '!' | '&' | '^'))
    });
    let (word, after) = text.split_at(end.unwrap_or(text.len()));
    let term = word
        .strip_prefix('@')
        .map_or(Term::Hosts(word), Term::Group);
    (!word.is_empty()).then_some((term, after))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::btree_set;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::hostlist::fold;

    /// Few enough names that they often collide: padded numbers, grids, logins, and the edge of 64 bits.
    const NAMES: &str =
        "n0?[019]{0,3}|r[0-2]n(0?[89]|10)(-ib[01])?|u1@m[1-3]:2[12]|x1844674407370955161[4-7]";

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_fold_expands_to_the_same_set(
            names in btree_set(NAMES, 1..80),
        ) {
            let hosts = expand(&fold(names.iter().map(String::as_str))).unwrap();
            let again: BTreeSet<_> = hosts.iter().map(ToString::to_string).collect();
            prop_assert_eq!(again, names);
        }
    }
}
