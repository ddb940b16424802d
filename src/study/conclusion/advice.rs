//! One sentence of a study's advice.

use std::fmt;

use crate::study::stats::Difference;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    pub kind: AdviceKind,
    pub text: String,
}

/// In the order in which advice is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AdviceKind {
    /// Something to do. Only a measurable difference justifies it.
    Action,
    /// A result that calls for no change.
    NoAction,
    /// The noise could hide a difference.
    Undecided,
}

impl Advice {
    pub fn action(text: String) -> Self {
        let kind = AdviceKind::Action;
        Self { kind, text }
    }

    pub fn no_action(text: String) -> Self {
        let kind = AdviceKind::NoAction;
        Self { kind, text }
    }

    /// For a `difference` in some `figure` that is within its noise.
    pub fn no_difference(difference: Difference, figure: &str, between: &str) -> Self {
        let (kind, caveat) = match difference {
            Difference::Undecided => (
                AdviceKind::Undecided,
                ", but the repeats were too few or too noisy to rule one out",
            ),
            _ => (AdviceKind::NoAction, ""),
        };
        let text = format!("No difference in {figure} was measurable between {between}{caveat}.");
        Self { kind, text }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
