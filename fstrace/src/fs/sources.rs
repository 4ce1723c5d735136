//! Where a running node has a file system's own counters, and look-ups over all file systems.

use super::ALL;
use crate::stats::live::SourceKind;

pub struct Sources {
    /// In the order in which `doctor` lists them.
    pub kinds: &'static [SourceKind],
}

/// Every kind of source that `--source` can name.
pub fn kinds() -> Vec<&'static SourceKind> {
    ALL.iter().flat_map(|fs| fs.sources.kinds).collect()
}
