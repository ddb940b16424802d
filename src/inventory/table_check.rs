//! Detects a table that was given as a plain list. In a list every word is a host, so fabtop would try to
//! log in to a table's users, states and racks.

use std::collections::HashMap;
use std::mem::discriminant;
use std::path::Path;

use itertools::Itertools;

use super::host_term::{ipv6, split_port};
use super::includes::STANDARD_INPUT;
use super::plain_list::ListLine;
use crate::input::{BadInput, quoted};

/// Headings of a column of hosts, in lower case and without punctuation. The best come first.
const HEADINGS: &[&str] = &[
    "hostname",
    "hostnames",
    "nodename",
    "nodelist",
    "servername",
    "fqdn",
    "host",
    "hosts",
    "node",
    "nodes",
    "name",
    "ip",
    "ipaddress",
    "address",
];
/// These are headings too, but in lower case they may as well be hosts.
const CAPITALISED_HEADINGS: &[&str] = &[
    "server", "servers", "machine", "machines", "system", "computer",
];

/// Refuses a table. Gives a note on the first line that may be a row of one.
pub(super) fn check(path: &Path, text: &str) -> Result<Option<String>, BadInput> {
    let lines = (1..).zip(text.lines());
    let lines = lines.filter_map(|(number, line)| Some((number, names_in(line)?)));
    let lines: Vec<_> = lines.dedup_by(|a, b| a.1 == b.1).collect();
    let rows: Vec<_> = lines
        .iter()
        .map(|(number, text)| TableRow::new(*number, text))
        .collect();

    if let Some((header, column)) = find_header(&rows) {
        let cause = "the line is the header of a table, not a list of hosts";
        return Err(header.refuse(path, cause, column, header.number));
    }
    let wide_rows = || rows.iter().filter(|row| row.cells.len() > 1);
    let mut layouts = HashMap::new();
    for row in wide_rows() {
        if let Some(first) = row
            .layout()
            .map(|layout| *layouts.entry(layout).or_insert(row))
            && first.text != row.text
        {
            let cause = format!(
                "the line has the same columns as line {}, as in a table",
                first.number
            );
            return Err(row.refuse(path, &cause, row.host_column(), 0));
        }
    }
    for row in wide_rows() {
        for row in [&TableRow::split(row.number, row.text, None), row] {
            if let Some(cause) = row.non_host_cell() {
                return Err(row.refuse(path, &cause, row.host_column(), 0));
            }
        }
    }
    Ok(wide_rows().find(|row| row.is_ambiguous()).map(|row| {
        let (path, line) = (path.display(), quoted(row.text));
        format!(
            "{path}, line {}: every word of {line} is taken as a host",
            row.number
        )
    }))
}

/// The header and the column of hosts. A title may stand above the header.
fn find_header<'r, 'a>(rows: &'r [TableRow<'a>]) -> Option<(&'r TableRow<'a>, usize)> {
    rows.iter().enumerate().find_map(|(index, row)| {
        let is_wide = row.cells.len() > 1;
        let Some(below) = rows.get(index + 1) else {
            return Some((row, row.heading().filter(|_| is_wide)?));
        };
        let column = match row.heading() {
            Some(_) if below.heading().is_some() || (index > 0 && !is_wide) => None,
            Some(_) if below.cells.len() == 1 => Some(below.host_column()),
            Some(column) => Some(column),
            // Headings in any language: only words, above as many cells that are not.
            None => {
                let is_sheet =
                    index == 0 && row.delimiter.is_some() && below.cells.len() == row.cells.len();
                let is_header = is_sheet
                    && row.is_all_words()
                    && !below.is_all_words()
                    && below.layout().is_some();
                is_header.then(|| below.host_column())
            }
        };
        Some((row, column?))
    })
}

/// A line without its comment and MPI keys. Operators and groups show that it is an expression.
fn names_in(line: &str) -> Option<String> {
    let Ok(ListLine::Hosts(entries)) = ListLine::parse(line) else {
        return None;
    };
    let text = entries.iter().map(|entry| &entry.expression).join("");
    let mut words = text.split(|c: char| c == ',' || c.is_whitespace());
    let is_expression = words.any(|word| word.starts_with('@') || word.contains(['!', '&', '^']));
    (!is_expression && !text.is_empty()).then(|| text.trim_end().to_owned())
}

