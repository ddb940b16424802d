//! A report written out, for tests.

use crate::model::Cluster;
use crate::report::Report;
use crate::units::Moment;

/// What a format's `write` gives.
pub fn written(
    report: Report<'_>,
    write: impl Fn(Report<'_>, &mut dyn std::io::Write) -> std::io::Result<()>,
) -> String {
    let mut out = Vec::new();
    write(report, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

pub fn plain_text(report: Report<'_>, out: &mut dyn std::io::Write) -> std::io::Result<()> {
    crate::report::text::write(report, crate::report::text::TextOptions::default(), out)
}

pub fn untitled_html(report: Report<'_>, out: &mut dyn std::io::Write) -> std::io::Result<()> {
    crate::report::html::write(report, None, out)
}

pub fn in_every_format(cluster: &Cluster, now: Moment) -> [String; 5] {
    use crate::report::{csv, json};
    let formats = [plain_text, json::write, csv::write, untitled_html];
    let [text, json, csv, html] = formats.map(|write| written(Report::new(cluster, now), write));
    [
        text,
        json,
        csv,
        html,
        crate::report::metrics::render(cluster),
    ]
}
