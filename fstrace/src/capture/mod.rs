//! Writing and reading the file format that `docs/capture-format.md` specifies.

mod decode;
mod new_file;
mod output;
mod reader;
mod scanner;
mod spool;
#[cfg(test)]
mod tests;
mod writer;

pub use output::Output;
pub use reader::{Ending, Reader};
pub use spool::Spool;
pub use writer::{Encoder, Writer};

/// The format that this release writes, and the newest that it reads.
const FORMAT: u64 = 1;
