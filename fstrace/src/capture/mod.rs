//! Writing and reading the file format that `docs/capture-format.md` specifies.

mod ahead;
mod chain;
mod decode;
mod names;
mod new_file;
mod output;
mod packed;
mod reader;
mod scanner;
mod spool;
#[cfg(test)]
mod tests;
mod writer;

pub use ahead::ReadAhead;
pub use chain::{ReaderChain, RecordSource};
pub use names::{HISTORY_FOLDER, HistoryName, JobFileName, name_part};
pub use output::Output;
pub use reader::{Ending, Reader};
pub use spool::Spool;
pub use writer::{Encoder, Writer};

/// The format that this release writes, and the newest that it reads.
const FORMAT: u64 = 1;
