//! Builds the static agent, so that the head can carry it.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

const AGENT_SOURCES: &[&str] = &["src/agent", "src/wire", "src/units.rs", "Cargo.lock"];

fn main() -> Result<(), Box<dyn Error>> {
    for source in AGENT_SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    // Not CARGO_FEATURE_HEAD: the inner build inherits that, and would recurse for ever.
    if cfg!(feature = "head") {
        let out = PathBuf::from(env::var("OUT_DIR")?);
        let agent = build_agent(&out, &env::var("TARGET")?)?;
        println!("cargo::rustc-env=FABTOP_AGENT={}", agent.display());
    }
    Ok(())
}

fn build_agent(out: &Path, target: &str) -> Result<PathBuf, Box<dyn Error>> {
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
