//! Gathers the lines of a JSON or XML document, and remembers their numbers for messages.

use bytes::BytesMut;

use super::ParseContext;

/// The limit for all the documents that are open at once, without their indentation.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct DocumentText {
    pub text: BytesMut,
    pub first_line: u64,
    /// The last line's number. Other hosts' lines may stand between two lines of a document.
    last_line: u64,
    /// After each such gap: the line's index in the document, and its number in the text.
    jumps: Vec<(u64, u64)>,
    lines: u64,
}

impl DocumentText {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Adds a piece of the current line.
    pub fn push(&mut self, piece: &[u8], cx: &mut ParseContext) {
        let before = self.text.len();
        if self.text.is_empty() {
            (self.first_line, self.lines) = (cx.line, 0);
        } else if cx.line != self.last_line {
            self.text.extend_from_slice(b"\n");
            self.lines += 1;
            if cx.line != self.last_line + 1 {
                self.jumps.push((self.lines, cx.line));
            }
        }
        self.last_line = cx.line;
        self.text.extend_from_slice(piece);
        cx.document_bytes += self.text.len() - before;
        if cx.document_bytes > MOST_BYTES {
            cx.exceed(format_args!(
                "its JSON or XML is larger than the limit of {} MiB",
                MOST_BYTES >> 20
            ));
        }
    }

    /// The number in the whole text of the document's line `index`, from 0.
    pub fn line_number(&self, index: u64) -> u64 {
        let jumps = &self.jumps[..self.jumps.partition_point(|jump| jump.0 <= index)];
        let (from, number) = jumps.last().copied().unwrap_or((0, self.first_line));
        number + (index - from)
    }

    /// Takes the text so far. Once the result is dropped, the next document reuses its memory.
    pub fn take(&mut self, cx: &mut ParseContext) -> Self {
        cx.document_bytes -= self.text.len();
        Self {
            text: self.text.split(),
            jumps: std::mem::take(&mut self.jumps),
            ..*self
        }
    }
}
