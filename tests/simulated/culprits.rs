//! Findings say what kind of thing is at fault, and mark every name for `--kiosk`.

use fabtop::model::{Cluster, Culprit, Direction, HostId, Pair};
use fabtop::sim::{Effect, Fault, Place, Setup, Site};

use crate::check;

/// No sentence that a public screen may show has a name or an address among its plain words.
#[track_caller]
pub fn assert_names_are_marked(cluster: &Cluster) {
    let verdict = cluster.verdict();
    let incomplete = cluster.why_incomplete();
    let incomplete = Vec::from_iter(incomplete.iter().map(|why| why.describe(cluster)));
    let sentences = itertools::chain!(
        verdict.findings.iter().map(|seen| &seen.finding.summary),
        verdict.notes.iter().map(|note| &note.text),
        verdict.not_tested.iter().map(|note| &note.text),
        cluster.log().iter().map(|entry| &entry.text),
        &incomplete,
    );
    // The simulator's hosts are n1, n2 and so on, its racks r1, its switches leaf1, and its addresses 10.x.x.x.
    let is_name = |word: &str| {
        let mut prefixes = ["n", "r", "leaf", "spine", "core"].into_iter();
        let number = prefixes.find_map(|prefix| word.strip_prefix(prefix));
        let number = number.unwrap_or_default();
        number.starts_with(|c: char| c.is_ascii_digit() || c == '[')
            || (word.starts_with("10.") && word.matches('.').count() >= 3)
    };
    for sentence in sentences {
        let words = sentence.with_names(|_| "NAME".to_owned());
        assert!(!words.split([' ', '(']).any(is_name), "{words}");
    }
}

#[test]
fn each_place_of_a_fault_has_its_kind_of_culprit() {
    let (slow, lossy) = (Effect::SlowsTo(0.3), Effect::Loses(0.05));
    let pair = Culprit::Pair(Pair::new(HostId(1), HostId(6)));
    let group = |rack: Option<&str>| Culprit::Group {
        rack: rack.map(str::to_owned),
    };
    for (at, does, culprit) in [
        (Place::Host(2), slow, Culprit::Host),
        (Place::Host(2), Effect::CableOut, Culprit::Host),
        (Place::Link(2, 7), slow, pair),
        (Place::Uplink(2), lossy, group(Some("r2"))),
        (Place::Fabric, lossy, Culprit::Rail),
        (Place::Fabric, Effect::CableOut, Culprit::Rail),
    ] {
        let site = Site {
            hosts: 12,
            rack_size: 4,
            racks_configured: true,
            ..Site::default()
        };
        let faults = vec![Fault::new(at, does, Direction::Out)];
        let (cluster, _) = check(Setup::new(site, faults, 0));
        let found = cluster.verdict().active().map(|seen| &seen.finding.culprit);
        assert_eq!(Vec::from_iter(found), [&culprit], "{does:?} at {at:?}");
    }
}
