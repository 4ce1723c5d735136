//! Takes reports and native counters, and gives the rows that views list, chosen and in order.

mod clients;
mod counters;
mod history;
mod latency;
mod node;
mod scope;

pub use clients::ClientCounters;
pub use counters::JoinLine;
pub use history::{History, HistoryEntry, RecentSlowCalls};
pub use latency::Doubling;
pub use node::BlockedListing;
pub use scope::CoverageGap;
