//! The node's own history: every job's calls, the blocked calls, the losses and the native counters.
//!
//! A [`HistoryBuilder`] sums the session's short intervals into longer ones, by job. [`HistoryFiles`]
//! writes those, on the store's thread, and makes old files coarser to stay within its room.

mod builder;
mod encoder;
mod files;
mod native;
#[cfg(test)]
mod tests;

pub use self::builder::{HistoryBuilder, HistoryInterval};
pub use self::files::HistoryFiles;
