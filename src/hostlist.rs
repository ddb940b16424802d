//! Folds host names into ranges such as `n[01-16]`, as ClusterShell's `nodeset -f` does.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Write};
use std::ops::Range;

/// The longest name that DNS allows.
pub const MAX_NAME: usize = 253;
/// Stands for a number in a name's template. It sorts before every character of a name.
const PLACEHOLDER: char = '\0';

/// The part of `user@name:port` that may hold ranges. An IPv6 address has none.
fn name_span(label: &str) -> Range<usize> {
    let start = label.rfind('@').map_or(0, |at| at + 1);
    match label[start..].split_once(':') {
        None => start..label.len(),
        Some((_, rest)) if rest.contains(':') => 0..0,
        Some((name, _)) => start..start + name.len(),
    }
}

/// `n1`, `n2`, `n3` and `login` as `login,n[1-3]`.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    // For each template, the numbers of all its names, one name after the other.
    let mut by_template = BTreeMap::<String, Vec<Number>>::new();
    let (mut template, mut numbers) = (String::new(), Vec::new());
    for name in names {
        split_numbers(name, &mut template, &mut numbers);
        match by_template.get_mut(&template) {
            Some(known) => known.extend(&numbers),
            None => drop(by_template.insert(template.clone(), numbers.clone())),
        }
    }
    let mut folded = Vec::new();
    for (template, numbers) in &by_template {
        let texts: Vec<_> = template.split(PLACEHOLDER).collect();
        let mut rows: Vec<_> = numbers.chunks((texts.len() - 1).max(1)).collect();
        rows.sort_unstable();
        rows.dedup();
        folded.extend(fold_columns(&texts, &rows, 0));
    }
    folded.join(",")
}

/// A run of digits. Its zeros are part of the name, so `1` sorts before `01`, and `9` too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Number {
    digits: usize,
    value: u64,
}

impl Number {
    /// Whether a range that holds this number goes on to `next`.
    fn is_followed_by(self, next: Self) -> bool {
        self.value.checked_add(1) == Some(next.value)
            && next.digits == self.digits.max(next.value.ilog10() as usize + 1)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:01$}", self.value, self.digits)
    }
}

/// Splits a name into its numbers and the template around them. A user and a port stay in the template.
fn split_numbers(name: &str, template: &mut String, numbers: &mut Vec<Number>) {
    template.clear();
    numbers.clear();
    if name.len() > 2 * MAX_NAME || name.contains(PLACEHOLDER) {
        // No host is called that, but a recording may hold anything.
        return template.extend(name.chars().filter(|c| *c != PLACEHOLDER));
    }
    let span = name_span(name);
    template.push_str(&name[..span.start]);
    let mut rest = &name[span.clone()];
    while let Some(start) = rest.bytes().position(|byte| byte.is_ascii_digit()) {
        let digits = rest[start..].bytes().take_while(u8::is_ascii_digit).count();
        let (head, tail) = rest.split_at(start + digits);
        if let Ok(value) = head[start..].parse() {
            numbers.push(Number { digits, value });
            template.push_str(&head[..start]);
            template.push(PLACEHOLDER);
        } else {
            template.push_str(head);
        }
        rest = tail;
    }
    template.push_str(rest);
    template.push_str(&name[span.end..]);
}

/// Folds sorted rows from `column` on: numbers that are followed by the same tail share brackets.
fn fold_columns(texts: &[&str], rows: &[&[Number]], column: usize) -> Vec<String> {
    let before = texts[column];
    match &texts[column + 1..] {
        [] => vec![before.to_owned()],
        [after] => {
            let numbers: Vec<_> = rows.iter().map(|row| row[column]).collect();
            vec![bracket(before, &numbers, after)]
        }
        _ => {
            let mut heads = HashMap::<String, (usize, Vec<Number>)>::new();
            for same_number in rows.chunk_by(|a, b| a[column] == b[column]) {
                for tail in fold_columns(texts, same_number, column + 1) {
                    let order = heads.len();
                    let (_, numbers) = heads.entry(tail).or_insert((order, Vec::new()));
                    numbers.push(same_number[0][column]);
                }
            }
            let mut heads: Vec<_> = heads.into_iter().collect();
            heads.sort_unstable_by_key(|(_, (order, _))| *order);
            let folded = heads.iter();
            folded
                .map(|(tail, (_, numbers))| bracket(before, numbers, tail))
                .collect()
        }
    }
}

fn bracket(before: &str, numbers: &[Number], after: &str) -> String {
    if let [only] = numbers {
        return format!("{before}{only}{after}");
    }
    let mut text = format!("{before}[");
    for run in numbers.chunk_by(|a, b| a.is_followed_by(*b)) {
        // Writing to a string never fails.
        let _ = match run {
            [first, .., last] => write!(text, "{first}-{last},"),
            _ => write!(text, "{},", run[0]),
        };
    }
    text.pop();
    text + "]" + after
}

/// What all spellings of a name share: `N1.example.org` is `n1`.
pub fn short_name(name: &str) -> String {
    // Neither an address nor a name such as `switch.1.2` ends in a domain.
    let has_domain =
        name.ends_with(char::is_alphabetic) && name.parse::<std::net::IpAddr>().is_err();
    let short = name.split('.').next().filter(|_| has_domain);
    short.unwrap_or(name).to_lowercase()
}

/// One of the two names may lack the domain.
pub fn is_same_host(a: &str, b: &str) -> bool {
    let spells = |name: &str, other: &str| {
        name.eq_ignore_ascii_case(other) || short_name(name) == other.to_lowercase()
    };
    spells(a, b) || spells(b, a)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(names: &str) -> String {
        fold(names.split_whitespace())
    }

    #[test]
    fn names_sort_by_the_text_around_their_numbers() {
        assert_eq!(folded("n2 n-ib na n n1 N1 n1"), "N1,n,n[1-2],n-ib,na");
        assert_eq!(folded(""), "");
    }

    #[test]
    fn a_grid_with_a_hole_takes_two_parts() {
        assert_eq!(folded("r1n1 r1n2 r2n1 r3n1 r3n2"), "r[1,3]n[1-2],r2n1");
    }

    #[test]
    fn users_ports_and_ipv6_addresses_get_no_brackets() {
        assert_eq!(
            folded("u1@n u2@n n:1 n:2 ::1 ::2"),
            "::1,::2,n:1,n:2,u1@n,u2@n"
        );
    }
}
