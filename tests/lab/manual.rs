//! Every command in the README and the guides, typed in their order on a faulty cluster.

use crate::support::{HEAD, Lab, Outcome, SLURM_PROGRAMS, have_programs, wait_until};

const PAGES: [&str; 3] = [
    include_str!("../../README.md"),
    include_str!("../../docs/guides/bring-up.md"),
    include_str!("../../docs/guides/wall-screen.md"),
];

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = PAGES
        .iter()
        .flat_map(|page| page.split("```").skip(1).step_by(2));
    fenced.filter_map(move |block| block.strip_prefix(language))
}

fn opens_a_screen(args: &str) -> bool {
    match args.split_whitespace().next() {
        Some("check" | "hosts" | "topology") => false,
        _ => !args.contains("--html"),
    }
}

fn watch(lab: &Lab, args: &str) {
    lab.open_screen(args);
    // A replay and the demo tell their findings too.
    wait_until(&format!("`fabtop {args}` names a slow host"), 60, || {
        lab.screen().contains("sends at")
    });
    lab.press("C-c");
    wait_until("the terminal closes", 10, || {
        Outcome::of(lab.user_command(HEAD, "tmux").arg("has-session")).code != 0
    });
}

#[test]
fn each_command_of_the_readme_and_the_guides_does_what_they_say() {
    if !have_programs(&["tmux"]) {
        return;
    }
    let plan = Lab::of(16).names(|number| format!("node{number:02}"));
    let Some(lab) = plan.mbit(200).start() else {
        return;
    };
    lab.fabric("node03").shape_out(50);
    lab.file("hosts.yaml", blocks("yaml").next().unwrap());

    lab.check(&["-w", "node[01-04]", "--record", "incident.jsonl"]);

    let lines = blocks("sh").flat_map(str::lines);
    let commands: Vec<_> = lines
        .filter_map(|line| line.strip_prefix("fabtop "))
        .collect();
    assert!(commands.len() > 8);
    for args in commands {
        let args = args.split(" #").next().unwrap().replace("12h", "8s");
        let args = args.replace("--load 2h", "--load 4s");
        if opens_a_screen(&args) {
            watch(&lab, &args);
            continue;
        }
        let outcome = Outcome::of(
            lab.user_command(HEAD, "sh")
                .args(["-c", &format!("fabtop {args}")]),
        );
        println!("$ fabtop {args}\n{}", outcome.stdout);
        let code = match args.split_whitespace().next() {
            // The lab's one switch tells nothing of itself.
            Some("topology") => 3,
            Some("hosts") => 0,
            _ => i32::from(!args.contains("--passive")),
        };
        assert_eq!(outcome.code, code, "fabtop {args}: {outcome:?}");
    }
    for file in ["repairs.csv", "baseline.json", "hand-over.html"] {
        let text = std::fs::read_to_string(lab.dir().join(file)).unwrap();
        assert!(text.contains("node03 sends at"), "{file}");
    }
}

#[test]
fn the_debugging_guide_leads_from_a_slow_job_to_a_drain_and_a_resume() {
    if !have_programs(SLURM_PROGRAMS) || !have_programs(&["tmux", "sudo"]) {
        return;
    }
    let plan = Lab::of(7).names(|number| format!("node{number:02}"));
    let Some(lab) = plan.mbit(200).start() else {
        return;
    };
    lab.start_slurm("FirstJobId=4711", "CPUs=1");
    let conf = lab.overlay_dir(HEAD, "/etc/slurm").join("slurm.conf");
    std::fs::copy(lab.dir().join("slurm.conf"), conf).unwrap();
    lab.set_sudoers(HEAD, "ALL ALL=(root) NOPASSWD: /usr/bin/scontrol\n");
    lab.user_sh(HEAD, "salloc --no-shell -w 'node[01-06]'");
    lab.fabric("node03").shape_out(50);

    let guide = include_str!("../../docs/guides/debugging.md").split("```");
    let commands = guide
        .filter_map(|block| block.strip_prefix("sh\n"))
        .flat_map(str::lines);
    let [passive, live, test, culprits, drain, retest, diff, html] = Vec::from_iter(commands)[..]
    else {
        panic!("the guide has other commands now");
    };
    let run = |line: &str, code: i32| {
        let outcome = Outcome::of(lab.user_command(HEAD, "sh").args(["-c", line]));
        println!("$ {line}\n{}", outcome.stdout);
        assert_eq!(outcome.code, code, "{line}: {outcome:?}");
        outcome.stdout
    };
    let drained = || run("sinfo --noheader --states=drain --format=%N", 0);
    assert!(run(passive, 0).contains("6/6 up: node[01-06]"));
    watch(&lab, live.strip_prefix("fabtop ").unwrap());
    run(test, 1);
    run(culprits, 1);
    run(drain, 0);
    run("scancel 4711", 0);
    assert_eq!(drained(), "node03\n");
    let shown = run("fabtop check --partition all --passive", 0);
    assert!(
        shown.contains("7/7 up")
            && shown.contains("node03: drain")
            && shown.contains("(slow, by fabtop)")
    );

    run(retest, 1);
    assert_eq!(drained(), "node03\n");
    lab.fabric("node03").shape_out(200);
    run(retest, 0);
    assert_eq!(drained(), "");
    assert!(run(diff, 0).contains("slow_host of node03 is gone"));
    run(html, 1);
    assert_eq!(run("fabtop hosts --job 4711 --fold", 0), "node[01-06]\n");
    run("fabtop hosts --job 1", 2);
    run("fabtop hosts --partition none", 2);
}
