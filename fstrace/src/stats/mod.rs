//! The file systems' own counters.
//!
//! `parse` turns text into [`Block`]s, whether `saved` found it in files or `live` read it just
//! now. A session keeps only what changed, as readings, and an [`Accumulator`] turns those back
//! into blocks that hold the change over a stretch of time.

mod accumulator;
mod alignment;
mod arithmetic;
mod block;
mod changes;
mod collection;
mod continuity;
mod input;
mod job_table;
mod live;
mod memory;
mod overlap;
mod parse;
mod rows;
pub mod saved;
pub mod series;
mod settings;
mod since;
mod summary;
#[cfg(test)]
mod tests;

pub use accumulator::{Accumulator, Change};
pub use block::{Block, INPUT, PART, REMAINDER, UNATTRIBUTED, source};
pub use job_table::keep_top;
pub use live::{Collected, Collectors, LUSTRE_CLIENT, SourceName, Watcher, gluster, survey};
pub use saved::{Skipped, Snapshot};
pub use settings::{CephAccess, CephFilter, ParseSettings, Settings};
pub use summary::{JOBS_LISTED, compact_totals, series_totals, summaries, volume_totals};
