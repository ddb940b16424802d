//! Bracket ranges such as `n[01-16]`, which are counted before they are expanded.

use super::limits::too_many_hosts;
use crate::hostlist::MAX_NAME;
use crate::input::{BadInput, quoted};
use crate::model::MAX_HOSTS;

/// How ranges are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// `[1-4,7]`, `[1-9/2]`.
    Pdsh,
    /// `[1:4]`, `[1:9:2]`, `[a:f]`.
    Ansible,
}

#[derive(Debug)]
pub(super) struct Pattern<'a> {
    /// Each pair of brackets, with the text before it.
    groups: Vec<(&'a str, Vec<Range>)>,
    tail: &'a str,
    count: usize,
}

#[derive(Clone, Copy, Debug)]
struct Range {
    first: u64,
    last: u64,
    step: u64,
    style: Style,
}

#[derive(Clone, Copy, Debug)]
enum Style {
    /// Padded with zeros to this width.
    Digits(usize),
    /// The bounds are indexes into `LETTERS`.
    Letters,
}

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a str, dialect: Dialect) -> Result<Self, BadInput> {
        let (mut groups, mut tail) = (Vec::new(), text);
        while let Some((before, rest)) = tail.split_once('[') {
            let (inside, after) = rest.split_once(']').ok_or_else(unmatched)?;
            if inside.contains('[') {
                return Err(BadInput::new(
                    "the brackets are nested, or one is not closed",
                    "put ranges side by side, as in r[1-2]n[1-4]",
                ));
            }
            if before.contains(']') {
                return Err(unmatched());
            }
            if groups.len() > MAX_NAME {
                return Err(too_long());
            }
            groups.push((before, dialect.ranges(inside)?));
            tail = after;
        }
        if tail.contains(']') {
            return Err(unmatched());
        }
        let (mut count, mut longest) = (1_u64, tail.len());
        for (before, ranges) in &groups {
            let counts = ranges.iter().map(Range::count);
            count = count.saturating_mul(counts.fold(0, u64::saturating_add));
            longest += before.len() + ranges.iter().map(Range::longest).max().unwrap_or(0);
        }
        if longest > MAX_NAME {
            return Err(too_long());
        }
        match usize::try_from(count) {
            Ok(count @ ..=MAX_HOSTS) => Ok(Self {
                groups,
                tail,
                count,
            }),
            _ => Err(too_many_hosts()),
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The text outside the brackets.
    pub fn characters(&self) -> impl Iterator<Item = char> {
        let texts = self.groups.iter().map(|(before, _)| *before);
        texts.chain([self.tail]).flat_map(str::chars)
    }

    /// In order, with the last brackets changing fastest.
    pub fn names(&self) -> Vec<String> {
        let mut names = vec![String::new()];
        for (before, ranges) in &self.groups {
            let values: Vec<_> = ranges.iter().flat_map(Range::values).collect();
            if let [only] = values.as_slice() {
                names
                    .iter_mut()
                    .for_each(|name| name.extend([*before, only]));
            } else {
                let pairs = itertools::iproduct!(&names, &values);
                names = pairs
                    .map(|(name, value)| [name, *before, value].concat())
                    .collect();
            }
        }
        names.iter_mut().for_each(|name| name.push_str(self.tail));
        names
    }
}

impl Dialect {
    fn ranges(self, inside: &str) -> Result<Vec<Range>, BadInput> {
        match self {
            Self::Pdsh if inside.matches(',').count() >= MAX_HOSTS => Err(too_many_hosts()),
            Self::Pdsh => inside.split(',').map(Range::pdsh).collect(),
            Self::Ansible => Ok(vec![Range::ansible(inside)?]),
        }
    }
}

impl Range {
    fn pdsh(text: &str) -> Result<Self, BadInput> {
        if text.contains(':') {
            return Err(BadInput::new(
                "a range with a colon is Ansible's, and is read only in its inventories",
                "write it with a dash, as in n[01-16]",
            ));
        }
        let (bounds, step) = text.split_once('/').unwrap_or((text, "1"));
        let (first, last) = bounds.split_once('-').unwrap_or((bounds, bounds));
        let style = Style::Digits(first.len());
        Self::new(number(first)?, number(last)?, step, style)
    }

    fn ansible(text: &str) -> Result<Self, BadInput> {
        let Some((first, rest)) = text.split_once(':') else {
            return Err(BadInput::new(
                "a range in an Ansible inventory needs a colon",
                "write it as in n[01:16]",
            ));
        };
        let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let letter = |bound: &str| LETTERS.find(bound).filter(|_| bound.len() == 1);
        if let (Some(first), Some(last)) = (letter(first), letter(last)) {
            return Self::new(first as u64, last as u64, step, Style::Letters);
        }
        let first = if first.is_empty() { "0" } else { first };
        if first.len() > 1 && first.starts_with('0') && first.len() != last.len() {
            return Err(BadInput::new(
                "the bounds of a padded range differ in length",
                "pad both to the same width, as in n[001:100]",
            ));
        }
        let style = Style::Digits(first.len());
        Self::new(number(first)?, number(last)?, step, style)
    }

    fn new(first: u64, last: u64, step: &str, style: Style) -> Result<Self, BadInput> {
        match number(step)? {
            0 => Err(BadInput::new("the step is 0", "use a step of 1 or more")),
            _ if first > last => Err(BadInput::new(
                "the range is reversed",
                "write the lower bound first",
            )),
            step => Ok(Self {
                first,
                last,
                step,
                style,
            }),
        }
    }

    fn count(&self) -> u64 {
        ((self.last - self.first) / self.step).saturating_add(1)
    }

    fn longest(&self) -> usize {
        match self.style {
            Style::Digits(width) => width.max(self.last.checked_ilog10().unwrap_or(0) as usize + 1),
            Style::Letters => 1,
        }
    }

    fn values(&self) -> impl Iterator<Item = String> {
        let values = (0..self.count()).map(|index| self.first + index * self.step);
        values.map(|value| match self.style {
            Style::Digits(width) => format!("{value:0width$}"),
            Style::Letters => LETTERS[value as usize..][..1].to_owned(),
        })
    }
}

fn number(text: &str) -> Result<u64, BadInput> {
    let cause = if text.is_empty() {
        "a range is empty, or a bound is missing".to_owned()
    } else if text.contains(char::is_whitespace) {
        "there is a space inside the brackets".to_owned()
    } else if !text.bytes().all(|byte| byte.is_ascii_digit()) {
        format!("{} inside the brackets is not a number", quoted(text))
    } else if let Ok(number) = text.parse() {
        return Ok(number);
    } else {
        format!("the number {} is too large for 64 bits", quoted(text))
    };
    Err(BadInput::new(cause, "write ranges as in n[1-4,7]"))
}

fn unmatched() -> BadInput {
    BadInput::new(
        "a bracket is unmatched",
        "give each `[` its `]`, and quote the list so that the shell leaves it alone",
    )
}

fn too_long() -> BadInput {
    BadInput::new(
        format!("a name is longer than {MAX_NAME} characters"),
        "put commas between the names",
    )
}
