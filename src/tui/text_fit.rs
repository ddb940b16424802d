//! Fitting text into the room that there is.

use std::borrow::Cow;
use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use textwrap::{Options, WordSplitter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The first of `choices` that is no wider than `width`.
pub fn first_fitting<T: AsRef<str>>(choices: &[T], width: usize) -> Option<&str> {
    let mut choices = choices.iter().map(AsRef::as_ref);
    choices.find(|choice| choice.width() <= width)
}

/// The start of `text`, up to `width` columns.
fn head(text: &str, width: usize) -> &str {
    let mut used = 0;
    let mut chars = text.char_indices();
    let end = chars.find(|(_, c)| {
        used += c.width().unwrap_or(0);
        used > width
    });
    end.map_or(text, |(end, _)| &text[..end])
}

pub fn cut_end(text: &str, width: usize) -> String {
    if head(text, width) == text {
        return text.to_owned();
    }
    format!("{}…", head(text, width.saturating_sub(1)))
}

/// For names, which mostly differ at their ends.
pub fn cut_start(text: &str, width: usize) -> String {
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    reversed(&cut_end(&reversed(text), width))
}

/// `text` behind `lead`, on at most `most` lines, of which the later ones are indented to match.
pub fn wrap_indented(
    lead: Span<'static>,
    text: &str,
    style: Style,
    width: u16,
    most: usize,
) -> Vec<Line<'static>> {
    let indent = lead.width();
    let width = usize::from(width).saturating_sub(indent).max(2);
    let mut leads = std::iter::once(lead).chain(std::iter::repeat(" ".repeat(indent).into()));
    let breaks = Options::new(width).word_splitter(WordSplitter::NoHyphenation);
    let mut rest = text.trim();
    let parts = textwrap::wrap(rest, breaks).into_iter();
    let parts = parts.filter(|part| !part.is_empty()).take(most);
    let line = |(place, part): (usize, Cow<str>)| {
        let shown = if place + 1 == most {
            cut_end(rest, width)
        } else {
            rest = rest[part.len()..].trim_start_matches(' ');
            part.into_owned()
        };
        Line::from_iter(leads.next().into_iter().chain([Span::styled(shown, style)]))
    };
    parts.enumerate().map(line).collect()
}

/// Joins `parts` in their order, leaving out the least wanted until the rest fit.
/// A part's number is its rank: 0 is never left out.
pub fn join_fitting(
    mut parts: Vec<(u8, Line<'static>)>,
    separator: &Span<'static>,
    width: u16,
) -> Line<'static> {
    let needed = |parts: &[(u8, Line)]| {
        let widths = parts
            .iter()
            .map(|(_, part)| part.width() + separator.width());
        widths.sum::<usize>().saturating_sub(separator.width())
    };
    while needed(&parts) > width.into() {
        let optional = (0..parts.len()).filter(|&place| parts[place].0 > 0);
        let Some(place) = optional.max_by_key(|&place| parts[place].0) else {
            break;
        };
        parts.remove(place);
    }
    let parts = parts.into_iter().map(|(_, part)| part.spans);
    itertools::intersperse(parts, vec![separator.clone()])
        .flatten()
        .collect()
}

/// `4 s`, `12 min`, `3 h`
pub fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

/// `1:05`, `2:01:05`
pub fn stopwatch(span: Duration) -> String {
    let seconds = span.as_secs();
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hung(text: &str, most: usize) -> Vec<String> {
        let lines = wrap_indented("- ".into(), text, Style::new(), 12, most);
        lines.iter().map(Line::to_string).collect()
    }

    #[test]
    fn text_breaks_at_spaces_and_long_words_anywhere() {
        assert_eq!(hung("check this cable", 9), ["- check this", "  cable"]);
        assert_eq!(
            hung("/sys/class/powercap", 9),
            ["- /sys/class", "  /powercap"]
        );
        assert_eq!(
            hung("ノードノードノード", 9),
            ["- ノードノー", "  ドノード"]
        );
        assert_eq!(hung("check this cable", 1), ["- check thi…"]);
    }

    #[test]
    fn a_long_name_keeps_its_number() {
        assert_eq!(cut_start("compute-hall2-017", 8), "…ll2-017");
    }

    #[test]
    fn the_least_wanted_part_goes_first() {
        let parts = vec![(0, "aa".into()), (2, "bb".into()), (1, "cc".into())];
        assert_eq!(join_fitting(parts, &" ".into(), 7).to_string(), "aa cc");
    }
}
