//! Opens host files, with limits on includes and a check for include loops.

use std::io;
use std::path::{Path, PathBuf};

use crate::input::BadInput;
use crate::input::file::{self, MAX_HOST_FILE};
use crate::units::Bytes;

/// What messages call the file `-`.
pub(super) const STANDARD_INPUT: &str = "standard input";
const MAX_FILES: usize = 256;
const MAX_DEPTH: usize = 16;

#[derive(Debug, Default)]
pub(super) struct OpenFiles {
    /// The outermost first.
    open: Vec<PathBuf>,
    files_read: usize,
    bytes_read: Bytes,
}

impl OpenFiles {
    /// The name and the text of a file, or of standard input for `-`.
    pub fn open<'a>(&mut self, path: &'a Path) -> Result<(&'a Path, String), BadInput> {
        let (name, text) = if path == Path::new("-") {
            (
                Path::new(STANDARD_INPUT),
                file::read_stream(io::stdin(), MAX_HOST_FILE),
            )
        } else {
            (
                path,
                self.check_loop(path)
                    .and_then(|()| file::read_file(path, MAX_HOST_FILE)),
            )
        };
        let text = text.map_err(|bad| bad.about(name.display()))?;
        self.files_read += 1;
        self.bytes_read += Bytes(text.len() as u64);
        if self.files_read > MAX_FILES
            || self.open.len() == MAX_DEPTH
            || self.bytes_read > MAX_HOST_FILE
        {
            let limits = format!("{MAX_FILES} files, {MAX_DEPTH} deep, and {MAX_HOST_FILE} in all");
            return Err(BadInput::new(
                format!("too much is included: the limit is {limits}"),
                "put the hosts in fewer files, and fold their names",
            ));
        }
        self.open.push(name.to_owned());
        // Text that was copied from a web page has no-break spaces.
        Ok((name, text.replace('\u{a0}', " ")))
    }

    pub fn close(&mut self) {
        self.open.pop();
    }

    /// As in pdsh, a relative path in a file starts at that file's directory.
    pub fn beside_current(&self, path: &str) -> PathBuf {
        let current = self.open.last();
        current.map_or_else(|| path.into(), |current| file::beside(current, path))
    }

    fn check_loop(&self, path: &Path) -> Result<(), BadInput> {
        let real = path.canonicalize().ok();
        if real.is_some()
            && self
                .open
                .iter()
                .any(|open| open.canonicalize().ok() == real)
        {
            return Err(BadInput::new(
                "the file includes itself, in a loop",
                "remove this line",
            ));
        }
        Ok(())
    }
}
