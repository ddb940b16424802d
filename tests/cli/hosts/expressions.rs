//! Expressions, groups and the environment.

use std::fs;

use super::{data, fabtop, hosts, run, run_with_input};

#[test]
fn every_row_of_the_table_gives_its_result() {
    let table = fs::read_to_string(data("expressions.tsv")).unwrap();
    for row in table.lines().skip(1) {
        let [expression, expansion, folded] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("not three columns: {row}");
        };
        let listed = hosts(&["-w", expression]);
        if expansion == "ERROR" {
            listed.assert_refused("Suggestion: ");
            listed.assert_refused(expression.rsplit(',').next().unwrap());
        } else {
            assert_eq!(listed.names(), expansion, "{expression}");
            assert_eq!(
                hosts(&["--fold", "-w", expression]).names(),
                folded,
                "{expression}"
            );
        }
    }
}

#[test]
fn zeros_are_part_of_a_name_through_folding_and_back() {
    let folded = hosts(&["--fold", "-w", "n8,n9,n10,n08,n010"]).names();
    assert_eq!(folded, "n[8-9,08,10,010]");
    assert_eq!(hosts(&["-w", &folded]).names(), "n8,n9,n08,n10,n010");
}

#[test]
fn exclusion_comes_last_and_applies_to_expanded_names() {
    let args = [
        "-x",
        "r1n2,r2n[1-2]",
        "-w",
        "r[1-2]n[1-3]",
        "-w",
        "ops@r1n2:22",
        "r3n1",
    ];
    assert_eq!(hosts(&args).names(), "r3n1,r1n1,r1n3,r2n3");
    hosts(&["-w", "n[1-2]", "-x", "n[1-9]"]).assert_refused("every one is excluded");
}

#[test]
fn an_exclusion_that_misses_is_pointed_out() {
    let result = hosts(&["-w", "n[01-03]", "-x", "n3"]);
    assert_eq!(result.names(), "n01,n02,n03");
    assert_eq!(
        result.stderr,
        "note: -x excludes nothing: n3 is not among the hosts\n"
    );
}

#[test]
fn one_name_at_two_ports_is_two_hosts() {
    assert_eq!(
        hosts(&["--fold", "-w", "gw:2201,gw:2202,gw:2203", "-x", "gw:2202"]).names(),
        "gw:2201,gw:2203"
    );
    assert_eq!(
        hosts(&["-w", "gw:2201,gw:2202,n1", "-x", "gw"]).names(),
        "n1"
    );
}

#[test]
fn lists_come_from_files_and_standard_input() {
    assert_eq!(
        hosts(&["-w", "a1,^plain.txt,a2!n02"]).names(),
        "a1,n01,n03,n04,login1,gpu1,gpu2,a2"
    );
    assert_eq!(
        hosts(&["-w", "gpu[1-3]", "-x", "^more/gpus.txt"]).names(),
        "gpu3"
    );
    let piped = run_with_input(&mut fabtop(&["hosts", "-w", "-"]), "n[1-2]\nn7 # spare\n");
    assert_eq!(piped.names(), "n1,n2,n7");
}

#[test]
fn flags_come_before_wcoll_and_wcoll_before_slurm() {
    let in_a_job = |args: &[&str], wcoll| {
        run(fabtop(args)
            .env("SLURM_JOB_NODELIST", "s[1-2]")
            .env("WCOLL", wcoll))
        .names()
    };
    assert_eq!(in_a_job(&["hosts", "-w", "n1"], "more/gpus.txt"), "n1");
    assert_eq!(in_a_job(&["hosts"], "more/gpus.txt"), "gpu1,gpu2");
    assert_eq!(in_a_job(&["hosts"], ""), "s1,s2");
    assert_eq!(in_a_job(&["hosts", "-x", "s1"], ""), "s2");
    hosts(&[]).assert_refused("no hosts were given");
    run(fabtop(&["hosts"]).env("WCOLL", "gone")).assert_refused("WCOLL: gone: cannot read");
}

#[test]
fn clustershell_answers_for_groups_that_no_file_has() {
    if std::process::Command::new("nodeset")
        .arg("--version")
        .output()
        .is_err()
    {
        return eprintln!("SKIPPED: ClusterShell's nodeset is not installed");
    }
    let home = tempfile::tempdir().unwrap();
    let directory = home.path().join("clustershell");
    fs::create_dir(&directory).unwrap();
    let sources = "[Main]\ndefault: site\n[site]\nmap: test $GROUP != big || echo 'b[1-3]'\n";
    fs::write(directory.join("groups.conf"), sources).unwrap();
    let at_site = |args: &[&str]| {
        run(fabtop(&["hosts"])
            .args(args)
            .env("XDG_CONFIG_HOME", home.path()))
    };

    assert_eq!(at_site(&["-g", "big"]).names(), "b1,b2,b3");
    assert_eq!(
        at_site(&["--hostfile", "hosts.yaml", "-w", "@r2,@site:big!b2"]).names(),
        "gpu1,gpu2,b1,b3"
    );
    at_site(&["-g", "small"]).assert_refused("unknown group `small`");
    at_site(&["-g", "elsewhere:big"]).assert_refused("nodeset says");
    at_site(&["-w", "@big;id"]).assert_refused("ClusterShell allows no such name");
}

#[test]
fn an_unknown_group_is_matched_with_the_files_groups() {
    let result =
        run(fabtop(&["hosts", "--hostfile", "inventory.ini", "-g", "gpus"]).env("PATH", ""));
    result.assert_refused("nodeset is not installed\nSuggestion: did you mean `gpu`?");
}
