//! Pure parsers of the texts that hold counters. The format is told from the content.

mod banner;
mod ceph;
mod context;
mod dispatch;
mod gluster;
mod gpfs;
mod json;
mod lines;
pub mod lustre;
mod own;
mod scan;

pub use context::Origin;
pub use dispatch::{Outcome, SUPPORTED, parse};

use context::Context;

/// Why a line is of no use.
type Damage = &'static str;

/// A parser that is handed a text line by line, as pdsh interleaves the lines of many hosts.
trait LineParser {
    /// `line` has no line ending, and no white space before that.
    fn line(&mut self, line: &[u8], cx: &mut Context) -> Result<(), Damage>;

    /// The last line was damaged, and not the start of another format.
    fn note_damage(&mut self) {}

    fn finish(self: Box<Self>, cx: &mut Context);
}