struct TableRow<'a> {
    number: usize,
    text: &'a str,
    /// `None` for blanks.
    delimiter: Option<char>,
    /// The non-empty cells.
    cells: Vec<TableCell<'a>>,
}

struct TableCell<'a> {
    /// From 1, as awk counts.
    column: usize,
    text: &'a str,
    shape: CellShape,
}

impl TableCell<'_> {
    fn is_heading(&self, heading: &str) -> bool {
        let letters = self.text.chars().filter(|c| c.is_alphanumeric());
        letters.map(|c| c.to_ascii_lowercase()).eq(heading.chars())
            && (self.text != heading || HEADINGS.contains(&heading))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum CellShape {
    /// A name with digits or ranges, as the text around them: `cn` for `cn01` and `cn[02-04]`.
    Numbered(String),
    Address,
    Word,
    Number,
}

impl CellShape {
    fn of(text: &str) -> Self {
        let (host, _) = split_port(text.rsplit('@').next().unwrap_or(text));
        let is_numbering = |c: char| c.is_ascii_digit() || "[],-/".contains(c);
        let stem = host.replace(is_numbering, "");
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            Self::Number
        } else if stem == "..." || ipv6(host).is_some() {
            Self::Address
        } else if host.contains(|c: char| c.is_ascii_digit()) {
            Self::Numbered(stem)
        } else {
            Self::Word
        }
    }

    fn is_numbered(&self) -> bool {
        matches!(self, Self::Numbered(_))
    }
}

impl<'a> TableRow<'a> {
    /// Splits at the delimiter that gives the most cells, and on a tie at blanks. A header is split
    /// at blanks only as a last resort, since a heading may hold some.
    fn new(number: usize, text: &'a str) -> Self {
        let delimiters = ['\t', ';', ',']
            .into_iter()
            .filter(|sign| text.contains(*sign));
        let rows = delimiters.map(|sign| Self::split(number, text, Some(sign)));
        let rows = rows.filter(|row| row.cells.len() > 1);
        let by_blanks = Self::split(number, text, None);
        let score = |row: &Self| {
            (
                row.heading().is_some() && row.delimiter.is_some(),
                row.cells.len(),
            )
        };
        rows.fold(by_blanks, |best, row| {
            if score(&row) > score(&best) {
                row
            } else {
                best
            }
        })
    }

    fn split(number: usize, text: &'a str, delimiter: Option<char>) -> Self {
        let (mut in_brackets, mut previous) = (false, ' ');
        let pieces = text.split(|c: char| {
            in_brackets = c == '[' || (in_brackets && c != ']');
            // The blank of `a, b` belongs to the comma.
            let is_blank = c.is_whitespace() && !matches!(previous, ',' | ';');
            if !c.is_whitespace() {
                previous = c;
            }
            !in_brackets && delimiter.map_or(is_blank, |sign| c == sign)
        });
        let pieces = pieces.filter(|piece| delimiter.is_some() || !piece.is_empty());
        let cells = (1..).zip(pieces).filter_map(|(column, piece)| {
            let text = piece.trim().trim_matches(['"', ',']);
            (!text.is_empty()).then(|| TableCell {
                column,
                text,
                shape: CellShape::of(text),
            })
        });
        Self {
            number,
            text,
            delimiter,
            cells: cells.collect(),
        }
    }

    fn shapes(&self) -> impl Iterator<Item = &CellShape> {
        self.cells.iter().map(|cell| &cell.shape)
    }

