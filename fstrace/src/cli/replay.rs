//! Makes a [`Replay`] of a capture's [`Reader`]. That is done here because `analysis` reads no
//! files.

use super::output;
use crate::analysis::Replay;
use crate::capture::{Ending, Reader};

impl From<Reader> for Replay<Reader> {
    fn from(reader: Reader) -> Self {
        Self::new(reader.name().to_owned(), reader.header().clone(), reader)
    }
}

impl Replay<Reader> {
    /// Tells how the capture ended.
    pub fn finish(self) -> Ending {
        let is_redacted = self.is_redacted();
        let mut ending = self.source.finish();
        if is_redacted && !ending.warnings.is_empty() {
            // The warnings name the file and may quote it, so they go only to standard error.
            output::warn(&ending.warnings);
            ending.warnings = vec![format!("{} is cut short or damaged", self.name)];
        }
        ending
    }
}
