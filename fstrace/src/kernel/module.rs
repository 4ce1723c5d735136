//! Tells one load of a kernel module from the next, by the inode of its folder in /sys/module.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// One load of a module. Addresses in the module are valid only while the load is current.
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
