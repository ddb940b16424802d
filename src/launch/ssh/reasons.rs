//! What the user is told when a login fails, in the same words for both clients.

use std::fmt::Display;

use crate::launch::failure::{Failure, Outlook, quote};
use crate::launch::line::Ending;
use crate::model::HostSpec;

const USE_SLURM: &str = "if logins need a job on the node, use -R slurm inside an allocation";

pub fn unresolved() -> Failure {
    Failure::passing(
        "the name does not resolve",
        "check its spelling, DNS and /etc/hosts",
    )
}

pub fn connection_refused(port: u16) -> Failure {
    Failure::passing(
        format!("connection refused at port {port}"),
        "see that sshd runs there, or give its port",
    )
}

pub fn unreachable() -> Failure {
    Failure::passing(
        "no route to the host",
        "see whether it is powered on and cabled",
    )
}

pub fn dropped() -> Failure {
    Failure::new(
        Outlook::Crowded,
        "sshd closed the connection before the login",
        "lower -f, or look at sshd's MaxStartups, PerSourcePenalties and log",
    )
}

pub fn unknown_key() -> Failure {
    Failure::lasting(
        "the host key is unknown",
        "add it to known_hosts, or trust it on first use with --accept-new",
    )
}

pub fn revoked_key() -> Failure {
    Failure::lasting("the host key is revoked", "give the host a new one")
}

pub fn changed_key(name: &str, file: &str, line: impl Display) -> Failure {
    let command = shell_words::join(["ssh-keygen", "-f", file, "-R", name]);
    Failure::lasting(
        format!("the host key has changed from the one at {file}:{line}"),
        format!("if the host was reinstalled, remove the old one with: {command}"),
    )
}

pub fn beyond_ssh2(why: &str) -> Failure {
    Failure::lasting(
        format!("ssh2 cannot log in, since {why}"),
        "use OpenSSH, with -R ssh",
    )
}

/// `words` are the server's, if it had any.
pub fn login_refused(user: &str, words: &str, host: &HostSpec) -> Failure {
    let said = match quote(words, host) {
        said if said.is_empty() => said,
        said => format!(": \"{said}\""),
    };
    Failure::new(
        outlook_of_refusal(words),
        format!("the login as {user} was refused{said}"),
        format!("check -l and the key (-i, ssh-add), or use --ask-pass; {USE_SLURM}"),
    )
}

pub fn wrong_password(user: &str) -> Failure {
    Failure::lasting(
        format!("the password of {user} was refused"),
        "start again with the right one (until a host accepts it, only one is sent it)",
    )
}

pub fn jump_host_prompt(prompt: &str) -> Failure {
    Failure::lasting(
        format!("the jump host asks \"{prompt}\", and is sent no password"),
        "give it a key, or first open a master connection to it with `ssh -fNM` and a ControlPath",
    )
}

/// The login worked, and its shell ended without running the script.
pub fn no_command(ending: &Ending, host: &HostSpec) -> Failure {
    // With neither status nor words, it was the connection that ended.
    let spoke = ending.status.is_some() || !ending.words.trim().is_empty();
    Failure::new(
        if spoke {
            outlook_of_refusal(&ending.words)
        } else {
            Outlook::Passing
        },
        ending.explain("the login ended before it ran a command", host),
        format!("check the user's shell; {USE_SLURM}"),
    )
}

/// pam_nologin turns users away during a reboot, after which the host should rejoin.
fn outlook_of_refusal(words: &str) -> Outlook {
    if words.contains("System is booting up") || words.contains("System is going down") {
        Outlook::Passing
    } else {
        Outlook::Lasting
    }
}
