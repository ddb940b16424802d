//! Payload that is sent without being copied.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::OnceLock;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::sendfile::sendfile;

const LENGTH: usize = 1 << 20;
static PAGE: [u8; 4096] = [0; _];

/// A file in memory, whose pages the kernel hands to the network card as they are.
#[derive(Clone, Copy)]
pub struct ZeroFile(&'static File);

impl ZeroFile {
    pub fn new() -> io::Result<Self> {
        static SHARED: OnceLock<File> = OnceLock::new();
        if let Some(file) = SHARED.get() {
            return Ok(Self(file));
        }
        let mut file = File::from(memfd_create("zeros", MFdFlags::MFD_CLOEXEC)?);
        (0..LENGTH / PAGE.len()).try_for_each(|_| file.write_all(&PAGE))?;
        Ok(Self(SHARED.get_or_init(|| file)))
    }

    /// Like `write`: sends up to `most` bytes, and tells how many.
    pub fn send(self, stream: &TcpStream, most: usize) -> io::Result<usize> {
        Ok(sendfile(stream, self.0, Some(&mut 0), most.min(LENGTH))?)
    }
}
