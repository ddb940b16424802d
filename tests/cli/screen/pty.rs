//! A program on a pseudo-terminal, and what a user would see there.

// The lab's tests and the benchmarks each use a part of this.
#![allow(dead_code)]

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::Pid;

/// Far more than anything takes, so that a busy machine fails no test.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Whether the kernel tells the program when its terminal goes.
#[derive(Clone, Copy, PartialEq)]
pub enum HangUp {
    Signalled,
    Silent,
}

pub struct Pty {
    /// None once the terminal has vanished.
    master: Option<PtyMaster>,
    device: String,
    child: Child,
    parser: vt100::Parser,
    /// Every byte that the program has written.
    pub output: Vec<u8>,
}

impl Pty {
    /// Runs `command` in a terminal of 80×24 with 256 colours.
    pub fn run(command: &Command) -> Self {
        Self::with(command, HangUp::Signalled)
    }

    pub fn with(command: &Command, hang_up: HangUp) -> Self {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
        let master = posix_openpt(flags).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let device = ptsname_r(&master).unwrap();
        let open = || {
            let mut options = File::options();
            options
                .read(true)
                .write(true)
                .custom_flags(OFlag::O_NOCTTY.bits());
            options.open(&device).unwrap()
        };
        let mut session = Command::new("setsid");
        session.stdin(open()).stdout(open()).stderr(open());
        set_size(&device, 80, 24);
        session.args((hang_up == HangUp::Signalled).then_some("--ctty"));
        session.arg(command.get_program()).args(command.get_args());
        session
            .env("TERM", "xterm-256color")
            .env_remove("COLORTERM")
            .env_remove("NO_COLOR");
        session.envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        session.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
        Self {
            master: Some(master),
            child: session.spawn().unwrap(),
            device,
            parser: vt100::Parser::default(),
            output: Vec::new(),
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        set_size(&self.device, columns, rows);
        let [rows, columns] = [rows, columns].map(|length| length.try_into().unwrap());
        self.parser.screen_mut().set_size(rows, columns);
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master
            .as_mut()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
        self
    }

    pub fn vanish(&mut self) {
        self.master = None;
    }

    /// Takes in what the program has written. Until this is called, the terminal is stalled.
    pub fn text(&mut self) -> String {
        let known = self.output.len();
        if let Some(master) = &mut self.master {
            // It ends in an error when there is no more for now.
            _ = master.read_to_end(&mut self.output);
        }
        self.parser.process(&self.output[known..]);
        self.parser.screen().contents()
    }

    /// Gives the text that met `condition`.
    #[track_caller]
    pub fn wait_within(&mut self, limit: Duration, condition: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let text = self.text();
            if condition(&text) {
                return text;
            }
            assert!(
                started.elapsed() < limit,
                "after {limit:?} it still shows\n{text}"
            );
            sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn wait_until(&mut self, condition: impl Fn(&str) -> bool) -> String {
        self.wait_within(TIMEOUT, condition)
    }

    #[track_caller]
    pub fn wait_for(&mut self, phrases: &[&str]) -> &mut Self {
        self.wait_until(|text| phrases.iter().all(|phrase| text.contains(phrase)));
        self
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        let started = Instant::now();
        loop {
            let (status, text) = (self.status(), self.text());
            if let Some(status) = status {
                return status.code();
            }
            assert!(started.elapsed() < TIMEOUT, "it is still running:\n{text}");
            sleep(Duration::from_millis(10));
        }
    }

    /// Panics unless the terminal is as a shell expects to find it.
    #[track_caller]
    pub fn assert_restored(&self) {
        let screen = self.parser.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        let modes = tcgetattr(self.master.as_ref().unwrap()).unwrap();
        assert!(
            modes
                .local_flags
                .contains(LocalFlags::ECHO | LocalFlags::ICANON)
        );
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn set_size(device: &str, columns: u16, rows: u16) {
    let size = ["cols", &columns.to_string(), "rows", &rows.to_string()];
    let status = Command::new("stty")
        .args(["-F", device])
        .args(size)
        .status();
    assert!(status.unwrap().success());
}
