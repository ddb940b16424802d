//! The lines of a recording, one at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use color_eyre::eyre::{WrapErr, bail, ensure, eyre};
use color_eyre::{Report, Result, Section};
use serde::Deserialize;

use super::zstd_frames::{self, Decompressor};
use super::{FORMAT, Header, MAX_LINE_MIB, RecordedChange};
use crate::text::printable;

const NOT_A_RECORDING: &str = "it is not a recording of fabtop";
const HOW_TO_RECORD: &str =
    "give a file as `--record FILE` wrote it: plain, or compressed with zstd";

trait Text: Read + Seek {}

impl<T: Read + Seek> Text for T {}

pub struct Reader {
    text: BufReader<Box<dyn Text>>,
    /// The size when it was opened: a run may still be adding to it.
    size: u64,
    place: FilePosition,
    line: Vec<u8>,
}

/// How far a reader has come in the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FilePosition {
    pub bytes: u64,
    lines: u64,
}

pub enum Next {
    RecordedChange(RecordedChange),
    End,
    /// The last line breaks off.
    Truncated,
}

/// Read first, since the rest of a later format may have any shape.
#[derive(Deserialize)]
struct Versioned {
    fabtop_recording: u32,
}

/// Whether the file starts as a recording does, plain or compressed. A pipe is left unread.
pub fn is_recording(path: &Path) -> bool {
    let starts_so = || -> io::Result<bool> {
        let mut start = BufReader::with_capacity(32, File::open(path)?);
        let is_plain = String::from_utf8_lossy(start.fill_buf()?).contains("\"fabtop_recording\"");
        Ok(is_plain || zstd_frames::is_compressed(&mut start)?)
    };
    path.is_file() && starts_so().unwrap_or(false)
}

impl Reader {
    pub fn open(path: &Path) -> Result<(Self, Header)> {
        let metadata = path.metadata()?;
        ensure!(
            metadata.is_file(),
            "it is not a plain file, which seeking needs"
        );
        let mut file = BufReader::new(File::open(path)?.take(metadata.len()));
        let text: Box<dyn Text> = match zstd_frames::is_compressed(&mut file)? {
            true => Box::new(Decompressor::new(file)?),
            false => Box::new(file),
        };
        let mut reader = Self {
            text: BufReader::with_capacity(1 << 16, text),
            size: metadata.len(),
            place: FilePosition::default(),
            line: Vec::new(),
        };
        let header = reader.header()?;
        Ok((reader, header))
    }

    fn header(&mut self) -> Result<Header> {
        if !self.read_line()? {
            return Err(eyre!("it is empty").suggestion(HOW_TO_RECORD));
        }
        let line = self.line.trim_ascii();
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        match serde_json::from_slice(line) {
            Ok(Versioned {
                fabtop_recording: 1..=FORMAT,
            }) => serde_json::from_slice(line).map_err(|error| self.unreadable(&error)),
            Ok(Versioned {
                fabtop_recording: format,
            }) => Err(eyre!(
                "it has format {format}, and this release of fabtop reads formats 1 to {FORMAT}"
            )
            .suggestion("play it with the release that wrote it, or a later one")),
            Err(_) if line.starts_with(br#"{"fabtop_recording""#) => {
                bail!("its first line, which names the hosts, is cut off or damaged")
            }
            Err(_) => Err(eyre!(NOT_A_RECORDING).suggestion(HOW_TO_RECORD)),
        }
    }

    pub fn next(&mut self) -> Result<Next> {
        if !self.read_line()? {
            return Ok(Next::End);
        }
        let error = match serde_json::from_slice(self.line.trim_ascii()) {
            Ok(entry) => return Ok(Next::RecordedChange(entry)),
            Err(error) => error,
        };
        // An editor adds a newline to a truncated end, and a crash may pad it with zeros.
        let breaks_off = error.is_eof() || !self.line.ends_with(b"\n");
        let damage = self.unreadable(&error);
        if breaks_off && !self.read_line()? {
            Ok(Next::Truncated)
        } else {
            Err(damage)
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn place(&self) -> FilePosition {
        self.place
    }

    pub fn go_to(&mut self, place: FilePosition) -> Result<()> {
        self.text.seek(SeekFrom::Start(place.bytes))?;
        self.place = place;
        Ok(())
    }

    /// The error for the line that was read last.
    pub fn damaged(&self, cause: impl std::fmt::Display) -> Report {
        let line = self.place.lines;
        let cause: String = printable(&cause.to_string()).chars().take(200).collect();
        let error = eyre!("line {line} is damaged: {cause}");
        match line {
            ..=1 => error.suggestion(HOW_TO_RECORD),
            _ => error.suggestion(format!(
                "what comes before it still plays: keep that with `head -n {}`, after `zstd -d` if it is compressed",
                line - 1
            )),
        }
    }

    fn unreadable(&self, error: &serde_json::Error) -> Report {
        // The parser saw only this line, and so calls it line 1.
        self.damaged(error.to_string().replace(" at line 1 ", " at "))
    }

    /// Reads the next line that is not blank, if there is one.
    fn read_line(&mut self) -> Result<bool> {
        let limit = MAX_LINE_MIB << 20;
        loop {
            self.line.clear();
            let read = (&mut self.text)
                .take(limit)
                .read_until(b'\n', &mut self.line);
            let lines = self.place.lines;
            let length = (read.wrap_err_with(|| format!("it is unreadable after line {lines}")))
                .with_suggestion(|| format!("if it is compressed, keep what plays with `zstd -dc FILE | head -n {lines}`"))? as u64;
            if length == 0 {
                return Ok(false);
            }
            self.place.bytes += length;
            self.place.lines += 1;
            if length == limit {
                return Err(self.damaged(format!("it is longer than {MAX_LINE_MIB} MiB")));
            }
            if !self.line.trim_ascii().is_empty() {
                return Ok(true);
            }
        }
    }
}
