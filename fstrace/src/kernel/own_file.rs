//! Opens a file, and finds where the kernel keeps it. What is known of it in other ways then shows
//! whether the kernel's structs are read rightly.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use super::{Btf, KernelMemory, KernelReader};

pub struct OwnFile {
    /// Of the `struct file`.
    pub address: u64,
    _file: File,
}

impl OwnFile {
    pub fn open(path: &str, btf: &Btf, memory: &KernelReader) -> Option<Self> {
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let file = options.open(path).ok()?;
        let hops = ["task_struct.files", "files_struct.fdt", "fdtable.fd"];
        let table = hops
            .into_iter()
            .try_fold(memory.current_task()?, |at, hop| {
                memory.pointer(at, btf.offset_of_value(hop, 8).ok()?)
            })?;
        Some(Self {
            address: memory.pointer(table, 8 * file.as_raw_fd() as u64)?,
            _file: file,
        })
    }
}
