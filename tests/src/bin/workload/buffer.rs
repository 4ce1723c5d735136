//! Memory and files for direct I/O.

use std::fs::{File, OpenOptions};
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::OpenOptionsExt;

pub const PAGE: usize = 4096;

/// Bytes that begin on a page boundary.
pub struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub fn new(size: usize) -> Self {
        let mut bytes = vec![b'x'; size + PAGE];
        let start = bytes.as_ptr().align_offset(PAGE);
        bytes.truncate(start + size);
        Self { bytes, start }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}

/// Options for reading and writing, with or without the page cache.
pub fn read_write(direct: bool) -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true);
    options.custom_flags(if direct { libc::O_DIRECT } else { 0 });
    options
}
