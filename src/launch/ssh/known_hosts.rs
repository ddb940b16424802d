//! Reads known_hosts files as OpenSSH does. libssh2's reader supports no wildcards or markers, and stops at
//! the first line that it can't parse.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use wildmatch::WildMatch;

use super::config::HostConfig;
use super::{LoginError, messages};
use crate::launch::error::LaunchError;

/// Each file is parsed once, however many hosts are looked up in it.
#[derive(Default)]
pub struct KnownHosts(Mutex<HashMap<PathBuf, Arc<[KnownHost]>>>);

struct KnownHost {
    hosts: HostField,
    key: HostKey,
}

enum HostField {
    Patterns(Vec<String>),
    Hashed { salted: Hmac<Sha1>, hash: Vec<u8> },
}

#[derive(Clone)]
struct HostKey {
    marker: Marker,
    blob: Vec<u8>,
    file: Arc<Path>,
    line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Marker {
    Plain,
    Revoked,
    CertAuthority,
}

/// The known_hosts keys of one host.
pub struct KnownKeys {
    /// The name under which a new key is added.
    name: String,
    /// The name under which the keys were found: `name`, or `name` without its port.
    matched_name: String,
    keys: Vec<HostKey>,
}

impl KnownHosts {
    pub fn look_up(&self, config: &HostConfig) -> KnownKeys {
        let paths = ["userknownhostsfile", "globalknownhostsfile"].map(|kind| config.files(kind));
        let files: Vec<_> = paths.iter().flatten().map(|path| self.file(path)).collect();
        let keys_of = |name: &str| -> Vec<HostKey> {
            let entries = files.iter().flat_map(|file| file.iter());
            let matching = entries.filter(|entry| entry.hosts.matches_host(name));
            matching.map(|entry| entry.key.clone()).collect()
        };
        let alias = config.get("hostkeyalias");
        let bare = alias.unwrap_or(config.hostname()).to_lowercase();
        let name = match config.port() {
            port if port != 22 && alias.is_none() => format!("[{bare}]:{port}"),
            _ => bare.clone(),
        };
        let (mut keys, mut matched_name) = (keys_of(&name), name.clone());
        if name != bare && keys.iter().all(|key| key.marker != Marker::Plain) {
            keys.extend(keys_of(&bare));
            matched_name = bare;
        }
        KnownKeys {
            name,
            matched_name,
            keys,
        }
    }

    fn file(&self, path: &Path) -> Arc<[KnownHost]> {
        let mut files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let entries = files.entry(path.to_owned()).or_insert_with(|| {
            let (bytes, file) = (fs::read(path).unwrap_or_default(), Arc::from(path));
            let parse = |(text, line)| KnownHost::parse(text, &file, line);
            String::from_utf8_lossy(&bytes)
                .lines()
                .zip(1..)
                .filter_map(parse)
                .collect()
        });
        Arc::clone(entries)
    }
}

impl KnownHost {
    fn parse(text: &str, file: &Arc<Path>, line: usize) -> Option<Self> {
        let mut fields = text.split_whitespace();
        let (marker, hosts) = match fields.next()? {
            "@revoked" => (Marker::Revoked, fields.next()?),
            "@cert-authority" => (Marker::CertAuthority, fields.next()?),
            other if other.starts_with(['#', '@']) => return None,
            hosts => (Marker::Plain, hosts),
        };
        let hosts = match hosts
            .strip_prefix("|1|")
            .and_then(|rest| rest.split_once('|'))
        {
            Some((salt, hash)) => HostField::Hashed {
                salted: Hmac::new_from_slice(&BASE64.decode(salt).ok()?).ok()?,
                hash: BASE64.decode(hash).ok()?,
            },
            None => HostField::Patterns(hosts.split(',').map(str::to_lowercase).collect()),
        };
        let (blob, file) = (BASE64.decode(fields.nth(1)?).ok()?, Arc::clone(file));
        let key = HostKey {
            marker,
            blob,
            file,
            line,
        };
        Some(Self { hosts, key })
    }
}

impl HostField {
    fn matches_host(&self, name: &str) -> bool {
        let matches = |pattern: &str| {
            pattern == name
                || (pattern.contains(['*', '?']) && WildMatch::new(pattern).matches(name))
        };
        match self {
            Self::Hashed { salted, hash } => {
                salted.clone().chain_update(name).verify_slice(hash).is_ok()
            }
            Self::Patterns(patterns) => {
                let mut negated = patterns
                    .iter()
                    .filter_map(|pattern| pattern.strip_prefix('!'));
                patterns.iter().any(|pattern| matches(pattern)) && !negated.any(matches)
            }
        }
    }
}

impl KnownKeys {
    fn with_marker(&self, marker: Marker) -> impl Iterator<Item = &HostKey> {
        self.keys.iter().filter(move |key| key.marker == marker)
    }

