//! Builds the agent and its verbs helper, so that the head can carry them.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WIRE_SOURCES: &[&str] = &["src/wire", "src/units.rs"];
const OTHER_AGENT_SOURCES: &[&str] = &["src/agent", "Cargo.lock"];

/// A program that the head sends to hosts.
struct Program {
    /// In `FABTOP_AGENT_DIR`, a hyphen and the architecture follow this in a file's name.
    name: &'static str,
    target: &'static str,
    is_static: bool,
}

const AGENT: Program = Program {
    name: "fabtop-agent",
    target: "fabtop",
    is_static: true,
};
/// It loads the host's libibverbs, which a static program can't.
const HELPER: Program = Program {
    name: "fabtop-verbs",
    target: "fabtop-verbs",
    is_static: false,
};

fn main() -> Result<()> {
    for source in WIRE_SOURCES.iter().chain(OTHER_AGENT_SOURCES) {
        println!("cargo::rerun-if-changed={source}");
    }
    let wire = (WIRE_SOURCES.iter()).try_fold(0, |sum, source| digest(sum, Path::new(source)))?;
    println!("cargo::rustc-env=FABTOP_WIRE={wire:016x}");

    // Not CARGO_FEATURE_HEAD: the inner build inherits that, and would recurse for ever.
    if cfg!(feature = "head") {
        let out = PathBuf::from(env::var("OUT_DIR")?);
        let arch = env::var("CARGO_CFG_TARGET_ARCH")?;
        for program in [AGENT, HELPER] {
            let mut builds = prebuilt(&program)?;
            if env::var("CARGO_CFG_TARGET_OS")? == "linux" && !builds.contains_key(&arch) {
                builds.insert(arch.clone(), build(&program, &out, &env::var("TARGET")?)?);
            }
            let entries: String = (builds.iter())
                .map(|(arch, path)| format!("({arch:?}, include_bytes!({path:?})),"))
                .collect();
            fs::write(
                out.join(format!("{}.rs", program.name)),
                format!("&[{entries}]"),
            )?;
        }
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

/// By architecture.
fn prebuilt(program: &Program) -> Result<BTreeMap<String, PathBuf>> {
    println!("cargo::rerun-if-env-changed=FABTOP_AGENT_DIR");
    let mut builds = BTreeMap::new();
    let Some(folder) = env::var_os("FABTOP_AGENT_DIR").map(PathBuf::from) else {
        return Ok(builds);
    };
    println!("cargo::rerun-if-changed={}", folder.display());
    let prefix = format!("{}-", program.name);
    for path in entries(&folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(arch) = name.strip_prefix(&prefix) {
            if !fs::read(&path)?.starts_with(b"\x7fELF") {
                return Err(format!("{} is not a Linux program", path.display()).into());
            }
            builds.insert(arch.to_owned(), path.clone());
        }
    }
    if builds.is_empty() && program.name == AGENT.name {
        return Err(format!("FABTOP_AGENT_DIR has no file named {prefix}ARCH").into());
    }
    Ok(builds)
}

fn build(program: &Program, out: &Path, target: &str) -> Result<PathBuf> {
    let sign = if program.is_static { '+' } else { '-' };
    let status = Command::new(env::var("CARGO")?)
        .args(["rustc", "--profile", "agent", "--no-default-features"])
        .args(["--features", "helper", "--bin", program.target])
        .args(["--target", target, "--target-dir"])
        .arg(out)
        // Only for the last step, so that both programs share all that comes before.
        .args(["--", &format!("-Ctarget-feature={sign}crt-static")])
        .env("CARGO_ENCODED_RUSTFLAGS", "")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        let remedy = match program.is_static {
            true => "; if the linker can't find -lc, install glibc-static",
            false => "",
        };
        return Err(format!("{} did not build{remedy}", program.name).into());
    }
    Ok(out.join(target).join("agent").join(program.target))
}
