//! A conclusion as tables, charts and sentences.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::{Conclusion, Section, Unit};
use crate::text::printable;

const BAR_WIDTH: f64 = 40.0;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

impl Conclusion {
    pub fn to_text(&self, heading: &str, ascii: bool) -> String {
        let labelled = |label: &str, lines: &[String]| -> Vec<String> {
            lines.iter().map(|line| format!("{label}{line}")).collect()
        };
        let sections = self.sections.iter().map(|section| match section {
            Section::Table { title, rows } => titled(title, columns(rows)),
            Section::Chart { title, unit, bars } => titled(title, chart(bars, *unit, ascii)),
        });
        let ending = [
            labelled("Note: ", &self.notes),
            labelled("Missing: ", &self.missing),
            labelled("Advice: ", &self.advice),
        ];
        let paragraphs = [vec![heading.to_owned()]]
            .into_iter()
            .chain(sections)
            .chain(ending);
        paragraphs
            .filter(|lines| !lines.is_empty())
            .map(|lines| lines.iter().map(|line| printable(line)).join("\n"))
            .join("\n\n")
    }
}

fn titled(title: &str, lines: Vec<String>) -> Vec<String> {
    [title.to_owned()].into_iter().chain(lines).collect()
}

fn columns(rows: &[Vec<String>]) -> Vec<String> {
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
fn chart(bars: &[(String, f64)], unit: Unit, ascii: bool) -> Vec<String> {
    let longest = bars.iter().map(|(_, value)| *value).fold(0.0, f64::max);
    let row = |(label, value): &(String, f64)| {
        let eighths = (value / longest * BAR_WIDTH * 8.0).ceil() as usize;
        let bar = if ascii {
            "#".repeat(eighths.div_ceil(8))
        } else {
            "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
        };
        vec![label.clone(), format!("{bar} {}", unit.show(*value))]
    };
    columns(&bars.iter().map(row).collect_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_names_stay_text() {
        let mut conclusion = Conclusion::default();
        let rows = [["n1", "9 µs"], ["node22", "-"]].map(|row| row.map(String::from).to_vec());
        conclusion.table("Hosts", &["host", "time"], rows);
        conclusion.table("Nothing", &["host"], []);
        let bars = [
            ("a", Some(8.0)),
            ("bb", Some(0.5)),
            ("c", None),
            ("d", Some(-1.0)),
        ];
        conclusion.chart(
            "Cost",
            Unit::Number,
            bars.map(|(label, value)| (label.into(), value)),
        );
        conclusion.advice.push("Mend n\x1b[2J.".to_owned());
        let expected = "\
Study

Hosts
  host    time
  n1      9 µs
  node22  -

Cost
  a   ████████████████████████████████████████ 8.00
  bb  ██▌ 0.500
  d    -1.00

Advice: Mend n?[2J.";
        assert_eq!(conclusion.to_text("Study", false), expected);
    }
}
