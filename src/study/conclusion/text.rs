//! A conclusion as text: the advice first, and then the figures behind it.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::{Conclusion, Section, Unit};
use crate::text::{ascii, printable, wrap_options};

const BAR_WIDTH: f64 = 40.0;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

#[derive(Clone, Copy, Debug, Default)]
pub struct TextStyle {
    pub ascii: bool,
    /// Where sentences wrap. With none they stay on one line, for `grep`.
    pub columns: Option<usize>,
}

impl Conclusion {
    /// The `heading` says what ran where, and stands above the figures.
    pub fn to_text(&self, heading: &str, style: TextStyle) -> String {
        let mut advice = style.labelled("Advice: ", &self.advice);
        if advice.is_empty() {
            advice = style.wrapped("Advice: ", "none, since too little was measured.");
        }
        let setup = [
            advice,
            style.labelled("Missing: ", &self.missing),
            style.wrapped("", heading),
        ];
        let sections = self.sections.iter().map(|section| {
            let (title, lines) = match section {
                Section::Table { title, rows } => (title, style.table(rows)),
                Section::Chart { title, unit, bars } => (title, style.chart(bars, *unit)),
            };
            [style.wrapped("", title), lines].concat()
        });
        let notes = style.labelled("Note: ", &self.notes);
        let paragraphs = setup.into_iter().chain(sections).chain([notes]);
        paragraphs
            .filter(|lines| !lines.is_empty())
            .map(|lines| lines.join("\n"))
            .join("\n\n")
    }
}

impl TextStyle {
    /// Host names and agents' messages must not reach the terminal as control codes.
    fn sanitized(self, text: &str) -> String {
        let text = printable(text);
        if self.ascii {
            text.replace('±', "+-").chars().map(ascii).collect()
        } else {
            text.into_owned()
        }
    }

    fn labelled(self, label: &str, sentences: &[impl ToString]) -> Vec<String> {
        let lines = |sentence: &_| self.wrapped(label, &ToString::to_string(sentence));
        sentences.iter().flat_map(lines).collect()
    }

    fn wrapped(self, label: &str, text: &str) -> Vec<String> {
        let indent = " ".repeat(label.len());
        let options = wrap_options(self.columns.unwrap_or(usize::MAX))
            .initial_indent(label)
            .subsequent_indent(&indent);
        let text = self.sanitized(text);
        let lines = textwrap::wrap(&text, options);
        lines.into_iter().map(String::from).collect()
    }

    fn table(self, rows: &[Vec<String>]) -> Vec<String> {
        let cells = |row: &Vec<String>| row.iter().map(|cell| self.sanitized(cell)).collect_vec();
        let rows = rows.iter().map(cells).collect_vec();
        let width = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.width()).max().unwrap_or_default()
        };
        let padded = |(column, cell): (usize, &String)| {
            format!("  {cell}{}", " ".repeat(width(column) - cell.width()))
        };
        let line = |row: &Vec<String>| {
            let cells: String = row.iter().enumerate().map(padded).collect();
            cells.trim_end().to_owned()
        };
        rows.iter().map(line).collect()
    }

    /// Bars start at zero, so that their lengths can be compared.
    fn chart(self, bars: &[(String, f64)], unit: Unit) -> Vec<String> {
        let longest = bars.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        let row = |(label, value): &(String, f64)| {
            let eighths = (value / longest * BAR_WIDTH * 8.0).ceil() as usize;
            let bar = if self.ascii {
                "#".repeat(eighths.div_ceil(8))
            } else {
                "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
            };
            vec![label.clone(), format!("{bar} {}", unit.show(*value))]
        };
        self.table(&bars.iter().map(row).collect_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::study::conclusion::Advice;

    fn sample() -> Conclusion {
        let mut conclusion = Conclusion::default();
        let rows = [["n1", "-", "9 µs ±1%"], ["node22", "-", "-"]];
        let rows = rows.map(|row| row.map(String::from).to_vec());
        conclusion.table("Hosts", &["host", "watts", "time"], rows);
        conclusion.table("Nothing", &["host"], []);
        let bars = [
            ("a", Some(8.0)),
            ("bb", Some(0.5)),
            ("c", None),
            ("d", Some(-1.0)),
        ];
        let bars = bars.map(|(label, value)| (label.into(), value));
        conclusion.chart("Cost", Unit::Number, bars);
        let advice = Advice::action("Check n\x1b[2J and raise --max-time.".to_owned());
        conclusion.advice.push(advice);
        conclusion
    }

    #[test]
    fn columns_line_up_and_names_stay_text() {
        let expected = "\
Advice: Check n?[2J and raise --max-time.

Study

Hosts
  host    time
  n1      9 µs ±1%
  node22  -

Cost
  a   ████████████████████████████████████████ 8.00
  bb  ██▌ 0.500
  d    -1.00";
        assert_eq!(sample().to_text("Study", TextStyle::default()), expected);
    }

    #[test]
    fn a_narrow_ascii_terminal_gets_wrapped_ascii() {
        let style = TextStyle {
            ascii: true,
            columns: Some(38),
        };
        let text = sample().to_text("Study", style);
        assert!(text.starts_with("Advice: Check n?[2J and raise\n        --max-time."));
        assert!(text.is_ascii() && text.contains("9 us +-1%"), "{text}");
    }
}
