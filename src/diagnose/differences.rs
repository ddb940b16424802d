//! The differences from its peers that could explain a host's finding.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::model::differences::Difference;
use crate::model::{Cluster, Culprit, Finding, HostId, Kind, TrackedFinding, Transport};
use crate::text::listed;
use crate::wire::setting::{SettingArea, is_same_value};

const MOST_NAMED: usize = 3;

/// Puts such differences first in the findings' evidence and advice.
pub fn add_to(cluster: &Cluster, findings: &mut [TrackedFinding]) {
    if cluster.differences().is_empty() {
        return;
    }
    let mut hosts_by_kind = HashMap::<Kind, HashSet<HostId>>::new();
    for finding in findings.iter().map(|seen| &seen.finding) {
        hosts_by_kind
            .entry(finding.kind)
            .or_default()
            .extend(&finding.hosts);
    }
    let findings = findings.iter_mut().map(|seen| &mut seen.finding);
    // The diagnosis of idle power asks for itself, since it knows surer causes.
    for finding in findings.filter(|it| it.culprit == Culprit::Host && !it.is_idle_waste()) {
        let alike = &hosts_by_kind[&finding.kind];
        let relevant = cluster
            .differences()
            .iter()
            .filter(|it| could_cause(cluster, it, finding));
        let suspects = relevant.filter_map(|it| setting_apart(cluster, it, finding, alike));
        let suspects = suspects.take(MOST_NAMED).collect_vec();
        if !suspects.is_empty() {
            finding
                .evidence
                .splice(..0, suspects.iter().map(Difference::describe));
            let settings = listed(suspects.iter().map(|it| &it.setting));
            finding.advice = format!(
                "first make {settings} match the healthy peers'; if that doesn't help, {}",
                finding.advice
            );
        }
    }
}

/// The host's differences that could raise its idle power.
pub fn concerning_power(cluster: &Cluster, host: HostId) -> impl Iterator<Item = &Difference> {
    let differences = cluster.differences_of(host);
    differences.filter(|it| matches!(it.area, SettingArea::System | SettingArea::Gpu))
}

fn could_cause(cluster: &Cluster, difference: &Difference, finding: &Finding) -> bool {
    use Kind::*;
    let rails = cluster
        .rail_ids()
        .filter(|&rail| finding.rail.is_none_or(|own| own == rail));
    let mut transports = rails.map(|rail| cluster[rail].layout.transport);
    let is_slow = matches!(finding.kind, SlowHost | LowCapacity | Regression);
    let is_on_its_rail =
        (difference.rail.zip(finding.rail)).is_none_or(|(own, theirs)| own == theirs);
    is_on_its_rail
        && match difference.area {
            SettingArea::Tcp => is_slow && transports.contains(&Transport::Tcp),
            SettingArea::Arp => matches!(finding.kind, Blocked | Loss),
            SettingArea::Memlock => {
                matches!(finding.kind, Blocked | Untested) && transports.contains(&Transport::Rdma)
            }
            SettingArea::Nic => {
                is_slow
                    || matches!(
                        finding.kind,
                        Loss | Latency | Flap | LinkErrors | LinkDegraded
                    )
            }
            SettingArea::Pcie | SettingArea::Hardware => is_slow,
            SettingArea::Gpu => finding.kind == GpuLost,
            SettingArea::System => is_slow || finding.kind == Latency,
        }
}

/// The difference as the finding's hosts see it, if it sets the hosts with such a finding apart from the rest.
fn setting_apart(
    cluster: &Cluster,
    difference: &Difference,
    finding: &Finding,
    alike: &HashSet<HostId>,
) -> Option<Difference> {
    let faulty = difference
        .hosts
        .iter()
        .filter(|host| alike.contains(host))
        .count();
    let is_odd = |host: &HostId| difference.hosts.binary_search(host).is_ok();
    if finding.hosts.iter().all(is_odd) {
        return (faulty * 2 >= difference.hosts.len()).then(|| difference.clone());
    }
    // Where most hosts are at fault, theirs is the usual value.
    let has_usual = |&host: &HostId| {
        let settings = cluster.host_settings(host);
        settings
            .iter()
            .any(|it| it.name == difference.setting && is_same_value(&it.value, &difference.usual))
    };
    (faulty == 0
        && alike.len() >= difference.peers
        && difference.peers > 1
        && finding.hosts.iter().all(has_usual))
    .then(|| difference.reversed(finding.hosts.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Change, differences, fixture};
    use crate::wire::setting::Setting;

    /// The first line of evidence for the first of the `slow` hosts, where the `odd` hosts have another setting.
    fn lead(area: SettingArea, odd: &[u32], slow: &[u32]) -> Option<String> {
        let mut cluster = fixture::cluster(8);
        for (number, host) in (0..).zip(cluster.hosts_mut()) {
            let value = if odd.contains(&number) { "bad" } else { "good" };
            host.facts.as_mut().unwrap().settings = vec![Setting::new(area, "knob", value)];
        }
        cluster.apply(
            &Change::Differences(differences::find(&cluster)),
            fixture::seconds(1),
        );
        let finding_on = |&host: &u32| {
            let mut seen = fixture::slow_host();
            (seen.finding.hosts, seen.finding.evidence) = (vec![HostId(host)], Vec::new());
            seen
        };
        let mut findings = slow.iter().map(finding_on).collect_vec();
        add_to(&cluster, &mut findings);
        findings[0].finding.evidence.first().cloned()
    }

    #[test]
    fn a_difference_leads_only_if_it_fits_the_fault_and_sets_the_faulty_hosts_apart() {
        use SettingArea::{Arp, Tcp};
        let most = [0, 1, 2, 3, 4, 5];
        assert_eq!(
            lead(Tcp, &[2], &[2]).unwrap(),
            "knob: bad, where 7 peers have good"
        );
        assert_eq!(
            lead(Tcp, &most, &most).unwrap(),
            "knob: bad, where 2 peers have good"
        );
        assert_eq!(lead(Arp, &[2], &[2]), None);
        assert_eq!(lead(Tcp, &[3], &[2]), None);
        assert_eq!(lead(Tcp, &[2, 3, 4], &[2]), None);
    }
}