    /// Whether a known key can sign with this host key algorithm.
    pub fn has_key_for(&self, algorithm: &str) -> bool {
        let kind = if algorithm.starts_with("rsa-sha2-") {
            "ssh-rsa"
        } else {
            algorithm
        };
        self.with_marker(Marker::Plain)
            .any(|key| key_type(&key.blob) == kind)
    }

    pub(super) fn verify(
        &mut self,
        blob: &[u8],
        config: &HostConfig,
        accept_new: bool,
    ) -> Result<(), LoginError> {
        if self
            .with_marker(Marker::Revoked)
            .any(|key| key.blob == blob)
        {
            return Err(messages::revoked_key().into());
        }
        if self.with_marker(Marker::Plain).any(|key| key.blob == blob) {
            return Ok(());
        }
        if self.with_marker(Marker::CertAuthority).next().is_some() {
            let why = "host keys are signed by a certificate authority";
            return Err(LoginError::NeedsOpenSsh(
                why.into(),
                messages::unsupported_by_ssh2(why),
            ));
        }
        // As in OpenSSH, a key listed without the port can verify a host, but never counts as changed.
        let offending = self
            .with_marker(Marker::Plain)
            .min_by_key(|key| key_type(&key.blob) != key_type(blob));
        if let Some(key) = offending.filter(|_| self.matched_name == self.name) {
            return Err(
                messages::changed_key(&self.name, &key.file.to_string_lossy(), key.line).into(),
            );
        }
        if !accept_new && !config.accepts_new_keys() {
            return Err(messages::unknown_key().into());
        }
        let file = config.files("userknownhostsfile").into_iter().next();
        let file = file.unwrap_or_else(|| "/dev/null".into());
        let line = self.new_line(blob, config.is_enabled("hashknownhosts"));
        let line = line
            .and_then(|line| append(&file, &line))
            .map_err(|error| {
                LaunchError::permanent(
                    format!("cannot add the host key to {}: {error}", file.display()),
                    "make it writable, or set UserKnownHostsFile",
                )
            })?;
        // From now on, the host must keep this key.
        self.matched_name.clone_from(&self.name);
        self.keys.retain(|key| key.marker != Marker::Plain);
        self.keys.push(HostKey {
            marker: Marker::Plain,
            blob: blob.to_vec(),
            file: file.into(),
            line,
        });
        Ok(())
    }

