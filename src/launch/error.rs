//! The error for a host whose agent did not start or was lost.

use std::fmt::Display;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use nix::errno::Errno;

use crate::model::HostSpec;
use crate::text::printable;

/// The most characters of another program's output that an error quotes.
const MAX_QUOTE: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchError {
    /// Cause and remedy. Identical for all hosts that fail the same way, so that they can be grouped.
    pub reason: String,
    pub retry: Retry,
}

/// When a retry can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// sshd has too many pending logins (`MaxStartups`).
    Soon,
    /// The host may come back.
    Later,
    /// Only the user can fix the cause, and more tries may lock an account.
    Never,
}

impl LaunchError {
    pub fn new(retry: Retry, cause: impl Display, remedy: impl Display) -> Self {
        let reason = printable(&format!("{cause}; {remedy}")).into_owned();
        Self { reason, retry }
    }

    pub fn transient(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(Retry::Later, cause, remedy)
    }

    pub fn permanent(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(Retry::Never, cause, remedy)
    }

    pub fn bug(cause: impl Display) -> Self {
        Self::transient(cause, "this is a bug in fabtop, please report it")
    }

    pub fn timed_out(what: &str, limit: Duration) -> Self {
        Self::transient(
            format!("{what} timed out after {} s", limit.as_secs_f32()),
            "check whether the host is down or hung, or raise the timeout with -t",
        )
    }

    /// The head could not do `what`. Running out of descriptors or processes has its own remedy.
    pub fn on_head(what: impl Display, error: &io::Error, remedy: &str) -> Self {
        let remedy = match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::EMFILE | Errno::ENFILE) => {
                "raise this machine's `ulimit -Hn` to 5 per host"
            }
            Some(Errno::EAGAIN) => "raise this machine's `ulimit -u`",
            _ => remedy,
        };
        Self::transient(format!("cannot {what}: {error}"), remedy)
    }
}

/// The end of another program's output, on one line. `HOST` replaces the host's name and any address, so
/// that the quote is identical for all hosts.
pub fn quote(output: &str, host: &HostSpec) -> String {
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_');
    let is_host_name = |word: &str| {
        let is = |name: &str| {
            let short = |name| str::split(name, '.').next();
            word == name || (name.parse::<IpAddr>().is_err() && short(word) == short(name))
        };
        is(&host.name) || host.address.as_deref().is_some_and(is)
    };
    let mut masked = String::new();
    for word in output.split_whitespace() {
        if word.trim_end_matches([':', '.']).parse::<IpAddr>().is_ok() {
            masked.push_str("HOST ");
            continue;
        }
        for piece in word.split_inclusive(|c| !in_name(c)) {
            let name = piece.trim_end_matches(|c| !in_name(c) || c == '.');
            let hide = !name.is_empty() && (is_host_name(name) || name.parse::<IpAddr>().is_ok());
            masked.push_str(if hide { "HOST" } else { name });
            masked.push_str(&piece[name.len()..]);
        }
        masked.push(' ');
    }
    let masked = masked.trim_end();
    match masked.char_indices().nth_back(MAX_QUOTE) {
        Some((cut, _)) => format!("...{}", &masked[cut..]),
        None => masked.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_identical_for_all_hosts() {
        let quoted = |name: &str, address: &str| {
            let output = format!(
                "pods \"{name}\" not found.\r\nops@{name}.lab: closed by {address} port 22, {name}."
            );
            quote(&output, &HostSpec::named(name))
        };
        let expected = "pods \"HOST\" not found. ops@HOST: closed by HOST port 22, HOST.";
        assert_eq!(quoted("n1", "10.0.0.1"), expected);
        assert_eq!(quoted("gpu-07", "fd00::7"), expected);
    }

    #[test]
    fn a_name_inside_a_longer_word_stays() {
        assert_eq!(quote("no node", &HostSpec::named("n")), "no node");
    }

    #[test]
    fn a_long_quote_keeps_its_end() {
        let quoted = quote(
            &format!("{} denied", "é".repeat(999)),
            &HostSpec::named("n1"),
        );
        assert!(quoted.ends_with("é denied") && quoted.chars().count() < 2 * MAX_QUOTE);
    }

    #[test]
    fn a_reason_contains_no_escape_sequences() {
        assert_eq!(LaunchError::transient("a\x1b[2J", "b").reason, "a?[2J; b");
    }
}
