//! Builds the static agent, so that the head can carry it.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WIRE_SOURCES: &[&str] = &["src/wire", "src/units.rs"];
const OTHER_AGENT_SOURCES: &[&str] = &["src/agent", "Cargo.lock"];
/// In `FABTOP_AGENT_DIR`, the architecture follows this in a file's name.
const PREBUILT_PREFIX: &str = "fabtop-agent-";

fn main() -> Result<()> {
    for source in WIRE_SOURCES.iter().chain(OTHER_AGENT_SOURCES) {
        println!("cargo::rerun-if-changed={source}");
    }
    let wire = (WIRE_SOURCES.iter()).try_fold(0, |sum, source| digest(sum, Path::new(source)))?;
    println!("cargo::rustc-env=FABTOP_WIRE={wire:016x}");

    // Not CARGO_FEATURE_HEAD: the inner build inherits that, and would recurse for ever.
    if cfg!(feature = "head") {
        let out = PathBuf::from(env::var("OUT_DIR")?);
        let mut agents = prebuilt_agents()?;
        let arch = env::var("CARGO_CFG_TARGET_ARCH")?;
        if env::var("CARGO_CFG_TARGET_OS")? == "linux" && !agents.contains_key(&arch) {
            agents.insert(arch, build_agent(&out, &env::var("TARGET")?)?);
        }
        let entries: String = (agents.iter())
            .map(|(arch, path)| format!("({arch:?}, include_bytes!({path:?})),"))
            .collect();
        fs::write(out.join("agents.rs"), format!("&[{entries}]"))?;
    }
    Ok(())
}

/// FNV-1a over a file or a folder. Unlike std's hasher, it is the same under every compiler.
fn digest(sum: u64, path: &Path) -> Result<u64> {
    if path.is_dir() {
        return (entries(path)?.iter()).try_fold(sum, |sum, path| digest(sum, path));
    }
    let mix = |sum: u64, byte: &u8| (sum ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    Ok(fs::read(path)?.iter().fold(sum, mix))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)
        .map_err(|error| format!("{}: {error}", folder.display()))?
        .map(|entry| Ok(entry?.path().canonicalize()?))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn prebuilt_agents() -> Result<BTreeMap<String, PathBuf>> {
    println!("cargo::rerun-if-env-changed=FABTOP_AGENT_DIR");
    let mut agents = BTreeMap::new();
    let Some(folder) = env::var_os("FABTOP_AGENT_DIR").map(PathBuf::from) else {
        return Ok(agents);
    };
    println!("cargo::rerun-if-changed={}", folder.display());
    for path in entries(&folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(arch) = name.strip_prefix(PREBUILT_PREFIX) {
            if !fs::read(&path)?.starts_with(b"\x7fELF") {
                return Err(format!("{} is not a Linux program", path.display()).into());
            }
            agents.insert(arch.to_owned(), path.clone());
        }
    }
    if agents.is_empty() {
        return Err(format!("FABTOP_AGENT_DIR has no file named {PREBUILT_PREFIX}ARCH").into());
    }
    Ok(agents)
}

fn build_agent(out: &Path, target: &str) -> Result<PathBuf> {
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--profile", "agent", "--no-default-features"])
        .args(["--bin", "fabtop", "--target", target, "--target-dir"])
        .arg(out)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the agent did not build".into());
    }
    Ok(out.join(target).join("agent/fabtop"))
}
