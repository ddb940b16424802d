//! The error for bad user input: where it is, what is wrong, and how to fix it.

use std::fmt;
use std::path::Path;

use color_eyre::eyre::eyre;
use color_eyre::{Report, Section};

use crate::text::printable;

const MAX_QUOTE: usize = 64;
const MAX_CHOICES: usize = 64;

/// An input error with its location, cause and remedy. `?` converts it to a [`Report`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadInput {
    location: Option<String>,
    cause: String,
    remedy: String,
}

impl BadInput {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            location: None,
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    /// Sets the location, unless one is set: the innermost location is the file to open.
    pub fn at(mut self, location: impl fmt::Display) -> Self {
        self.location.get_or_insert_with(|| location.to_string());
        self
    }

    pub fn at_line(self, file: &Path, line: usize) -> Self {
        self.at(format_args!("{}, line {line}", file.display()))
    }

    /// Names the key or the item to which the cause applies.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.cause = format!("{subject}: {}", self.cause);
        self
    }

    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = remedy.into();
        self
    }

    pub fn unknown<'a>(what: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let remedy = match nearest(word, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!(
                "use one of {}",
                known[..known.len().min(MAX_CHOICES)].join(", ")
            ),
        };
        Self::new(format!("unknown {what} {}", quoted(word)), remedy)
    }

    fn message(&self) -> String {
        let cause = printable(&self.cause);
        match &self.location {
            Some(location) => format!("{}: {cause}", printable(location)),
            None => cause.into_owned(),
        }
    }
}

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message(), printable(&self.remedy))
    }
}

impl From<BadInput> for Report {
    fn from(bad: BadInput) -> Self {
        eyre!(bad.message()).suggestion(printable(&bad.remedy).into_owned())
    }
}

/// For clap's value parsers.
impl From<BadInput> for Box<dyn std::error::Error + Send + Sync> {
    fn from(bad: BadInput) -> Self {
        bad.to_string().into()
    }
}

/// A user's text in backticks, cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTE) {
        Some((end, _)) => format!("`{}...`", printable(&text[..end])),
        None => format!("`{}`", printable(text)),
    }
}

/// The entry of `known` that is most similar to `word`, for "did you mean".
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(MAX_QUOTE).collect();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate))
        .filter(|(similarity, _)| *similarity > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
