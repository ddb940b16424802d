//! Counts packets that strict `rp_filter` drops. To their sender, the drops look like a firewall.

use std::path::Path;

use crate::agent::sysfs;
use crate::wire::ports::{Counter, PortSample};

const STRICT: u8 = 1;

/// The kernel has one count for the whole host, which each strict interface reports.
pub fn add_drops(root: &Path, samples: &mut [PortSample]) {
    let mode = |scope: &str| {
        sysfs::number::<u8>(root.join(format!("proc/sys/net/ipv4/conf/{scope}/rp_filter")))
    };
    let for_all = mode("all");
    // The kernel goes by the higher of the two values, and 2 is loose.
    let is_strict = |name| mode(name).is_some_and(|own| for_all.max(Some(own)) == Some(STRICT));
    let strict: Vec<bool> = samples.iter().map(|port| is_strict(&port.name)).collect();
    if strict.contains(&true)
        && let Some(netstat) = sysfs::text(root.join("proc/net/netstat"))
        && let Some(drops) = drops(&netstat)
    {
        for (sample, _) in samples.iter_mut().zip(strict).filter(|(_, strict)| *strict) {
            sample.counters.push((Counter::RpFilterDrops, drops));
        }
    }
}

/// The file has a line of names, and then one of values, for each group of counters.
fn drops(netstat: &str) -> Option<u64> {
    let mut group = netstat.lines().filter(|line| line.starts_with("TcpExt:"));
    let mut counters = group.next()?.split(' ').zip(group.next()?.split(' '));
    let (_, count) = counters.find(|&(name, _)| name == "IPReversePathFilter")?;
    count.parse().ok()
}
