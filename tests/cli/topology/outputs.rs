//! The summary, the drawing and the topology.conf, and input that is refused.

use std::io::Write;
use std::process::Stdio;

use super::*;
use crate::skip::have_programs;

#[test]
fn the_summary_goes_down_the_tiers_to_the_findings() {
    let mut subnet = Subnet::rail_optimised(3, 2, 1, 2);
    subnet.unplug("leaf3", "spine1");
    insta::assert_snapshot!(stdout(print(&subnet.text(), "--ascii")));
}

#[test]
fn the_topology_conf_is_a_tree_with_each_host_once() {
    let conf = stdout(print(&Subnet::rail_optimised(2, 3, 2, 2).text(), "--slurm"));
    let lines = conf
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect_vec();
    let expected = [
        "SwitchName=leaf1 Nodes=n[1-3]",
        "SwitchName=leaf3 Nodes=n[4-6]",
        "SwitchName=spine1 Switches=leaf1,leaf3",
    ];
    assert_eq!(lines, expected);
    assert_eq!(stdout(print(&conf, "--slurm")), conf);
}

#[test]
fn a_switchs_name_stays_text() {
    let name = "a\\\"]\x1b[2J;<b>\\N";
    let mut subnet = Subnet::rail_optimised(2, 2, 1, 2);
    subnet.unplug("leaf2", "spine1");
    let text = subnet.text().replace("leaf2", name);
    for format in ["--ascii", "--dot", "--slurm"] {
        let output = print(&text, format);
        assert!(
            ![output.stdout, output.stderr].concat().contains(&0x1b),
            "{format}"
        );
    }
    assert!(stdout(print(&text, "--slurm")).contains("SwitchName=a_____2J__b__N "));
    if !have_programs(&["dot"]) {
        return;
    }
    let mut dot = Command::new("dot")
        .arg("-Tsvg")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    dot.stdin
        .take()
        .unwrap()
        .write_all(&print(&text, "--dot").stdout)
        .unwrap();
    let svg = stdout(dot.wait_with_output().unwrap());
    assert_eq!(svg.matches(r#"class="node""#).count(), 8, "{svg}");
    assert!(svg.contains(r">a\&quot;]?[2J;&lt;b&gt;\N</text>"), "{svg}");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let huge = folder.path().join("huge");
    fs::File::create(&huge).unwrap().set_len(1 << 40).unwrap();
    for (args, words) in [
        (&["--topology", "hosts"][..], "hosts, line 1:"),
        (&["--topology", huge.to_str().unwrap()], "limit"),
        (&["--topology", "tree", "--plan", "hosts"], "Graphviz"),
        (
            &["--topology", "tree", "--dot", "--slurm"],
            "only one format",
        ),
        (&["--topology", "tree", "--scan-fabric"], "no hosts"),
    ] {
        let files = [("hosts", "n1\nn2\n"), ("tree", "SwitchName=s1 Nodes=n1")];
        let output = run(&files, &[&["topology"], args].concat());
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && stderr.contains(words),
            "{args:?}: {stderr}"
        );
    }
}
