//! Passes the password to OpenSSH through a FIFO, so that it is in no file, argument or environment.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::sleep;

use crate::launch::bootstrap::Bootstrap;

/// A jump host's prompt is its own text, of any length.
const MAX_PROMPT: usize = 200;

/// The askpass program, which gets ssh's prompt as `$1`. A jump host's ssh runs it too, and no prompt can
/// be trusted to name its host. So the target host's ssh is identified by `$marker` in its command line.
///
/// If this program fails, ssh sends an empty password, so ssh is killed instead. If ssh has already exited,
/// the parent is another process, which must not be killed.
const PROGRAM: &str = r#"
[ -n "$SSH_ASKPASS_PROMPT" ] && exit 1
case $1 in 'Enter passphrase for '* | 'Enter PIN for '* | *'(yes/no'*) exit 1 ;; esac
if ! grep -q "$marker" "/proc/$PPID/cmdline"; then
    printf '%s' "$1" >"$0.jump"
else
    case $1 in *[Pp]assword*) ;; *) exit 1 ;; esac
    if [ ! -e "$0.asked" ]; then
        : >"$0.asked"
        IFS= read -r password <"$0.pipe" && printf '%s\n' "$password" && exit
    fi
    : >"$0.again"
fi
read -r parent <"/proc/$PPID/comm" && [ "$parent" = ssh ] && kill -s KILL "$PPID"
exit 1
"#;

/// A prompt that got no answer, and ended the login.
pub enum UnansweredPrompt {
    /// Holds the prompt.
    JumpHost(String),
    /// The host asked again, by another method.
    SecondPrompt,
}

pub struct Askpass {
    directory: TempDir,
    pipe: File,
}

impl Askpass {
    /// For the ssh whose remote command is `script`.
    pub fn new(script: &Bootstrap) -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let directory = (tempfile::Builder::new()
            .prefix("fabtop-")
            .permissions(private.clone()))
        .tempdir()?;
        let (program, pipe) = (
            directory.path().join("askpass"),
            directory.path().join("askpass.pipe"),
        );
        fs::write(
            &program,
            format!("#!/bin/sh\nmarker={}{PROGRAM}", script.marker()),
        )?;
        fs::set_permissions(&program, private)?;
        mkfifo(&pipe, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let pipe = OpenOptions::new().read(true).write(true).open(pipe)?;
        Ok(Self { directory, pipe })
    }

    pub fn attach_to(&self, ssh: &mut Command) {
        ssh.env("SSH_ASKPASS", self.directory.path().join("askpass"))
            .env("SSH_ASKPASS_REQUIRE", "force")
            // Before 8.4, ssh asks a program only if there seems to be a display.
            .env("DISPLAY", "none");
    }

    /// Returns once ssh has prompted for a password.
    pub async fn asked(&self) {
        while !self.directory.path().join("askpass.asked").exists() {
            sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn answer(&self, password: &str) -> io::Result<()> {
        writeln!(&self.pipe, "{password}")
    }

    pub fn unanswered_prompt(&self) -> Option<UnansweredPrompt> {
        let file = |name| self.directory.path().join(name);
        if let Ok(prompt) = fs::read(file("askpass.jump")) {
            let prompt = String::from_utf8_lossy(&prompt);
            return Some(UnansweredPrompt::JumpHost(
                prompt.trim().chars().take(MAX_PROMPT).collect(),
            ));
        }
        file("askpass.again")
            .exists()
            .then_some(UnansweredPrompt::SecondPrompt)
    }
}
