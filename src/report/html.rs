//! The report as one page that needs no network.

use std::io::{self, Write};

use super::Report;

pub fn write(report: Report<'_>, out: &mut dyn Write) -> io::Result<()> {
    let page = maud::html! { @for seen in report.findings() { p { (seen.finding.summary) } } };
    out.write_all(page.0.as_bytes())
}
