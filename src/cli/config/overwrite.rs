//! `--html` replaces its file when the run ends, so that file must have no other use.

use std::path::{self, Path, PathBuf};

use clap::{ArgMatches, Command};

use crate::input::BadInput;

pub fn check(command: &Command, matches: &ArgMatches) -> Result<(), BadInput> {
    let paths = |id: &str| {
        matches
            .try_get_many::<PathBuf>(id)
            .ok()
            .flatten()
            .into_iter()
            .flatten()
    };
    let Some(page) = paths("html").next() else {
        return Ok(());
    };
    let mut others = command.get_arguments().filter(|arg| arg.get_id() != "html");
    match others.find(|arg| paths(arg.get_id().as_str()).any(|other| real(other) == real(page))) {
        None => Ok(()),
        Some(arg) => Err(BadInput::new(
            format!(
                "--html would overwrite {}, which is also given as {arg}",
                page.display()
            ),
            "give the page a file of its own",
        )),
    }
}

/// The same for every name of one file, whether or not it exists yet.
fn real(path: &Path) -> PathBuf {
    let in_real_folder = || {
        let absolute = path::absolute(path).ok()?;
        Some(
            absolute
                .parent()?
                .canonicalize()
                .ok()?
                .join(absolute.file_name()?),
        )
    };
    path.canonicalize()
        .ok()
        .or_else(in_real_folder)
        .unwrap_or_else(|| path.to_owned())
}
