//! Reads the file systems' own counters: takes files and tools, gives blocks and readings.
//!
//! `parse` turns text into blocks, whether `saved` found it in files or `live` read it just now,
//! and a `collection` gathers the blocks of many texts.

pub mod collection;
pub mod live;
mod memory;
pub mod parse;
pub mod saved;
#[cfg(test)]
mod tests;

pub use live::*;
pub use parse::settings::*;
