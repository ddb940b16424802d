//! Plain lists and MPI host files: every word is read as what it is, or the file is refused.

use std::fs;
use std::process::Command;

use super::{fabtop, hosts_in, run, run_with_input};

#[test]
fn a_table_is_refused_with_a_command_that_extracts_its_hosts() {
    const LABEL: &str = "looks like a user, a state or a label";
    const COLUMNS: &str = "the same columns as line";
    const HEADER: &str = "the header of a table";
    let tables = [
        ("cn02 ops\n", LABEL, "cn02"),
        ("ops cn02\n", LABEL, "cn02"),
        ("cn01 idle\n", LABEL, "cn01"),
        ("cn01\ncn02\tops # mine\n", LABEL, "cn01,cn02"),
        ("cn[01-02],gpu1,big1 idle\n", LABEL, "cn01,cn02,gpu1,big1"),
        ("cn01 slots=4 drained\n", LABEL, "cn01"),
        ("10.0.0.1 cn01\n", "as in /etc/hosts", "cn01"),
        ("cn01 10.0.0.1\n", "as in /etc/hosts", "cn01"),
        ("cn01,4\n", "a bare number", "cn01"),
        (
            "# lab\n127.0.0.1 localhost\n::1 localhost ip6-localhost\n10.0.0.1 cn01.lab cn01\n",
            "as in /etc/hosts",
            "cn01.lab",
        ),
        ("cn01 idle\ncn02 alloc\n", COLUMNS, "cn01,cn02"),
        ("cn01 rack1\ncn02 rack1\n", COLUMNS, "cn01,cn02"),
        ("cn01,10.0.0.1\ncn02,10.0.0.2\n", COLUMNS, "cn01,cn02"),
        ("cn01, ops\ncn02, root\n", COLUMNS, "cn01,cn02"),
        ("alpha idle\nbeta idle\n", COLUMNS, "alpha,beta"),
        ("hostname\ncn01\ncn02\n", HEADER, "cn01,cn02"),
        (
            "hostname,rack\r\ncn01,r1\r\ncn02,r1\r\n",
            HEADER,
            "cn01,cn02",
        ),
        ("Rack;Host Name;IP\nr1;cn01;10.0.0.1\n", HEADER, "cn01"),
        (
            "Rack\tHost Name\tIP\nRow 1\tcn01\t10.0.0.1\n",
            HEADER,
            "cn01",
        ),
        ("Server,Rack\nalpha,left\n", HEADER, "alpha"),
        ("Rechner,Schrank\ncn01,r1\n", HEADER, "cn01"),
        ("GPU nodes\ncn01\ncn02\n", HEADER, "cn01,cn02"),
        ("GPU nodes\nrack,host\nr1,cn01\n", HEADER, "cn01"),
        (",node,rack\n0,cn01,r1\n", HEADER, "cn01"),
        (
            "Hall B\n\n\"rack\",\"host\"\n\"r1\",\"cn01\"\n",
            HEADER,
            "cn01",
        ),
        (
            "NODELIST  NODES STATE\ncn[01-02]  2 idle\n",
            HEADER,
            "cn01,cn02",
        ),
    ];
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("my nodes.txt");
    for (table, cause, expected) in tables {
        fs::write(&file, table).unwrap();
        let refusal = run(fabtop(&["hosts", "--hostfile"]).arg(&file));
        refusal.assert_refused(cause);
        let (_, command) = refusal.stderr.split_once("` with: ").unwrap();
        let column = run(Command::new("sh").args(["-c", command])).stdout;
        let extracted = run_with_input(&mut fabtop(&["hosts", "--hostfile", "-"]), &column);
        assert_eq!(extracted.names(), expected, "{table:?} through {command}");
    }
}

#[test]
fn several_hosts_on_a_line_are_a_list() {
    for (list, expected) in [
        ("cn01 cn02 cn03\n", "cn01,cn02,cn03"),
        ("cn01 cn02\ncn03 cn[04-05]\n", "cn01,cn02,cn03,cn04,cn05"),
        ("10.0.0.1 10.0.0.[2-3]\n", "10.0.0.1,10.0.0.2,10.0.0.3"),
        ("head,n[1-2]\nlogin,n[3-4]\n", "head,n1,n2,login,n3,n4"),
        ("login1, cn01\n", "login1,cn01"),
        ("cn01,,\n,,\ncn02,,\n", "cn01,cn02"),
        ("ops@n1 root@n2\n", "ops@n1,root@n2"),
        ("n[1-3] ! n2\n", "n1,n3"),
        ("server\nclient\nnode\nn1\n", "server,client,node,n1"),
    ] {
        let result = hosts_in(list, &[]);
        assert_eq!(
            (&*result.names(), &*result.stderr),
            (expected, ""),
            "{list:?}"
        );
    }
}

#[test]
fn a_line_that_may_be_a_list_or_a_row_is_read_as_a_list_with_a_note() {
    for line in ["head cn01 cn02", "cn01 gpu1", "alpha beta", "head,cn01"] {
        let result = hosts_in(line, &[]);
        assert_eq!(result.names(), line.replace(' ', ","));
        let note = format!("line 1: every word of `{line}` is taken as a host");
        assert!(result.stderr.contains(&note), "{}", result.stderr);
    }
}

#[test]
fn all_that_follows_an_mpi_key_is_read() {
    for (line, expected) in [
        ("cn01 slots=4 cn02 slots=4", "cn01,cn02"),
        ("cn02 slots=4 port=2222", "cn02:2222"),
        (
            "cn01 slots = 4, cn02 port = 22 user=ops cn03",
            "cn01,ops@cn02:22,cn03",
        ),
        ("cn01:4 port=22", "cn01:22"),
    ] {
        assert_eq!(hosts_in(line, &[]).names(), expected, "{line}");
    }
    for (line, cause) in [
        ("cn01 slots=4 rack=r1", "`rack` is not a key"),
        ("cn01 slots=4,cn02", "`4,cn02` is not a count"),
        ("cn01 slots=4 port=ssh", "`ssh` is not a port"),
        ("cn01:2200 port=2222", "two ports"),
    ] {
        hosts_in(line, &[]).assert_refused(cause);
    }
}
