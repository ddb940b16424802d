//! Which hosts an SSH config cannot tell apart. In doubt, it can.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use wildmatch::WildMatch;

use crate::model::HostSpec;

/// All that a config compares a host's name with.
pub struct Kinds(Vec<WildMatch>);

/// Hosts of one kind have the same settings, but for their names.
#[derive(PartialEq, Eq, Hash)]
pub struct Kind {
    user: Option<String>,
    port: Option<u16>,
    identity: Option<PathBuf>,
    matches: Vec<usize>,
}

impl Kinds {
    /// `None` if more than patterns may set a host apart: a token, a condition, or the DNS.
    pub fn in_config(text: &str) -> Option<Self> {
        let mut patterns = BTreeSet::new();
        let lines = text.lines().map(str::trim);
        for line in lines.filter(|line| !line.starts_with('#')) {
            if line.contains(['%', '\\']) {
                return None;
            }
            let line = line.replace(['"', '\'', '!'], "").replace('=', " ");
            let mut words = line.split_whitespace();
            match words.next().unwrap_or_default().to_lowercase().as_str() {
                "host" => patterns.extend(words.map(str::to_owned)),
                // The host that others are sent to would seem to have kept its own name.
                "hostname" => patterns.extend(words.map(str::to_lowercase)),
                "match" if words.all(|word| matches!(word, "final" | "all")) => {}
                "match" | "canonicalizehostname" => return None,
                _ => {}
            }
        }
        let patterns = patterns.iter().map(|pattern| WildMatch::new(pattern));
        Some(Self(patterns.collect()))
    }

    /// `None` for a name that ssh may rewrite, such as `N1` or `10.1`.
    pub fn of(&self, host: &HostSpec) -> Option<Kind> {
        let name = host.dialled();
        let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
            && (name.chars()).all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '-' | '_'));
        (is_plain || name.parse::<Ipv4Addr>().is_ok()).then(|| Kind {
            user: host.user.clone(),
            port: host.port,
            identity: host.identity.clone(),
            matches: (0..self.0.len())
                .filter(|&place| self.0[place].matches(name))
                .collect(),
        })
    }
}
