//! The programs that can be sent to hosts: the built-in agents and helpers, and the agents of `--agent`.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{WrapErr, ensure, eyre};
use color_eyre::{Result, Section};
use crc::{CRC_32_CKSUM, Crc, Table};
use sha2::{Digest, Sha256};

use crate::wire::Command;

const BUILT_IN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/fabtop-agent.rs"));
const HELPERS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/fabtop-verbs.rs"));
const MAX_SIZE: u64 = 64 << 20;

pub struct AgentBinary {
    /// As `uname -m` gives it. Safe as a shell word.
    pub arch: String,
    pub bytes: Cow<'static, [u8]>,
    /// Names the file on a host.
    pub hash: String,
    /// Lets a host verify the file.
    pub cksum: u32,
}

pub struct AgentBinaries(Vec<AgentBinary>);

impl AgentBinary {
    fn new(arch: &str, bytes: Cow<'static, [u8]>) -> Self {
        let digest = Sha256::digest(&bytes);
        Self {
            arch: uname_arch(arch).to_owned(),
            hash: digest[..8]
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
            cksum: cksum(&bytes),
            bytes,
        }
    }

    fn read(arch: &str, path: &Path) -> Result<Self> {
        let is_valid = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if arch.is_empty() || !arch.chars().all(is_valid) {
            return Err(eyre!("{arch:?} is not an architecture"));
        }
        let file = fs::metadata(path)?;
        ensure!(
            file.is_file() && (1..=MAX_SIZE).contains(&file.len()),
            "it is empty, over 64 MiB, or not a regular file"
        );
        Ok(Self::new(arch, fs::read(path)?.into()))
    }
}

impl AgentBinaries {
    pub fn load(given: &[(String, PathBuf)]) -> Result<Self> {
        let mut agents = Vec::new();
        // The first match for an architecture wins, so the last `--agent` goes first.
        for (arch, path) in given.iter().rev() {
            let agent = AgentBinary::read(arch, path)
                .wrap_err_with(|| format!("cannot use the agent {path:?}"))
                .suggestion("use --agent ARCH=PATH, with the host's `uname -m` and an agent that scripts/release built for it");
            agents.push(agent?);
        }
        agents
            .extend((BUILT_IN.iter()).map(|(arch, bytes)| AgentBinary::new(arch, (*bytes).into())));
        Ok(Self(agents))
    }

    pub fn for_arch(&self, arch: &str) -> Option<&AgentBinary> {
        self.iter().find(|agent| agent.arch == uname_arch(arch))
    }

    pub fn iter(&self) -> impl Iterator<Item = &AgentBinary> {
        self.0.iter()
    }
}

/// The command that delivers the verbs helper.
pub fn helper_for(arch: &str) -> Command {
    let mut helpers = HELPERS.iter();
    let found = helpers.find(|(own, _)| uname_arch(own) == uname_arch(arch));
    Command::Helper(found.map(|(_, program)| program.to_vec()))
}

/// What POSIX `cksum` prints: a CRC of the bytes, and then of their count in as few bytes as it takes.
fn cksum(bytes: &[u8]) -> u32 {
    let crc = Crc::<u32, Table<16>>::new(&CRC_32_CKSUM);
    let mut digest = crc.digest();
    let count = bytes.len() as u64;
    digest.update(bytes);
    digest.update(&count.to_le_bytes()[..8 - count.leading_zeros() as usize / 8]);
    digest.finalize()
}

/// The `uname -m` name of an architecture that Rust or Debian names differently.
fn uname_arch(arch: &str) -> &str {
    match arch {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        "powerpc64" | "powerpc64le" | "ppc64el" => "ppc64le",
        "x86" => "i686",
        "arm" => "armv7l",
        _ => arch,
    }
}
