//! Reads a user's file as text, with a size limit.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use super::BadInput;
use crate::units::Bytes;

pub const MAX_HOST_FILE: Bytes = Bytes(8_000_000);

/// The text of a file of at most `limit`, in UTF-8 or with a byte order mark, with `\n` line ends.
pub fn read_text(path: &Path, limit: Bytes) -> Result<String, BadInput> {
    read_file(path, limit).map_err(|bad| bad.at(path.display()))
}

/// Like [`read_text`], for a file that may be compressed. The limit is on the text.
pub fn read_text_or_gzip(path: &Path, limit: Bytes) -> Result<String, BadInput> {
    let read = || {
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        match file.fill_buf().map_err(unreadable)? {
            [0x1f, 0x8b, ..] => read_stream(MultiGzDecoder::new(file), limit),
            _ => read_stream(file, limit),
        }
    };
    read().map_err(|bad| bad.at(path.display()))
}

/// Resolves a `path` that is written in `file`: expands `~/`, and starts at the file's directory.
pub fn beside(file: &Path, path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir(), file.parent()) {
        (Some(rest), Some(home), _) => home.join(rest),
        (.., Some(directory)) => directory.join(path),
        _ => path.into(),
    }
}

pub fn read_file(path: &Path, limit: Bytes) -> Result<String, BadInput> {
    read_stream(File::open(path).map_err(unreadable)?, limit)
}

pub fn read_stream(stream: impl Read, limit: Bytes) -> Result<String, BadInput> {
    let mut bytes = Vec::new();
    let mut capped = stream.take(limit.0.saturating_add(1));
    capped.read_to_end(&mut bytes).map_err(unreadable)?;
    if capped.limit() == 0 {
        return Err(too_large(limit));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(BadInput::new(
            "the file is not text: it contains NUL bytes",
            "check that it is the right file, and save it as UTF-8",
        ));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn too_large(limit: Bytes) -> BadInput {
    BadInput::new(
        format!("the file is too large: the limit is {limit}"),
        "check that it is the right file",
    )
}

pub fn unreadable(error: io::Error) -> BadInput {
    BadInput::new(
        format!("cannot read the file: {error}"),
        "check the path and its permissions",
    )
}
