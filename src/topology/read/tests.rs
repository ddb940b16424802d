use std::fs;

use super::*;
use crate::agent::fake_root::capture;
use crate::wire::ports::Counter;

fn read(text: &str) -> Result<Parsed, String> {
    topology(Path::new("net"), text.to_owned()).map_err(|bad| bad.to_string())
}

fn cables(text: &str) -> Vec<String> {
    let cabling = read(text).unwrap().cabling;
    let all = crate::model::cabling::AnyCable::all(&cabling);
    all.map(|cable| cable.describe(&cabling).to_string())
        .collect()
}

fn planned(text: &str) -> Result<Vec<String>, String> {
    let cables = plan::parse(Path::new("plan"), text).map_err(|bad| bad.to_string())?;
    Ok(cables.iter().map(Cable::to_string).collect())
}

#[test]
fn a_tree_reads_the_same_from_topology_conf_and_topology_yaml() {
    let conf = "# racks\nSwitchName=s1 Nodes=n[1-2] LinkSpeed=100\nswitchname = top \\\n Switches=s1 # all\n";
    let yaml = "---\n- topology: other\n  flat: true\n- topology: main\n  cluster_default: true\n  tree:\n    \
                switches:\n      - {switch: s1, nodes: 'n[1-2]'}\n      - {switch: top, children: s1}\n";
    for text in [conf, yaml] {
        assert_eq!(cables(text), ["s1 ↔ top", "n1 ↔ s1", "n2 ↔ s1"]);
    }
}

#[test]
fn a_broken_line_is_refused_with_its_number_and_the_formats() {
    for (text, line) in [
        ("\nhello\n", 2),
        ("SwitchName=s1 Nodes=n1\nSwitchName=s2 Hosts=n2\n", 2),
        (
            "Switch 8 \"S-1\" # \"leaf1\"\n[1] \"H-1\"[1]\n[2 \"H-2\"[1]\n",
            3,
        ),
        (
            "- topology: main\n  tree:\n    switches:\n      - nodes: n1\n",
            4,
        ),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains(&format!("net, line {line}:")), "{error}");
        assert!(
            error.contains("ibnetdiscover") && error.contains("topology.yaml"),
            "{error}"
        );
    }
}

#[test]
fn links_that_lead_nowhere_are_said_and_the_rest_is_used() {
    let text = "SwitchName=s1 Nodes=n1\nSwitchName=top Switches=s[1-2],top\n";
    assert_eq!(cables(text), ["s1 ↔ top", "n1 ↔ s1"]);
    let notes = read(text).unwrap().notes;
    assert!(
        notes[0].ends_with("not defined: s2") && notes[1].ends_with("themselves: top"),
        "{notes:?}"
    );
}

#[test]
fn a_plan_may_be_written_as_people_write_dot() {
    let text = r#"strict graph G { // as for ptmd
        graph [hostidtype=hostname]; rankdir=BT
        subgraph r1 { "leaf1":"swp1" -- "n1":"eth1" [color=red]
                      leaf-1:swp2 -> n2 }
        /* from a drawing */ "n\"3" -- leaf1 [taillabel="eth1", headlabel="swp3"];
    }"#;
    let expected = [
        "leaf1 swp1 ↔ n1 eth1",
        "leaf-1 swp2 ↔ n2",
        "n\"3 eth1 ↔ leaf1 swp3",
    ];
    assert_eq!(planned(text).unwrap(), expected);
}

#[test]
fn a_broken_plan_is_refused_with_its_line() {
    for (text, words) in [
        ("graph {\n a -- b\n a -- ;\n}", "line 3:"),
        ("graph {\n a -- \"b\n}", "line 2:"),
        ("graph { a -- b", "the end of the file"),
        ("{\n \"cables\": [1]}", "line 2:"),
        ("graph {}", "no cable"),
        ("graph fabtop_overview { a -- b }", "--json"),
    ] {
        let error = planned(text).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn switch_counters_are_read_only_from_a_whole_output() {
    let text = "Errors for 0x200000 \"leaf1\"\n   GUID 0x200000 port ALL: [SymbolErrorCounter == 55]\n   \
                GUID 0x200000 port 5: [SymbolErrorCounter == 55] [PortXmitWait == 9]\n";
    assert_eq!(ibqueryerrors::parse(text), None);
    let totals = ibqueryerrors::parse(&format!("{text}\n## Summary: 2 nodes checked")).unwrap();
    let totals = Vec::from_iter(
        totals
            .iter()
            .map(|(id, total)| (id.port, id.counter, *total)),
    );
    assert_eq!(totals, [(5, Counter::SymbolError, 55)]);
}

#[test]
fn lldp_neighbours_of_real_hosts() {
    let Some(folder) = capture("topology") else {
        return;
    };
    let heard = |name: &str| {
        let neighbours = lldp::parse(&fs::read_to_string(folder.join(name)).unwrap()).unwrap();
        let line =
            |it: lldp::Neighbour| format!("{} {} {}", it.interface, it.name, it.port.unwrap());
        Vec::from_iter(neighbours.into_iter().map(line))
    };
    assert_eq!(heard("lldp-empty.json"), [""; 0]);
    assert_eq!(
        heard("lldp-1.json"),
        ["ens11f0 bj08-m1-a10-40-swl017 25GE1/0/39"]
    );
    assert_eq!(
        heard("lldp-2.json"),
        [
            "ens14f0np0 CL-A052A Twenty-FiveGigE1/0/16",
            "eth0 CL-RLF233 FourHundredGigE1/0/98"
        ]
    );
    assert_eq!(
        heard("lldp-3.json"),
        ["oob_net0", "p0", "p1"].map(|port| format!("{port} RNO1-M03-B17-IPMI-01 swp7"))
    );
}