    fn find(&self, shape: &CellShape) -> Option<&TableCell<'a>> {
        self.cells.iter().find(|cell| cell.shape == *shape)
    }

    fn is_all_words(&self) -> bool {
        self.shapes().all(|shape| *shape == CellShape::Word)
    }

    /// Whether two names differ only in their numbers, as the columns of a table seldom do.
    fn has_series(&self) -> bool {
        !(self.shapes().filter(|shape| shape.is_numbered())).all_unique()
    }

    /// Whether it reads like `login1,n[1-4]`.
    fn is_expression(&self) -> bool {
        self.delimiter == Some(',') && self.text.contains('[')
    }

    /// The column of hosts, if this is a header.
    fn heading(&self) -> Option<usize> {
        if self.cells.first()?.shape != CellShape::Word || self.has_series() || self.is_expression()
        {
            return None;
        }
        let mut headings = HEADINGS.iter().chain(CAPITALISED_HEADINGS);
        let cell =
            headings.find_map(|heading| self.cells.iter().find(|cell| cell.is_heading(heading)))?;
        Some(cell.column)
    }

    /// What another row of the same table would share with this one.
    fn layout(&self) -> Option<(Vec<CellShape>, &'a str)> {
        let shapes = self.shapes().cloned().collect();
        match self.shapes().all_equal_value() {
            // `alpha idle` and `beta idle`.
            Ok(CellShape::Word) => Some((shapes, self.cells.last()?.text)),
            Err(_) if !self.has_series() && !self.is_expression() => Some((shapes, "")),
            _ => None,
        }
    }

    /// Why a cell is not a host, if this line alone shows that.
    fn non_host_cell(&self) -> Option<String> {
        if self.shapes().all_equal() {
            return None;
        }
        let (cell, meaning) = if let Some(number) = self.find(&CellShape::Number) {
            (number, "is a bare number, not a host")
        } else if self.delimiter.is_some() {
            return None;
        } else if let Some(address) = self.find(&CellShape::Address) {
            (address, "is an address beside a name, as in /etc/hosts")
        } else {
            let word = self.find(&CellShape::Word).filter(|_| !self.has_series())?;
            (word, "looks like a user, a state or a label, not a host")
        };
        Some(format!("{} {meaning}", quoted(cell.text)))
    }

    fn is_ambiguous(&self) -> bool {
        let is_mixed = match self.delimiter {
            None => !self.shapes().all_equal(),
            Some(_) => !self.shapes().map(discriminant).all_equal() && !self.is_expression(),
        };
        is_mixed || self.is_all_words()
    }

    fn is_etc_hosts(&self) -> bool {
        let [first, second, ..] = &self.cells[..] else {
            return false;
        };
        let is_name = second.shape.is_numbered() || second.text.contains("localhost");
        self.delimiter.is_none() && first.shape == CellShape::Address && is_name
    }

    fn host_column(&self) -> usize {
        if self.is_etc_hosts() {
            return 2;
        }
        let host = (self.cells.iter().find(|cell| cell.shape.is_numbered()))
            .or_else(|| self.find(&CellShape::Address))
            .or_else(|| self.find(&CellShape::Word));
        host.map_or(1, |cell| cell.column)
    }

    /// The refusal, with a command that prints `column` of the lines after line `header`.
    fn refuse(&self, path: &Path, cause: &str, column: usize, header: usize) -> BadInput {
        let rows = match header {
            0 if self.is_etc_hosts() => r"!/^(#|127\.|::1|f[ef]0)/".to_owned(),
            0 => "!/^#/".to_owned(),
            _ => format!("NR > {header} && !/^#/"),
        };
        let unquote = if self.text.contains('"') {
            r#"gsub(/"/, ""); "#
        } else {
            ""
        };
        let mut command = vec!["awk".to_owned()];
        command.extend(
            self.delimiter
                .map(|sign| format!("-F{}", sign.escape_default())),
        );
        command.push(format!("{rows} {{{unquote}print ${column}}}"));
        if path != Path::new(STANDARD_INPUT) {
            command.push(path.display().to_string());
        }
        let edit = match self.find(&CellShape::Number) {
            Some(_) => "write NAME:PORT for a port, or NAME slots=N for a process count",
            None => "put one host on each line",
        };
        let remedy = format!(
            "{edit}, or pipe column {column} into `--hostfile -` with: {}",
            shell_words::join(command)
        );
        (BadInput::new(cause, remedy).about(quoted(self.text))).at_line(path, self.number)
    }
}
