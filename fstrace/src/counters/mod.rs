//! The arithmetic of the file systems' own counters: takes readings, gives changes and sums.

mod accumulator;
mod arithmetic;
mod baseline;
mod block;
pub mod changes;
pub mod continuity;
pub mod input;
pub mod job_table;
pub mod overlap;
pub mod rows;
pub mod series;
mod summary;

pub use accumulator::{Accumulator, Change};
pub use baseline::Baseline;
pub use block::{Block, INPUT, PART, REMAINDER, UNATTRIBUTED, source};
pub use job_table::keep_top;
pub use summary::{JOBS_LISTED, compact_totals, series_totals, summaries, volume_totals};
