//! The list of things to repair, for a spreadsheet.

use std::io::{self, Write};

use super::{Report, faulty_parts};
use crate::text::printable;

const HEADER: &str = "kind,host,port,mac,pci,rack,direction,summary,advice,\
                      first_seen,last_seen,count,active,switch,switch_port,peer,peer_port";

pub fn write(report: Report<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(HEADER.split(','))?;
    let label = if report.is_simulated() {
        "simulated: "
    } else {
        ""
    };
    for seen in report.findings() {
        let finding = &seen.finding;
        for part in faulty_parts(finding) {
            let port = part.port;
            let host = part.host.map(|host| &report.cluster[host].spec);
            let plugged_into = port.and_then(|port| port.plugged_into.as_ref());
            let row = [
                Some(finding.kind.to_string()),
                host.map(|host| host.name.clone()),
                port.map(|port| port.name.clone()),
                port.and_then(|port| port.mac.clone()),
                port.and_then(|port| port.pci.clone()),
                host.and_then(|host| host.rack.clone()),
                finding.direction.map(|direction| direction.to_string()),
                Some(format!("{label}{}", finding.summary)),
                Some(finding.advice.clone()),
                Some(report.time(seen.first_seen)),
                Some(report.time(seen.last_seen(report.now))),
                Some(seen.count.to_string()),
                Some(seen.is_active().to_string()),
                part.switch
                    .map(Into::into)
                    .or(plugged_into.map(|end| end.node.clone())),
                part.switch_port
                    .map(Into::into)
                    .or(plugged_into.and_then(|end| end.port.clone())),
                part.peer.map(Into::into),
                part.peer_port.map(Into::into),
            ];
            table.write_record(row.map(|field| escape_formula(&field.unwrap_or_default())))?;
        }
    }
    // Written here and not by the library, whose errors would hide a closed pipe.
    out.write_all(&table.into_inner().map_err(|error| error.into_error())?)
}

/// `text` in a form that a spreadsheet shows, and does not take for a formula.
fn escape_formula(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.into_owned()
    }
}
