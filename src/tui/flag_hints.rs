//! Takes out of a message the hints at flags that would be of no use here.
//!
//! The diagnosis words its notes once, for all commands, and recordings store them so.

use itertools::Itertools;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FlagHints {
    /// All but those for these flags, such as `--all-pairs`, which the command refuses.
    AllBut(Vec<String>),
    /// Nobody types at a wall screen.
    None,
}

impl FlagHints {
    pub fn allows(&self, flag: &str) -> bool {
        matches!(self, Self::AllBut(refused) if refused.iter().all(|own| own != flag))
    }

    /// May leave nothing.
    pub fn apply(&self, text: &str) -> String {
        if !text.contains("--") {
            return text.to_owned();
        }
        let clauses = text.split("; ").enumerate();
        let kept = clauses.filter_map(|(place, clause)| {
            let clause = self.without_asides(clause);
            let Some(flag) = self.first_unwanted(&clause) else {
                return Some(clause);
            };
            let before = &clause[..flag];
            // "--max-traffic was reached" tells what a recorded run did.
            let is_statement = before.is_empty() || before.ends_with(": ");
            match place {
                0 if is_statement && *self != Self::None => Some(clause),
                0 => Some(before[..before.rfind([':', ','])?].to_owned()),
                _ => None,
            }
        });
        kept.collect_vec().join("; ")
    }

    /// Drops each `(see --network)`.
    fn without_asides(&self, clause: &str) -> String {
        let mut parts = clause.split(" (");
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |kept, part| match part.split_once(')') {
            Some((aside, rest)) if self.first_unwanted(aside).is_some() => kept + rest,
            _ => kept + " (" + part,
        })
    }

    /// A flag in backticks comes with the command that takes it.
    fn first_unwanted(&self, text: &str) -> Option<usize> {
        text.match_indices("--").map(|(at, _)| at).find(|&at| {
            let (before, rest) = text.split_at(at);
            let mut words = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
            let is_quoted = before.matches('`').count() % 2 == 1;
            (before.is_empty() || before.ends_with([' ', '(']))
                && !self.allows(words.next().unwrap_or_default())
                && (!is_quoted || *self == Self::None)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_goes_and_the_fact_stays() {
        let refused = ["--all-pairs", "--network", "--load", "--max-traffic"];
        let command = FlagHints::AllBut(refused.map(String::from).into());
        for (text, in_command, on_wall) in [
            ("a sample; --all-pairs probes all", "a sample", "a sample"),
            ("eno1 (up) (see --network)", "eno1 (up)", "eno1 (up)"),
            (
                "n1: busy; try --force-load",
                "n1: busy; try --force-load",
                "n1: busy",
            ),
            (
                "load: see `check --load`",
                "load: see `check --load`",
                "load",
            ),
            (
                "pairs: --max-traffic was hit",
                "pairs: --max-traffic was hit",
                "pairs",
            ),
            ("give --network", "", ""),
            ("gpu--a is slow", "gpu--a is slow", "gpu--a is slow"),
        ] {
            assert_eq!(command.apply(text), in_command);
            assert_eq!(FlagHints::None.apply(text), on_wall);
        }
    }
}
