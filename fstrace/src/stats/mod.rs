//! The file systems' own counters.
//!
//! `parse` turns text into [`Block`]s, whether `saved` found it in files or `live` read it just
//! now. A session keeps only what changed, as readings, and an [`Accumulator`] turns those back
//! into blocks that hold the change over a stretch of time.

mod alignment;
mod collection;
pub mod live;
mod memory;
pub mod parse;
pub mod saved;
mod since;
#[cfg(test)]
mod tests;

pub use live::*;
pub use parse::settings::*;
pub use saved::{Skipped, Snapshot};
