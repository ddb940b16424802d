//! What a study found: its advice, tables, charts and JSON fields.

mod advice;
mod figure;
mod text;

use itertools::Itertools;

pub use self::advice::{Advice, AdviceKind};
use self::figure::NOT_MEASURED;
pub use self::figure::{JsonObject, Unit, binary_size};
pub use self::text::TextStyle;

#[derive(Debug, Default)]
pub(crate) struct Conclusion {
    sections: Vec<Section>,
    /// The study's own JSON fields.
    pub fields: JsonObject,
    pub advice: Vec<Advice>,
    pub notes: Vec<String>,
    /// What was planned and not measured.
    pub missing: Vec<String>,
}

#[derive(Debug)]
enum Section {
    Table {
        title: String,
        /// The first is the headings.
        rows: Vec<Vec<String>>,
    },
    Chart {
        title: String,
        unit: Unit,
        bars: Vec<(String, f64)>,
    },
}

impl Conclusion {
    /// Columns in which nothing was measured are left out, and so is a table with no rows.
    pub fn table(
        &mut self,
        title: impl Into<String>,
        headings: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let mut rows = rows.into_iter().collect_vec();
        if rows.is_empty() {
            return;
        }
        rows.insert(0, headings.iter().map(ToString::to_string).collect());
        for column in (0..headings.len()).rev() {
            if rows[1..].iter().all(|row| row[column] == NOT_MEASURED) {
                for row in &mut rows {
                    row.remove(column);
                }
            }
        }
        let title = title.into();
        self.sections.push(Section::Table { title, rows });
    }

    /// Bars of unknown length are left out.
    pub fn chart(
        &mut self,
        title: impl Into<String>,
        unit: Unit,
        bars: impl IntoIterator<Item = (String, Option<f64>)>,
    ) {
        let known = |(label, value): (String, Option<f64>)| Some((label, value?));
        let bars: Vec<_> = bars.into_iter().filter_map(known).collect();
        if !bars.is_empty() {
            let title = title.into();
            self.sections.push(Section::Chart { title, unit, bars });
        }
    }

    /// Puts what to do first, and says how to settle what the noise left open.
    pub(super) fn finish(&mut self) {
        self.advice.sort_by_key(|advice| advice.kind);
        if self
            .advice
            .iter()
            .any(|advice| advice.kind == AdviceKind::Undecided)
        {
            let remedy = "For narrower intervals, raise --max-time or use quieter hosts.";
            self.notes.push(remedy.to_owned());
        }
    }

    pub fn missing_unless(&mut self, measured: bool, what: impl Into<String>) {
        if !measured {
            self.missing.push(what.into());
        }
    }
}
