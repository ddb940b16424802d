//! Compressed recordings: a series of zstd frames, each of which can be read without the others.

use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::path::Path;

use zstd::stream::raw::{Decoder, Operation};
use zstd::stream::write::Encoder;

/// A seek reads at most so many bytes of text to find its place.
const FRAME_TEXT: usize = 1 << 20;
/// So many zeros at the end of what was read are no compressed data.
const PADDING: usize = 32;
const LEVEL: i32 = 3;

pub fn is_asked_for(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

pub fn is_compressed(file: &mut impl BufRead) -> io::Result<bool> {
    let magic = zstd::zstd_safe::MAGICNUMBER.to_le_bytes();
    Ok(file.fill_buf()?.starts_with(&magic))
}

/// All that was written before a flush can be read back, also if the file then breaks off.
pub struct Compressor<W: Write> {
    file: W,
    /// The open frame, which collects its output in memory.
    frame: Option<Encoder<'static, Vec<u8>>>,
    text_in_frame: usize,
}

impl<W: Write> Compressor<W> {
    pub fn new(file: W) -> Self {
        Self {
            file,
            frame: None,
            text_in_frame: 0,
        }
    }

    /// Without this, `zstd -d` calls the file truncated.
    pub fn end_frame(&mut self) -> io::Result<()> {
        self.text_in_frame = 0;
        match self.frame.take() {
            Some(frame) => self.file.write_all(&frame.finish()?),
            None => Ok(()),
        }
    }
}

impl<W: Write> Write for Compressor<W> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        if self.text_in_frame >= FRAME_TEXT {
            self.end_frame()?;
        }
        let frame = match &mut self.frame {
            Some(frame) => frame,
            none => {
                let mut frame = Encoder::new(Vec::new(), LEVEL)?;
                frame.include_checksum(true)?;
                none.insert(frame)
            }
        };
        let taken = frame.write(text)?;
        self.text_in_frame += taken;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(frame) = &mut self.frame {
            frame.flush()?;
            self.file.write_all(&std::mem::take(frame.get_mut()))?;
        }
        self.file.flush()
    }
}

/// The text of a compressed file, which ends where the file breaks off.
pub struct Decompressor<R> {
    file: R,
    decoder: Decoder<'static>,
    /// How many bytes finish the decoder's present block.
    wanted: usize,
    place: Offsets,
    /// The starts of the frames that have been read, in order.
    frames: Vec<Offsets>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Offsets {
    in_file: u64,
    in_text: u64,
}

impl<R> Decompressor<R> {
    pub fn new(file: R) -> io::Result<Self> {
        Ok(Self {
            file,
            decoder: Decoder::new()?,
            wanted: 0,
            place: Offsets::default(),
            frames: vec![Offsets::default()],
        })
    }
}

impl<R: BufRead> Read for Decompressor<R> {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.file.fill_buf()?;
            // A step that fails loses its output, so it is given no more than the decoder asks for next.
            let wanted = &input[..input.len().min(self.wanted.max(1))];
            let status = match self.decoder.run_on_buffers(wanted, text) {
                // A crash may pad a file with zeros.
                Err(_) if input.iter().rev().take(PADDING).all(|&byte| byte == 0) => return Ok(0),
                status => status?,
            };
            self.file.consume(status.bytes_read);
            self.wanted = status.remaining;
            self.place.in_file += status.bytes_read as u64;
            self.place.in_text += status.bytes_written as u64;
            if status.remaining == 0 && self.frames.last() < Some(&self.place) {
                self.frames.push(self.place);
            }
            if status.bytes_written > 0 || status.bytes_read == 0 {
                return Ok(status.bytes_written);
            }
        }
    }
}

impl<R: BufRead + Seek> Seek for Decompressor<R> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(target) = target else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let begun = self.frames.partition_point(|it| it.in_text <= target);
        self.place = self.frames[begun - 1];
        self.file.seek(SeekFrom::Start(self.place.in_file))?;
        self.decoder.reinit()?;
        let skipped = target - self.place.in_text;
        io::copy(&mut self.take(skipped), &mut io::sink())?;
        Ok(self.place.in_text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_that_begin_inside_a_block_end_the_text_like_a_cut() {
        let mut file = Compressor::new(Vec::new());
        let lines = |range: std::ops::Range<u32>| {
            range
                .map(|it| format!("line {}\n", it * it))
                .collect::<String>()
        };
        let mut ends = Vec::new();
        for text in [lines(0..300), lines(300..600)] {
            file.write_all(text.as_bytes())
                .and_then(|()| file.flush())
                .unwrap();
            ends.push(file.file.len());
        }
        let mut bytes = file.file;
        bytes[ends[0].midpoint(ends[1])..].fill(0);
        let mut text = Vec::new();
        let mut reader = Decompressor::new(io::Cursor::new(bytes)).unwrap();
        reader.read_to_end(&mut text).unwrap();
        assert!(text.starts_with(lines(0..300).as_bytes()));
    }
}
