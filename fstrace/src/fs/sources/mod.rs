//! Where a running node has a file system's own counters, and look-ups over all file systems.

mod comparison;

pub use self::comparison::*;
use super::ALL;
use crate::model::FileSystem;
use crate::stats::live::SourceKind;

pub struct Sources {
    /// The kinds of source, in the order in which `doctor` lists them.
    pub kinds: &'static [SourceKind],
    pub comparison: Comparison,
}

impl Sources {
    pub const NONE: Self = Self {
        kinds: &[],
        comparison: Comparison::NONE,
    };
}

/// Every kind of source that `--source` can name.
pub fn kinds() -> Vec<&'static SourceKind> {
    ALL.iter().flat_map(|fs| fs.sources.kinds).collect()
}

pub fn comparisons() -> impl Iterator<Item = (FileSystem, &'static Comparison)> {
    ALL.iter().map(|fs| (fs.id, &fs.sources.comparison))
}

/// The comparison rules of `fs`, or the defaults if only a later release knows that file system.
pub fn comparison(fs: FileSystem) -> &'static Comparison {
    super::describe(fs).map_or(&Comparison::NONE, |known| &known.sources.comparison)
}

/// The file systems whose servers count requests by job.
pub fn job_stats() -> impl Iterator<Item = (FileSystem, &'static JobStatsRules)> {
    comparisons().filter_map(|(fs, it)| Some((fs, it.job_stats.as_ref()?)))
}
