//! Turns a text into blocks of counters, given the [`Formats`] that it may have. The format is
//! told from the content.
//!
//! `dispatch` cuts a text into lines, `labelled` sorts them by the host or file that a tool marked
//! them with, and `stream` hands each host's or file's lines to the parser of their format.

mod build;
mod context;
mod dispatch;
mod document;
mod format;
mod json;
mod labelled;
mod lines;
mod near_miss;
pub mod scan;
pub mod settings;
mod stream;

pub use context::{ParseContext, TextOrigin};
pub use dispatch::{ParseOutcome, parse};
pub use document::DocumentText;
pub use format::{Formats, LineError, LineFormat, LineParser};
pub use near_miss::{NearMiss, NearMissEnd};
pub use settings::ParseSettings;
