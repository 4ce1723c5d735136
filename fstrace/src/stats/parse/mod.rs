//! Pure parsers of the texts that hold counters. The format is told from the content.
//!
//! `dispatch` cuts a text into lines, `labelled` sorts them by the host or file that a tool marked
//! them with, and a `stream` hands each one's lines to the parser of their format.

mod ceph;
mod context;
mod dispatch;
mod document;
mod gluster;
mod gpfs;
mod json;
mod labelled;
mod lines;
pub mod lustre;
mod near;
mod own;
mod scan;
pub mod settings;
mod stream;

pub use context::Origin;
pub use dispatch::{Outcome, SUPPORTED, is_kernel_file, parse};

use context::Context;

/// Why a line is of no use.
type Damage = &'static str;

/// A parser that is handed a text line by line, as pdsh interleaves the lines of many hosts.
trait LineParser {
    /// `line` has no line ending, and no white space before that.
    fn line(&mut self, line: &[u8], cx: &mut Context) -> Result<(), Damage>;

    /// The last line was damaged, and not the start of another format.
    fn note_damage(&mut self) {}

    /// Whether it would pass over any line now, even the start of another format.
    fn is_skipping(&self) -> bool {
        false
    }

    /// Whether it is inside a JSON or XML document.
    fn is_in_document(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>, cx: &mut Context);
}
