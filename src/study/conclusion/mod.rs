//! What a study found, for people and for scripts.

mod figure;
mod text;

pub use self::figure::{JsonObject, Unit, binary_size};

#[derive(Debug, Default)]
pub(crate) struct Conclusion {
    sections: Vec<Section>,
    /// The study's own JSON fields.
    pub fields: JsonObject,
    pub advice: Vec<String>,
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
    /// A table with no rows is left out.
    pub fn table(
        &mut self,
        title: impl Into<String>,
        headings: &[&str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let headings = headings.iter().map(ToString::to_string).collect();
        let rows: Vec<_> = [headings].into_iter().chain(rows).collect();
        if rows.len() > 1 {
            let title = title.into();
            self.sections.push(Section::Table { title, rows });
        }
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

    pub fn missing_unless(&mut self, measured: bool, what: impl Into<String>) {
        if !measured {
            self.missing.push(what.into());
        }
    }
}
