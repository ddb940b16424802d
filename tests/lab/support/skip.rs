//! How a test says that it could not run. Other test crates include this file with `#[path]`.

use std::io::{self, Write};
use std::{env, thread};

/// Records that the calling test is skipped. `scripts/test` lists these lines, and CI fails on any.
pub fn skip(reason: &str) {
    let thread = thread::current();
    let line = format!("SKIPPED {}: {reason}\n", thread.name().unwrap_or("a test"));
    // Not `eprintln!`, whose output the test runner hides.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Whether all of `programs` are installed. If not, the calling test is recorded as skipped.
#[allow(dead_code)]
pub fn have_programs(programs: &[&str]) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let installed = |program: &str| env::split_paths(&path).any(|dir| dir.join(program).exists());
    let missing = programs.iter().find(|program| !installed(program));
    if let Some(program) = missing {
        skip(&format!("{program} is not installed"));
    }
    missing.is_none()
}
