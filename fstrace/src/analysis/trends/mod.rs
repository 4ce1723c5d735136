//! How do the file systems' own counters move? Takes readings and snapshots, and gives their
//! listing, their latest changes and their curves.

mod counter_feed;
mod curves;
mod job_load;
mod listing;
mod points;

pub use counter_feed::{CounterFeed, LatestCounters};
pub use curves::{CounterChart, Curves, MOST_CURVES};
pub use job_load::{JobLoad, job_loads, lists_jobs};
pub use listing::CounterListing;
pub use points::Measure;

pub use crate::counters::{Block, INPUT, JOBS_LISTED, MEMBERS, REMAINDER, UNATTRIBUTED};
