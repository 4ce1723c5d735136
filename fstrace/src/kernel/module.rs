//! Telling one load of a kernel module from the next.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Addresses in a module hold only while this stays the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModuleLoad(Option<u64>);

impl ModuleLoad {
    pub fn current(module: &str) -> Self {
        let folder = Path::new("/sys/module").join(module).metadata();
        Self(folder.ok().map(|it| it.ino()))
    }
}
