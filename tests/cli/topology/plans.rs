//! `--plan`.

use super::*;

fn fabric() -> Subnet {
    Subnet::rail_optimised(2, 3, 1, 2)
}

fn compare(subnet: &Subnet, plan: &str) -> Value {
    let args = ["topology", "--json", "--topology", "net", "--plan", "plan"];
    json(&run(&[("net", &subnet.text()), ("plan", plan)], &args))
}

#[test]
fn every_difference_from_an_earlier_report_or_drawing_is_found() {
    type Change = fn(&mut Subnet);
    let cases: [(Change, &[&str]); 6] = [
        (|_| {}, &[]),
        (
            |it| it.unplug("leaf1", "spine2"),
            &["link_missing leaf1-spine2"],
        ),
        (
            |it| it.unplug("n2 mlx5_0", "leaf1"),
            &["link_missing n2-leaf1"],
        ),
        (
            |it| it.connect("leaf2", "spine1"),
            &["miscabled leaf2-spine1"],
        ),
        (
            |it| it.swap([("n1 mlx5_0", "leaf1"), ("n2 mlx5_0", "leaf1")]),
            &["miscabled n1", "miscabled n2"],
        ),
        // Symmetry can't show a spine that every leaf has lost.
        (
            |it| it.links.retain(|link| link.ends[1].0 != "spine2"),
            &["link_missing leaf1-spine2 leaf2-spine2"],
        ),
    ];
    for format in ["--json", "--dot"] {
        let plan = stdout(print(&fabric().text(), format));
        for (change, expected) in cases {
            let mut subnet = fabric();
            change(&mut subnet);
            assert_eq!(culprits(&compare(&subnet, &plan)), expected, "{format}");
        }
    }
}

#[test]
fn a_plan_of_a_part_leaves_the_rest_to_symmetry() {
    let mut subnet = fabric();
    subnet.unplug("leaf1", "spine2");
    let report = compare(
        &subnet,
        r#"graph { "LEAF1":"1" -- "n1.example.org":"mlx5_0"; leaf1 -- n4 }"#,
    );
    assert_eq!(culprits(&report), ["link_missing leaf1", "miscabled n4"]);
}

#[test]
fn a_plan_of_another_fabric_gives_no_verdict() {
    let report = compare(&fabric(), "graph { sw1:1 -- gpu1:eth0 }");
    assert_eq!(report["incomplete"][0]["reason"], "plan_unchecked");
}
