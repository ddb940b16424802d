//! The screen on a real pseudo-terminal: `fabtop`, `fabtop demo` and `fabtop replay`.

mod exits;
mod pty;
mod replay;

use std::fs;
use std::process::Command;

use self::pty::Pty;

fn fabtop(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabtop"));
    command
        .args(args)
        .env_remove("WCOLL")
        .env_remove("SLURM_JOB_NODELIST");
    command
}

/// Runs the demo until its map has figures, and gives all that it wrote.
fn demo_output(command: &Command) -> String {
    let mut pty = Pty::run(command);
    pty.wait_for(&["simulated", "16/16", "b/s"]).press("q");
    assert_eq!(pty.exit_code(), Some(0));
    String::from_utf8(pty.output.clone()).unwrap()
}

#[test]
fn with_no_terminal_it_points_to_check() {
    for args in [&[][..], &["--local", "2"], &["demo"]] {
        let output = fabtop(args).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert!(String::from_utf8_lossy(&output.stderr).contains("fabtop check"));
    }
}

#[test]
fn with_no_hosts_it_measures_four_local_agents_and_says_so() {
    let mut pty = Pty::run(&fabtop(&[]));
    pty.wait_for(&[
        "4/4 hosts",
        "Latency",
        "Bandwidth",
        "Power",
        "b/s  ",
        " ago",
        "--local 4",
    ]);
    assert!(!pty.text().contains("simulated"));
    assert_eq!(pty.press("q").exit_code(), Some(0));
    pty.assert_restored();
}

#[test]
fn the_demo_gives_no_hint_at_a_flag_that_it_refuses() {
    let mut pty = Pty::run(&fabtop(&["demo"]));
    pty.resize(160, 45);
    pty.wait_for(&["16/16"]).press("v");
    let text = pty.wait_until(|text| text.contains("on no probed rail") && text.contains("Probed"));
    assert!(!text.contains("--network"), "{text}");
}

#[test]
fn a_large_demo_survives_any_keys_at_any_size() {
    let directory = tempfile::tempdir().unwrap();
    let mut pty = Pty::run(fabtop(&["demo", "--size", "1024"]).current_dir(&directory));
    pty.wait_for(&["1024/1024"]);
    let mut keys = vec![
        "\r", "\t", "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x1b[6~", "\x1b[F", "\x7f", "é",
    ];
    keys.extend([
        "\x1b[<0;12;6M",
        "\x1b[<65;40;9M",
        "\x1b[<0;299;79M",
        "\x1b[27u",
    ]);
    keys.extend("inNrmM[]++-/sSg123fvetp?,.<>{}0".split_inclusive(|_| true));
    let mut random = fastrand::Rng::with_seed(1);
    let corners = [(1, 1), (300, 80), (1, 80), (300, 1), (32, 9), (79, 23)];
    for round in 0..40 {
        let (columns, rows) = corners
            .get(round)
            .copied()
            .unwrap_or((random.u16(1..=300), random.u16(1..=80)));
        pty.resize(columns, rows);
        let written = pty.output.len();
        for _ in 0..25 {
            pty.press(random.choice(&keys).unwrap());
        }
        while pty.output.len() == written {
            let text = pty.text();
            assert_eq!(pty.status(), None, "{text}");
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
    pty.resize(80, 24);
    pty.wait_for(&["simulated", "/1024 hosts"]);
    assert_eq!(pty.press("\x03").exit_code(), Some(0));
    pty.assert_restored();
}

#[test]
fn colour_steps_down_to_what_the_terminal_has() {
    let with = |name, value| demo_output(fabtop(&["demo"]).env(name, value));
    let indices = |output: &str| -> Vec<u8> {
        let codes = output.split("8;5;").skip(1);
        codes
            .map(|code| code.split([';', 'm']).next().unwrap().parse().unwrap())
            .collect()
    };
    assert!(with("COLORTERM", "truecolor").contains("38;2;"));

    let indexed = with("TERM", "xterm-256color");
    assert!(!indexed.contains("8;2;") && indices(&indexed).iter().any(|&index| index > 15));

    let basic = with("TERM", "xterm");
    assert!(!basic.contains("8;2;") && basic.contains('░'));
    assert!(indices(&basic).iter().all(|&index| index < 16));

    let none = with("NO_COLOR", "1");
    assert!(!none.contains("8;2;") && !none.contains("8;5;") && none.contains('░'));

    assert!(demo_output(&fabtop(&["demo", "--ascii"])).is_ascii());
}

#[test]
fn a_theme_saved_on_windows_is_used_and_a_broken_one_is_refused_with_its_line() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mine.yaml");
    let mut command = fabtop(&["demo", "--theme", path.to_str().unwrap()]);
    let utf16 = "\u{feff}# mine\r\nbackground: '#010203'\r\n".encode_utf16();
    fs::write(&path, Vec::from_iter(utf16.flat_map(u16::to_le_bytes))).unwrap();
    assert!(demo_output(command.env("COLORTERM", "truecolor")).contains("48;2;1;2;3"));

    fs::write(&path, "text: '#ffffff'\naccent: pinkish\n").unwrap();
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("mine.yaml, line 2"));
}

#[test]
fn a_pause_holds_the_picture_and_w_saves_a_report() {
    let directory = tempfile::tempdir().unwrap();
    let mut pty = Pty::run(fabtop(&["demo"]).current_dir(&directory));
    pty.wait_for(&["16/16", " ago"])
        .press("p")
        .wait_for(&["paused: p resumes"]);
    let reports = [(); 2].map(|()| {
        pty.press("?")
            .wait_for(&["? help"])
            .press("w")
            .wait_for(&["saved fabtop-"]);
        let mut files = fs::read_dir(&directory)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let json = files
            .find(|path| path.extension().unwrap() == "json")
            .unwrap();
        let report = fs::read_to_string(&json).unwrap();
        fs::remove_file(json).unwrap();
        report
    });
    assert!(reports[0].contains("\"pairs\"") && reports[0] == reports[1]);
    pty.press("p").wait_until(|text| !text.contains("paused"));
}

#[test]
fn a_kiosk_hears_only_ctrl_c() {
    let mut pty = Pty::run(&fabtop(&["demo", "--kiosk"]));
    pty.press("q?").wait_for(&["host01", "16/16", "b/s"]);
    pty.press("q?").resize(100, 30);
    pty.wait_until(|text| text.lines().count() > 24 && text.contains("Latency"));
    assert_eq!(pty.press("\x03").exit_code(), Some(0));
}
