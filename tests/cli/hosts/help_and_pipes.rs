//! Help, completions, the man page, and pipes.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use super::{fabtop, run, run_with_input};

fn output(args: &[&str]) -> String {
    let result = run(&mut fabtop(args));
    assert_eq!(
        (result.code, result.stderr.as_str()),
        (Some(0), ""),
        "{args:?}"
    );
    result.stdout
}

/// Each command with its short help. The live screen's name is empty.
fn helps() -> Vec<(String, String)> {
    let top = output(&["-h"]);
    let listing = top
        .split("\n\n")
        .find(|part| part.starts_with("Commands:"))
        .unwrap();
    let names = listing
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !["", "help"].contains(name));
    let mut helps: Vec<_> = names
        .map(|name| (name.to_owned(), output(&[name, "-h"])))
        .collect();
    helps.push((String::new(), top.clone()));
    helps
}

fn long_flags(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let is_flag = |word: &&str| word.starts_with("--") && word.contains(char::is_alphabetic);
    // An example gives `--exclusive` to salloc.
    let words = words.filter(|word| *word != "--exclusive");
    words.filter(is_flag).map(str::to_owned).collect()
}

fn every_flag() -> BTreeSet<String> {
    helps()
        .iter()
        .flat_map(|(_, help)| long_flags(help))
        .collect()
}

#[test]
fn every_salloc_example_asks_for_whole_nodes() {
    let manual = include_str!("../../../docs/launching.md").to_owned();
    let texts = helps().into_iter().map(|(_, help)| help).chain([manual]);
    let all = Vec::from_iter(texts).join("\n");
    let examples = Vec::from_iter(all.lines().filter(|line| line.contains("salloc -")));
    assert!(examples.len() > 1, "{examples:?}");
    assert!(
        examples.iter().all(|line| line.contains("--exclusive")),
        "{examples:?}"
    );
}

#[test]
fn every_command_has_examples_that_use_its_own_flags() {
    for (name, help) in helps() {
        let (flags, examples) = help.split_once("\nExamples:\n").unwrap();
        assert!(examples.contains(&format!("fabtop {name}")), "{name}");
        assert!(long_flags(examples).is_subset(&long_flags(flags)), "{name}");
    }
}

#[test]
fn the_reference_has_every_command_and_flag() {
    let reference = include_str!("../../../docs/reference.md");
    let first_cells = reference
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let documented: BTreeSet<_> = first_cells.flat_map(long_flags).collect();
    assert_eq!(
        &every_flag() - &documented,
        BTreeSet::new(),
        "these are missing"
    );
    for (name, _) in helps() {
        assert!(reference.contains(&format!("| `fabtop {name}")), "{name}");
    }
}

#[test]
fn the_man_page_has_every_flag() {
    let page = output(&["man"]).replace("\\-", "-").replace("\\fB", " ");
    assert_eq!(long_flags(&page), every_flag());
    assert!(page.contains(".SH \"EXIT STATUS\""));
}

#[test]
fn bash_completes_commands_and_flags() {
    let ask = r#"
        COMP_WORDS=(fabtop che); COMP_CWORD=1; _fabtop fabtop che fabtop; echo "${COMPREPLY[@]}"
        COMP_WORDS=(fabtop check --expect-b); COMP_CWORD=2; _fabtop fabtop --expect-b check; echo "${COMPREPLY[@]}"
    "#;
    let script = output(&["completions", "bash"]) + ask;
    assert_eq!(
        run_with_input(&mut Command::new("bash"), &script).names(),
        "check,--expect-bandwidth"
    );
    for shell in ["zsh", "fish"] {
        assert!(output(&["completions", shell]).contains("expect-bandwidth"));
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for args in [
        &["hosts", "-w", "n[1-9]"][..],
        &["man"],
        &["completions", "zsh"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = fabtop(args)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!(
            (ended.status.code(), ended.stderr),
            (Some(0), Vec::new()),
            "{args:?}"
        );
    }
}

#[test]
fn a_full_disk_is_a_failure() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let ended = fabtop(&["hosts", "-w", "n1"])
        .stdout(full)
        .output()
        .unwrap();
    assert_eq!(ended.status.code(), Some(2));
}
