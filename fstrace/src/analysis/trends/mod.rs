//! How do the file systems' own counters move? Takes readings, gives their latest changes and curves.

mod counter_feed;
mod curves;

pub use counter_feed::{CounterFeed, JobLoad, LatestCounters, job_loads};
pub use curves::{Chart, Curves, MOST_CURVES, Measure};
