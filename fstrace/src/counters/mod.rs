//! The arithmetic of the file systems' own counters: takes readings, gives changes and sums.
//!
//! A [`Block`] holds one subject's counters, as they were read or as their change. `difference`
//! alone decides what a counter is measured from. Two saved [`Snapshot`]s are subtracted at once.
//! A session does it in two steps, with the capture between them: a [`ReadingEncoder`] keeps the
//! values that changed, and an [`Accumulator`] takes their difference over any stretch of time.

mod accumulator;
mod arithmetic;
mod block;
mod difference;
mod encoder;
pub mod input;
pub mod job_table;
mod latest_values;
mod overlap;
pub mod packed_jobs;
pub mod rows;
pub mod rules;
pub mod series;
mod snapshot;
pub mod summary;
#[cfg(test)]
mod tests;

pub use accumulator::{Accumulator, CounterChange};
pub use block::drop_repeated_window;
pub use block::{Block, INPUT, JOBS_LISTED, MEMBERS, PART, REMAINDER, UNATTRIBUTED};
pub use difference::could_be_reread;
pub use encoder::ReadingEncoder;
pub use latest_values::LatestValues;
pub use rules::RuleSet;
pub use snapshot::{KEPT_APART, Skipped, Snapshot};
