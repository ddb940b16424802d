//! Prints a fatal error with its cause and remedy, and without source locations or backtraces.

use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use clap::error::ContextValue;
use color_eyre::config::{HookBuilder, Theme};
use color_eyre::{Report, Result, Section};
use itertools::Itertools;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::text::printable;

const FAILED: u8 = 2;

pub fn install_hooks() -> Result<()> {
    HookBuilder::blank()
        .theme(Theme::new())
        .display_env_section(false)
        .panic_section("This is a bug in fabtop. Please report it.")
        .install()
}

pub fn report(error: Report) -> ExitCode {
    if is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    // If the message can't be written, the exit code is all that is left to say it.
    match error.downcast::<clap::Error>() {
        Ok(usage) => {
            let code = if usage.use_stderr() { FAILED } else { 0 };
            let _ = with_printable_values(usage).print();
            ExitCode::from(code)
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "{}", describe(error));
            ExitCode::from(FAILED)
        }
    }
}

/// The chain of causes as a sentence, and under it the suggestions.
fn describe(error: Report) -> String {
    let causes = format!("error: {}", error.chain().join(": "));
    // color-eyre shows its sections only here, after the causes, whose lines it indents.
    let whole = format!("{:?}", error.suppress_backtrace(true));
    let is_section = |line: &str| {
        ["Suggestion: ", "Note: ", "Warning: "]
            .iter()
            .any(|title| line.starts_with(title))
    };
    let sections = whole.lines().skip_while(|line| !is_section(line));
    causes.lines().chain(sections).map(printable).join("\n")
}

/// Clap quotes what was typed as it is.
fn with_printable_values(mut error: clap::Error) -> clap::Error {
    let context: Vec<_> = error
        .context()
        .map(|(kind, value)| (kind, value.clone()))
        .collect();
    for (kind, value) in context {
        if let ContextValue::String(text) = value {
            error.insert(kind, ContextValue::String(printable(&text).into_owned()));
        }
    }
    error
}

/// As under `| head`. A broken pipe to anything but standard output is a failure like any other.
fn is_closed_pipe(error: &Report) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    let stdout = io::stdout();
    let mut watched = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
    causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe)
        && poll(&mut watched, PollTimeout::ZERO) == Ok(1)
}
