//! Parses and validates one term of a host expression: `[ssh:][user@]pattern[:port]`.

use std::net::Ipv6Addr;

use super::limits::ExpansionLimit;
use super::listed_host::ListedHost;
use super::ranges::{Dialect, Pattern};
use crate::input::{BadInput, quoted};
use crate::model::HostSpec;

const MAX_USER: usize = 128;

/// The hosts of a term. No name or user from here can be mistaken for an ssh option.
pub(super) fn hosts(
    text: &str,
    dialect: Dialect,
    limit: &mut ExpansionLimit,
) -> Result<Vec<ListedHost>, BadInput> {
    parse(text, dialect, limit).map_err(|bad| bad.about(quoted(text)))
}

fn parse(
    text: &str,
    dialect: Dialect,
    limit: &mut ExpansionLimit,
) -> Result<Vec<ListedHost>, BadInput> {
    let text = without_transport(text)?;
    let (user, host) = match text.rsplit_once('@') {
        Some((user, host)) => (Some(check_user(user)?), host),
        None => (None, text),
    };
    let (host, port) = split_port(host);
    let names = if let Some(address) = ipv6(host) {
        limit.consume(1)?;
        vec![address.to_owned()]
    } else {
        let pattern = Pattern::parse(host, dialect)?;
        check_name(host, pattern.characters())?;
        // Long names take longer, so they count for more.
        limit.consume(pattern.count() * (1 + pattern.characters().count() / 64))?;
        pattern.names()
    };
    let port = port.map(parse_port).transpose()?;
    let listed = |name| {
        ListedHost::as_written(HostSpec {
            user: user.clone(),
            port,
            ..HostSpec::named(name)
        })
    };
    Ok(names.into_iter().map(listed).collect())
}

/// Drops pdsh's `ssh:`. Any other word before a colon and a name is a transport that fabtop lacks.
fn without_transport(text: &str) -> Result<&str, BadInput> {
    let Some((word, rest)) = text.split_once(':') else {
        return Ok(text);
    };
    let is_word = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_port = rest.bytes().all(|byte| byte.is_ascii_digit());
    match word {
        _ if !is_word || is_port || ipv6(text).is_some() => Ok(text),
        "ssh" => Ok(rest),
        _ if rest.contains(':') => Ok(text),
        _ => Err(BadInput::new(
            format!("the transport {} is not supported", quoted(word)),
            "leave it out, and choose how agents start with -R",
        )),
    }
}

/// Splits at the last colon, unless that belongs to an IPv6 address or to a range.
pub(super) fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') && ipv6(text).is_none() => (host, Some(port)),
        _ => (text, None),
    }
}

/// The address, without its brackets but with its zone.
pub(super) fn ipv6(text: &str) -> Option<&str> {
    let bare = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let text = bare.unwrap_or(text);
    let (address, zone) = text.split_once('%').unwrap_or((text, "0"));
    let is_valid_zone = (1..=15).contains(&zone.len()) && zone.chars().all(is_name_char);
    (address.contains(':') && is_valid_zone && address.parse::<Ipv6Addr>().is_ok()).then_some(text)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

fn check_name(text: &str, mut characters: impl Iterator<Item = char>) -> Result<(), BadInput> {
    if text.is_empty() {
        return Err(BadInput::new(
            "the host name is missing",
            "write [USER@]HOST[:PORT]",
        ));
    }
    if text.starts_with('-') {
        return Err(BadInput::new(
            "a host name can't start with `-`, since ssh would read an option",
            "to leave hosts out, use -x",
        ));
    }
    if text.starts_with('/') {
        return Err(BadInput::new(
            "a path or a regular expression is not a host",
            "read a file with --hostfile, and leave hosts out with -x",
        ));
    }
    match characters.find(|c| !is_name_char(*c)) {
        None => Ok(()),
        Some(':') => Err(BadInput::new(
            "this is neither a name nor an IPv6 address",
            "write HOST:PORT, or [ADDRESS]:PORT for IPv6",
        )),
        Some(c) => Err(BadInput::new(
            format!("a host name can't contain {}", describe_char(c)),
            "use letters, digits, `.`, `_` and `-`, with commas between the names",
        )),
    }
}

/// Checks one host name or address, with no ranges.
pub(super) fn check_address(text: &str) -> Result<String, BadInput> {
    if let Some(address) = ipv6(text) {
        return Ok(address.to_owned());
    }
    let remedy = "give one host name or IP address";
    check_name(text, text.chars())
        .and_then(|()| Pattern::parse(text, Dialect::Pdsh))
        .map(|_| text.to_owned())
        .map_err(|bad| bad.about(quoted(text)).remedy(remedy))
}

/// Directory services give names such as `ada@example.org` and `EXAMPLE\ada`.
pub fn check_user(user: &str) -> Result<String, BadInput> {
    let is_allowed = |c: char| c.is_alphanumeric() || "._-@\\+".contains(c);
    let cause = if user.is_empty() || user.starts_with('@') {
        "the user name is empty".to_owned()
    } else if user.len() > MAX_USER {
        format!("the user name is longer than {MAX_USER} characters")
    } else if user.starts_with('-') {
        "a user name can't start with `-`, since ssh would read an option".to_owned()
    } else if let Some(c) = user.chars().find(|c| !is_allowed(*c)) {
        format!("a user name can't contain {}", describe_char(c))
    } else {
        return Ok(user.to_owned());
    };
    Err(BadInput::new(cause, "give the name that you log in with"))
}

pub(super) fn parse_port(text: &str) -> Result<u16, BadInput> {
    match text.parse() {
        Ok(port @ 1..) if !text.starts_with('+') => Ok(port),
        _ => Err(BadInput::new(
            format!("{} is not a port", quoted(text)),
            "give a number from 1 to 65535",
        )),
    }
}

/// Shows a character by its code point if it could be invisible or look like another.
fn describe_char(c: char) -> String {
    if c.is_ascii_graphic() {
        format!("`{c}`")
    } else {
        format!("the character U+{:04X}", u32::from(c))
    }
}
