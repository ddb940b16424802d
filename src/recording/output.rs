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

/// Refuses a write that would reach into the reserve.
struct SpaceGuard(File);

impl Write for SpaceGuard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Some network and FUSE file systems tell no size, and then only their own errors count.
        if let Some(disk) = fstatvfs(&self.0).ok().filter(|disk| disk.blocks() > 0) {
            let [free, size] = [disk.blocks_available(), disk.blocks()]
                .map(|blocks| Bytes(blocks.saturating_mul(disk.fragment_size())));
            check_space(Bytes(bytes.len() as u64), free, size)?;
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn check_space(needed: Bytes, free: Bytes, size: Bytes) -> io::Result<()> {
    if free.saturating_sub(needed) < RESERVE.min(size * RESERVED_SHARE.0) {
        let cause = format!("the disk is nearly full, with {free} free");
        return Err(io::Error::new(io::ErrorKind::StorageFull, cause));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_is_half_a_gigabyte_or_a_twentieth_of_a_small_disk() {
        let fits = |free_mb: u64, size_mb: u64| {
            let [needed, free, size] = [2, free_mb, size_mb].map(|mb| Bytes(mb * 1_000_000));
            check_space(needed, free, size).is_ok()
        };
        assert!(fits(502, 1_000_000) && !fits(501, 1_000_000));
        assert!(fits(7, 100) && !fits(6, 100) && !fits(0, 100));
    }
}
