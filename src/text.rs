//! Small helpers for the words that fabtop prints.

use std::borrow::Cow;
use std::fmt::Display;

/// `text` on one line, with nothing left that a terminal would obey or that reorders its neighbours.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unruly =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unruly) {
        return Cow::Borrowed(text);
    }
    let tame = |c: char| match c {
        _ if !unruly(c) => c,
        _ if c.is_whitespace() => ' ',
        _ => '?',
    };
    Cow::Owned(text.chars().map(tame).collect())
}

/// The nearest ASCII character, for `--ascii`.
pub fn ascii(glyph: char) -> char {
    match glyph {
        _ if glyph.is_ascii() => glyph,
        '╭' | '╮' | '╰' | '╯' | '┼' | '▒' => '+',
        '─' | '▃' | '▄' | '−' | '↔' => '-',
        '━' | '▅' | '▆' | '≈' => '=',
        '│' | '▏' => '|',
        '░' => ':',
        '▓' => '%',
        '█' | '▇' => '#',
        '▁' | '▂' => '_',
        '·' | '…' | '\u{2800}'..='\u{28ff}' => '.',
        '╲' => '\\',
        '◆' => '@',
        '●' | '•' | '■' => '*',
        '×' => 'x',
        '÷' => '/',
        '▲' | '↑' => '^',
        '△' | '↓' => 'v',
        '←' => '<',
        '→' | '›' | '≥' => '>',
        'µ' => 'u',
        _ => '?',
    }
}

/// Breaks lines only at spaces, so that a host list or a command stays whole for copying.
pub fn wrap_options<'a>(width: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(width)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
}

/// "1 host", "3 hosts".
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// `a, b and c`; of more than four, the first three and how many more.
pub fn listed(items: impl IntoIterator<Item: Display>) -> String {
    let items = items.into_iter().map(|item| item.to_string());
    match &items.collect::<Vec<_>>()[..] {
        [] => String::new(),
        [only] => only.clone(),
        [a, b, c, rest @ ..] if rest.len() > 1 => format!("{a}, {b}, {c} and {} more", rest.len()),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}

/// `1,490`
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_are_cut_short() {
        let lists = [1, 2, 4, 5].map(|count| listed(1..=count));
        assert_eq!(
            lists,
            ["1", "1 and 2", "1, 2, 3 and 4", "1, 2, 3 and 2 more"]
        );
    }

    #[test]
    fn large_numbers_are_grouped() {
        assert_eq!(
            [0, 999, 1490, 1_234_007].map(grouped),
            ["0", "999", "1,490", "1,234,007"]
        );
    }

    #[test]
    fn escapes_and_line_breaks_become_plain_characters() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}\u{9b}µ"), "a?[2J b??µ");
    }
}
