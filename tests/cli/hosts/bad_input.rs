//! Bad input, and the error message for each kind.

use std::fs;

use super::{data, fabtop, hosts, hosts_in, run};

/// Each file in `bad/` ends with comments that hold the message that it must give.
#[test]
fn each_bad_file_gives_its_message() {
    for file in fs::read_dir(data("bad")).unwrap() {
        let path = file.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let expected: Vec<_> = text
            .lines()
            .filter_map(|line| line.strip_prefix("#> "))
            .collect();
        let name = path.file_name().unwrap().to_str().unwrap();
        let result = run(fabtop(&["hosts", "--hostfile", name]).current_dir(data("bad")));
        assert_eq!(result.code, Some(2), "{name}");
        assert_eq!(result.stderr.lines().collect::<Vec<_>>(), expected);
    }
}

#[test]
fn files_that_hold_no_hosts_are_refused() {
    hosts_in("", &[]).assert_refused("the list is empty");
    hosts_in("\u{feff}# nothing yet\r\n\r\n", &[]).assert_refused("the list is empty");
    hosts_in("hosts: []\n", &[]).assert_refused("the list is empty");
    hosts_in("[gpu]\n", &[]).assert_refused("the list is empty");
    hosts_in(b"\x7fELF\x02\x01\0\0", &[]).assert_refused("not text");
    hosts(&["--hostfile", "more"]).assert_refused("more: cannot read the file");
}

#[test]
fn input_past_a_limit_is_refused() {
    hosts(&["--hostfile", "/dev/zero"]).assert_refused("too large: the limit is 8 MB");
    hosts(&["-w", "a[1-40000],b[1-40000]"]).assert_refused("the limit is 65536");
    hosts(&["-w", &"n".repeat(254)]).assert_refused("longer than 253");
    hosts_in(format!("hosts: {}", "[".repeat(1_000_000)), &[]).assert_refused("too deep");
    hosts_in(format!("hosts: {}x", "- ".repeat(1000)), &[]).assert_refused("line 1");
    hosts_in(format!("hosts: [{}]", "a,".repeat(2_000_000)), &[]).assert_refused("too large");
    hosts_in(format!("hosts: {}", "[']',".repeat(100_000)), &[]).assert_refused("too deep");
    hosts_in(format!("n[1-65536]{}", "&n[1-65536]".repeat(9)), &[]).assert_refused("with repeats");
    let long_alias = format!(
        "user: &a {}\nhosts: [{}]",
        "x".repeat(100_000),
        "*a,".repeat(1000)
    );
    hosts_in(long_alias, &[]).assert_refused("once its aliases are expanded");
}

#[test]
fn the_largest_list_is_accepted() {
    assert_eq!(
        hosts(&["--fold", "-w", "r[1-256]n[001-256]"]).names(),
        "r[1-256]n[001-256]"
    );
}

#[test]
fn flags_are_refused_with_their_cause() {
    let cases: [(&[&str], &str); 19] = [
        (
            &["check", "--local=2", "--expect-bandwidth=200"],
            "`200` has no unit",
        ),
        (
            &["check", "--local=2", "--expect-bandwidth=25GB/s"],
            "B is bytes",
        ),
        (&["check", "--local=2", "--duration=90"], "`90` has no unit"),
        (&["check", "--local=2", "--ports=9-1"], "the lower first"),
        (
            &["check", "--local=2", "--network=10.0.0.0/33"],
            "not an interface or a subnet",
        ),
        (&["check", "--local=0"], "0 is not in 1..=1024"),
        (
            &["check", "--local=2", "--user=-oProxyCommand=x"],
            "ssh would read an option",
        ),
        (
            &["check", "--local=2", "--json", "--csv"],
            "--json can't be used with --csv",
        ),
        (
            &["check", "--local=2", "--passive", "--budget=5"],
            "a passive run sends no probes",
        ),
        (
            &["check", "--local=2", "n1"],
            "--local can't be used with --hosts",
        ),
        (
            &["check", "--exec=false", "-R", "ssh"],
            "both set how agents start",
        ),
        (&["check", "-R", "exec"], "-R exec has no command"),
        (
            &["check", "--local=2", "--kiosk"],
            "unexpected argument '--kiosk'",
        ),
        (&["demo", "-w", "n1"], "unexpected argument '-w'"),
        (
            &["check", "--local=2", "--record=new", "--html=more/../new"],
            "also given as --record",
        ),
        (
            &["check", "--local=2", "--baseline=old", "--html=./old"],
            "--html would overwrite",
        ),
        (&["check"], "no hosts were given"),
        (&["chek"], "did you mean `check`?"),
        (&["--ascii", "check"], "the command `check` must come first"),
    ];
    for (args, words) in cases {
        run(&mut fabtop(args)).assert_refused(words);
    }
}

#[test]
fn slurm_outside_an_allocation_is_not_taken_for_missing_hosts() {
    run(&mut fabtop(&["clean", "-R", "slurm"])).assert_refused("salloc");
}

#[test]
fn errors_show_nothing_of_the_source() {
    let result = run(fabtop(&["hosts", "-w", "n[2-1]"]).env("RUST_BACKTRACE", "1"));
    let expected =
        "error: -w: `n[2-1]`: the range is reversed\nSuggestion: write the lower bound first\n";
    assert_eq!(result.stderr, expected);
}

#[test]
fn input_cannot_send_escape_sequences_to_the_terminal() {
    let order = "\x1b]0;title\x07\u{9b}2J";
    for flag in ["-w", "-g", "--hostfile", "--local", "--"] {
        let result = run(fabtop(&["hosts", flag, order]).env("CLICOLOR_FORCE", "1"));
        result.assert_refused("?]0");
        assert!(
            !result.stderr.contains(['\x07', '\u{9b}']),
            "{flag}: {:?}",
            result.stderr
        );
    }
}
