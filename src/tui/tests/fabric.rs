//! Leaves on the maps, and the fabric view.

use super::TestScreen;
use super::fixture::{add_switches, at, healthy};
use super::incident::on_leaves;
use crate::model::cabling::{Switch, SwitchCable, SwitchIndex, SwitchPort};
use crate::model::fixture::{RAIL, lossy_spine};
use crate::model::grade::{GradedFabric, Health};
use crate::model::{Cable, Change, Cluster, Culprit, HostId, Pair};

/// `leaf2-spine3`
fn links_with(cluster: &Cluster, wanted: Health) -> Vec<String> {
    let links = GradedFabric::new(cluster, RAIL).links.into_iter();
    let named = |link: [SwitchIndex; 2]| link.map(|end| &*cluster.cabling()[end].name).join("-");
    Vec::from_iter(
        links
            .filter(|&(_, it)| it == wanted)
            .map(|(link, _)| named(link)),
    )
}

#[test]
fn hosts_move_to_their_leaves_when_those_become_known() {
    let mut cluster = healthy(16, 1, 15);
    cluster
        .hosts_mut()
        .iter_mut()
        .for_each(|host| host.spec.rack = None);
    let mut ui = TestScreen::new(cluster).sized(160, 45);
    ui.hides(&["leaf", "g group"]);
    add_switches(&mut ui.cluster, 2);
    let mut cabling = Box::new(ui.cluster.cabling().clone());
    cabling.host_cables[1].to.switch = SwitchIndex(1);
    ui.cluster.apply(&Change::Cabling(cabling), at(10));
    ui.shows(&["leaf1", "leaf2", "n01 → n02"]);
    assert_eq!(ui.screen.state.rows.hosts()[6..9], [7, 1, 8].map(HostId));
    ui.press("g").shows(&["worst of 9×9"]).hides(&["n03 "]);
    ui.press("\x1b/leaf1").shows(&["7 hosts"]);
}

#[test]
fn n_goes_to_the_fabric_for_a_cable_and_back_to_the_maps_for_a_host() {
    let mut ui = TestScreen::new(on_leaves(32)).sized(160, 45);
    let cable = [
        "▲ leaf2 ↔ spine3",
        "▲ leaf2 swp11 ↔ spine3 swp2",
        "n10 fab0 ↔ leaf2 swp2",
    ];
    ui.press("n")
        .shows(&cable)
        .shows(&["n10 → n01", "10 cables"]);
    ui.press("ll").shows(&["n10 → n17", "leaf3 swp9 ↔ spine1"]);
    ui.press("\n")
        .shows(&["Round trips"])
        .press("\x1b")
        .shows(&cable);
    ui.press("n")
        .shows(&["Bandwidth", "n03 → "])
        .hides(&["Fabric"]);
}

#[test]
fn a_large_fabric_folds_around_its_culprits() {
    let mut cluster = on_leaves(512);
    cluster.verdict_mut().findings.push(lossy_spine());
    let mut ui = TestScreen::new(cluster).sized(160, 45);
    ui.press("n").shows(&[
        "68 switches",
        " leaf2 ",
        "leaf[",
        "▲spine1",
        "▲ leaf2 ↔ spine3",
    ]);
}

#[test]
fn with_no_switch_known_the_view_says_where_they_come_from() {
    TestScreen::new(healthy(4, 1, 3))
        .press("2")
        .shows(&["No switch is known", "--topology"]);
}

#[test]
fn a_cable_is_at_fault_only_if_the_finding_is_sure_of_it() {
    let mut cluster = on_leaves(24);
    assert_eq!(links_with(&cluster, Health::Faulty), ["leaf2-spine3"]);

    let finding = &mut cluster.verdict_mut().findings[0].finding;
    let Cable { a, mut b } = finding.cables[0].clone();
    b.node = "spine1".into();
    finding.cables.push(Cable { a: b, b: a });
    assert_eq!(
        links_with(&cluster, Health::Suspect),
        ["leaf2-spine1", "leaf2-spine3"]
    );

    let finding = &mut cluster.verdict_mut().findings[0].finding;
    (finding.culprit, finding.cables) = (Culprit::Group { rack: None }, Vec::new());
    assert_eq!(links_with(&cluster, Health::Suspect).len(), 4);
    assert_eq!(links_with(&cluster, Health::Faulty), [""; 0]);
}

#[test]
fn a_pairs_paths_go_no_higher_than_they_must() {
    // Leaves 0 and 1 have spine 3, leaf 2 has spine 4, and a core joins the spines.
    let mut cluster = healthy(24, 1, 1);
    add_switches(&mut cluster, 2);
    let mut cabling = Box::new(cluster.cabling().clone());
    cabling.add_switch(Switch {
        tier: Some(3),
        ..Switch::named("core")
    });
    let links = [[0, 3], [1, 3], [2, 4], [3, 5], [4, 5]].map(|link| link.map(SwitchIndex));
    let cables = links.map(|link| SwitchCable {
        ends: link.map(|switch| SwitchPort::new(switch, None)),
        ..cabling.cables[0].clone()
    });
    cabling.cables = cables.into();
    cluster.apply(&Change::Cabling(cabling), at(10));
    let fabric = GradedFabric::new(&cluster, RAIL);
    let paths = |to| fabric.paths(&cluster, RAIL, Pair::new(HostId(0), HostId(to)));
    assert_eq!(paths(1), [].into());
    assert_eq!(paths(8), [links[0], links[1]].into());
    assert_eq!(paths(16), [links[0], links[2], links[3], links[4]].into());
    TestScreen::new(cluster)
        .sized(160, 45)
        .press("2")
        .shows(&["cores", "spines", "leaves"]);
}