    fn new_line(&self, blob: &[u8], hashed: bool) -> io::Result<String> {
        let mut hosts = self.name.clone();
        if hashed {
            let mut salt = [0; 20];
            getrandom::fill(&mut salt).map_err(io::Error::other)?;
            let salted = Hmac::<Sha1>::new_from_slice(&salt).map_err(io::Error::other)?;
            let hash = salted.chain_update(&hosts).finalize().into_bytes();
            hosts = format!("|1|{}|{}", BASE64.encode(salt), BASE64.encode(hash));
        }
        Ok(format!(
            "{hosts} {} {}\n",
            key_type(blob),
            BASE64.encode(blob)
        ))
    }
}

/// The type that a public key begins with, such as `ssh-ed25519`.
pub fn key_type(blob: &[u8]) -> &str {
    let kind = blob
        .split_first_chunk()
        .and_then(|(length, rest)| rest.get(..u32::from_be_bytes(*length) as usize));
    kind.and_then(|kind| str::from_utf8(kind).ok())
        .unwrap_or_default()
}

/// Appends a line in one write, since other logins append too. Gives the line number.
fn append(path: &Path, line: &str) -> io::Result<usize> {
    if let Some(directory) = path.parent() {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)?;
    }
    let mut file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .open(path)?;
    let mut before = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut before, 0)?;
    let gap = if before.last().is_some_and(|last| *last != b'\n') {
        "\n"
    } else {
        ""
    };
    file.write_all(format!("{gap}{line}").as_bytes())?;
    Ok(before.iter().filter(|byte| **byte == b'\n').count() + gap.len() + 1)
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    fn blob(kind: &str, body: u8) -> Vec<u8> {
        [
            &(kind.len() as u32).to_be_bytes(),
            kind.as_bytes(),
            &[body; 32],
        ]
        .concat()
    }

    /// A file in which OURS is the key that the host presents.
    fn file(text: &str) -> NamedTempFile {
        let line = |kind, body| format!("{kind} {}", BASE64.encode(blob(kind, body)));
        let text = (text.replace("OURS", &line("ssh-ed25519", 1)))
            .replace("OTHER", &line("ssh-ed25519", 2))
            .replace("RSA", &line("ssh-rsa", 3));
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        file
    }

    fn verify_result(file: &NamedTempFile, config: &str, accept_new: bool) -> String {
        let path = file.path().display();
        let config = HostConfig::new(format!("{config}\nhostname N1\nuserknownhostsfile {path}"));
        let mut keys = KnownHosts::default().look_up(&config);
        match keys.verify(&blob("ssh-ed25519", 1), &config, accept_new) {
            Ok(()) => "trusted".into(),
            Err(LoginError::Failed(failure) | LoginError::Disconnected(failure)) => failure.reason,
            Err(LoginError::NeedsOpenSsh(why, _)) => why,
        }
    }

    #[test]
    fn files_are_read_as_openssh_reads_them() {
        for (text, config, expected) in [
            ("junk\n# n1 OTHER\r\nn0,n1 OURS comment\r\n", "", "trusted"),
            ("n? OURS", "", "trusted"),
            ("n*,!n1 OURS", "", "unknown"),
            ("n1 OTHER\nn1 OURS", "", "trusted"),
            ("n1 RSA\nn1 OTHER", "", ":2"),
            ("n1 RSA", "", "changed"),
            ("n1 OTHER", "stricthostkeychecking false", "changed"),
            ("n1 OURS\n@revoked * OURS", "", "revoked"),
            ("@cert-authority n* OTHER", "", "authority"),
            ("n1 OURS", "port 2222", "trusted"),
            ("n1 OTHER", "port 2222", "unknown"),
            ("n1 OURS\n[n1]:2222 OTHER", "port 2222", "-R '[n1]:2222'"),
            ("rack OURS", "port 2222\nhostkeyalias rack", "trusted"),
        ] {
            let verify_result = verify_result(&file(text), config, false);
            assert!(
                verify_result.contains(expected),
                "{text:?} with {config:?}: {verify_result}"
            );
        }
    }

    #[test]
    fn a_new_key_is_added_on_a_line_of_its_own_and_found_again() {
        for config in ["", "hashknownhosts yes", "port 2222"] {
            let file = file("n2 OTHER");
            assert_eq!(verify_result(&file, config, true), "trusted");
            assert_eq!(verify_result(&file, config, false), "trusted");
            let text = fs::read_to_string(&file).unwrap();
            assert_eq!(text.lines().count(), 2);
            assert_eq!(text.contains("\n|1|"), config.starts_with("hash"));
        }
    }

    #[test]
    fn accept_new_never_accepts_a_change() {
        assert!(verify_result(&file("n1 OTHER"), "", true).contains("changed"));
    }
}
