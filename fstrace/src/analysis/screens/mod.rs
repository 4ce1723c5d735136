//! What does a view show beside a report? Takes results, and gives the rows of its panes.

mod clients;
mod counters;
mod history;
mod latency;
mod node;
mod scope;

pub use clients::ClientCounters;
pub use counters::JoinLine;
pub use history::{History, HistoryEntry, RecentSlowCalls};
pub use latency::{BANDS_PER_DOUBLING, Doubling};
pub use node::BlockedListing;
pub use scope::CoverageGap;

pub use crate::fs::traced_titles;
