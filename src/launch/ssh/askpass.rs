//! Hands the password to OpenSSH through a pipe, so that it is in no file, argument or environment.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::sleep;

/// ssh passes its prompt. One for anything but a password, such as a host key, gets no answer.
const PROGRAM: &str = r#"#!/bin/sh
case $1 in *[Pp]assword*) ;; *) exit 1 ;; esac
: >"$0.asked"
IFS= read -r password <"$0.pipe" && printf '%s\n' "$password"
"#;

pub struct Askpass {
    folder: TempDir,
    pipe: File,
}

impl Askpass {
    pub fn new() -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = (tempfile::Builder::new()
            .prefix("fabtop-")
            .permissions(private.clone()))
        .tempdir()?;
        let (program, pipe) = (
            folder.path().join("askpass"),
            folder.path().join("askpass.pipe"),
        );
        fs::write(&program, PROGRAM)?;
        fs::set_permissions(&program, private)?;
        mkfifo(&pipe, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let pipe = OpenOptions::new().read(true).write(true).open(pipe)?;
        Ok(Self { folder, pipe })
    }

    pub fn offer_to(&self, ssh: &mut Command) {
        ssh.env("SSH_ASKPASS", self.folder.path().join("askpass"))
            .env("SSH_ASKPASS_REQUIRE", "force")
            // Before 8.4, ssh asks a program only if there seems to be a display.
            .env("DISPLAY", "none");
    }

    /// Returns once ssh has prompted for a password.
    pub async fn asked(&self) {
        while !self.folder.path().join("askpass.asked").exists() {
            sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn answer(&self, password: &str) -> io::Result<()> {
        // Once for a jump host and once for the host. Later prompts get nothing, but don't hang.
        write!(&self.pipe, "{password}\n{password}\n{}", "\n".repeat(16))
    }
}
