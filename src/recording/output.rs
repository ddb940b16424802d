//! The file that a recording goes to: plain or compressed, and never the last of a disk's space.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use nix::sys::statvfs::fstatvfs;

use super::zstd_frames::Compressor;
use crate::units::{Bytes, Share};

/// A recording leaves this much free for other programs or, of a small disk, this share.
const RESERVE: Bytes = Bytes(500_000_000);
const RESERVED_SHARE: Share = Share(0.05);

pub trait Output: Write + Send + 'static {
    /// After the last line.
    fn close(&mut self) -> io::Result<()> {
        self.flush()
    }
}

impl<W: Write + Send + 'static> Output for BufWriter<W> {}

impl<W: Write + Send + 'static> Output for Compressor<W> {
    fn close(&mut self) -> io::Result<()> {
        self.end_frame().and_then(|()| self.flush())
    }
}

pub fn onto(file: File, is_compressed: bool) -> Box<dyn Output> {
    let file = SpaceGuard(file);
    match is_compressed {
        true => Box::new(Compressor::new(file)),
        false => Box::new(BufWriter::with_capacity(1 << 16, file)),
    }
}

/// Writes up to the reserve, and no further.
struct SpaceGuard(File);

impl Write for SpaceGuard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Some network and FUSE file systems tell no size, and then only their own errors count.
        let Some(disk) = fstatvfs(&self.0).ok().filter(|disk| disk.blocks() > 0) else {
            return self.0.write(bytes);
        };
        let [free, size] = [disk.blocks_available(), disk.blocks()]
            .map(|blocks| Bytes(blocks.saturating_mul(disk.fragment_size())));
        match usable(free, size) {
            Bytes(0) => {
                let cause = format!("the disk is nearly full, with {free} free");
                Err(io::Error::new(io::ErrorKind::StorageFull, cause))
            }
            Bytes(room) => self
                .0
                .write(&bytes[..room.min(bytes.len() as u64) as usize]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn usable(free: Bytes, size: Bytes) -> Bytes {
    free.saturating_sub(RESERVE.min(size * RESERVED_SHARE.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_is_half_a_gigabyte_or_a_twentieth_of_a_small_disk() {
        let megabytes = |count: u64| Bytes(count * 1_000_000);
        for (free, size, expected) in [(502, 1_000_000, 2), (499, 1_000_000, 0), (7, 100, 2)] {
            assert_eq!(
                usable(megabytes(free), megabytes(size)),
                megabytes(expected)
            );
        }
    }
}
