//! Error messages for failed logins, shared by both SSH clients.

use std::fmt::Display;

use crate::launch::channel::ExitInfo;
use crate::launch::error::{LaunchError, Retry, quote};
use crate::model::HostSpec;

const USE_SLURM: &str = "if logins need a job on the node, use -R slurm inside an allocation";

pub fn unresolved() -> LaunchError {
    LaunchError::transient(
        "the name does not resolve",
        "check its spelling, DNS and /etc/hosts",
    )
}

pub fn connection_refused(port: u16) -> LaunchError {
    LaunchError::transient(
        format!("connection refused at port {port}"),
        "check that sshd is running, or give its port as HOST:PORT",
    )
}

pub fn unreachable() -> LaunchError {
    LaunchError::transient(
        "no route to the host",
        "check that it is powered on and cabled",
    )
}

pub fn closed_before_login() -> LaunchError {
    LaunchError::new(
        Retry::Soon,
        "sshd closed the connection before the login",
        "lower -f, or check sshd's MaxStartups, PerSourcePenalties and log",
    )
}

pub fn unknown_key() -> LaunchError {
    LaunchError::permanent(
        "the host key is unknown",
        "add it to known_hosts, or trust it on first use with --accept-new",
    )
}

pub fn revoked_key() -> LaunchError {
    LaunchError::permanent("the host key is revoked", "generate a new host key")
}

pub fn changed_key(name: &str, file: &str, line: impl Display) -> LaunchError {
    let command = shell_words::join(["ssh-keygen", "-f", file, "-R", name]);
    LaunchError::permanent(
        format!("the host key has changed: it does not match {file}:{line}"),
        format!("if the host was reinstalled, remove the old one with: {command}"),
    )
}

pub fn unsupported_by_ssh2(why: &str) -> LaunchError {
    LaunchError::permanent(
        format!("ssh2 cannot log in, since {why}"),
        "use OpenSSH, with -R ssh",
    )
}

/// `server_message` may be empty.
pub fn login_refused(user: &str, server_message: &str, host: &HostSpec) -> LaunchError {
    let quoted = match quote(server_message, host) {
        quoted if quoted.is_empty() => quoted,
        quoted => format!(": \"{quoted}\""),
    };
    LaunchError::new(
        retry_after_refusal(server_message),
        format!("the login as {user} was refused{quoted}"),
        format!("check -l and the key (-i, ssh-add), or use --ask-pass; {USE_SLURM}"),
    )
}

pub fn wrong_password(user: &str) -> LaunchError {
    LaunchError::permanent(
        format!("the password of {user} was refused"),
        "run again with the right password (it is tried on one host first, to avoid a lockout)",
    )
}

pub fn jump_host_prompt(prompt: &str) -> LaunchError {
    LaunchError::permanent(
        format!("the jump host asks \"{prompt}\", and fabtop sends no password to jump hosts"),
        "use a key for the jump host, or first open a master connection to it with `ssh -fNM` and a ControlPath",
    )
}

/// The login worked, and its shell ended without running the script.
pub fn no_command(exit: &ExitInfo, host: &HostSpec) -> LaunchError {
    // With neither an exit status nor output, the connection was lost.
    let shell_ran = exit.status.is_some() || !exit.output.trim().is_empty();
    LaunchError::new(
        if shell_ran {
            retry_after_refusal(&exit.output)
        } else {
            Retry::Later
        },
        exit.describe("the login ended before it ran a command", host),
        format!("check the user's shell; {USE_SLURM}"),
    )
}

/// pam_nologin refuses logins during a reboot, after which the host should rejoin.
fn retry_after_refusal(server_message: &str) -> Retry {
    if server_message.contains("System is booting up")
        || server_message.contains("System is going down")
    {
        Retry::Later
    } else {
        Retry::Never
    }
}
