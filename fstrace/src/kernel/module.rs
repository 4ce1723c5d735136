//! Telling one load of a kernel module from the next.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Addresses in a module hold only while this is current.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModuleLoad {
    module: &'static str,
    inode: Option<u64>,
}

impl ModuleLoad {
    pub fn current(module: &'static str) -> Self {
        let folder = Path::new("/sys/module").join(module).metadata();
        let inode = folder.ok().map(|it| it.ino());
        Self { module, inode }
    }

    pub fn is_current(self) -> bool {
        Self::current(self.module) == self
    }
}
