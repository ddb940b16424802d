//! The output of `ibqueryerrors`, which lists the counters that are not 0.

use crate::wire::facts::Guid;
use crate::wire::ports::Counter;

/// One counter of one switch port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SwitchCounter {
    pub switch: Guid,
    pub port: u8,
    pub counter: Counter,
}

/// `None` unless the tool ran to its end, since a counter that it leaves out counts as 0.
pub fn parse(text: &str) -> Option<Vec<(SwitchCounter, u64)>> {
    let totals = || text.lines().filter_map(totals).flatten().collect();
    text.contains("## Summary").then(totals)
}

/// `GUID 0x200000 port 5: [SymbolErrorCounter == 55] [LinkDownedCounter == 1]`
fn totals(line: &str) -> Option<impl Iterator<Item = (SwitchCounter, u64)>> {
    let (guid, rest) = line.trim().strip_prefix("GUID 0x")?.split_once(" port ")?;
    let (port, counters) = rest.split_once(':')?;
    let (switch, port) = (Guid::from_hex(guid)?, port.parse().ok()?);
    Some(counters.split('[').filter_map(move |entry| {
        let (name, total) = entry.split_once(" == ")?;
        let counter = SwitchCounter {
            switch,
            port,
            counter: counter(name)?,
        };
        Some((counter, total.split([' ', ']']).next()?.parse().ok()?))
    }))
}

/// Only those that a bad cable raises.
fn counter(name: &str) -> Option<Counter> {
    Some(match name {
        "SymbolErrorCounter" => Counter::SymbolError,
        "PortRcvErrors" => Counter::PortRcvErrors,
        "LinkErrorRecoveryCounter" => Counter::LinkErrorRecovery,
        "LocalLinkIntegrityErrors" => Counter::LocalLinkIntegrityErrors,
        "LinkDownedCounter" => Counter::LinkDowned,
        _ => return None,
    })
}
