//! The verdict for people.

use std::io::{self, Write};

use super::Report;
use crate::text::{counted, printable};

pub fn write(report: Report<'_>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", counted(report.findings().len(), "finding"))?;
    for seen in report.findings() {
        writeln!(out, "{}", printable(&seen.finding.summary))?;
    }
    Ok(())
}
