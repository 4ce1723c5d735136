//! Finds the JSON documents in a text. fstrace's own are read a row at a time, as they can be very
//! large; the others whole.

mod outline;
mod own;
mod whole;

use std::mem;

use memchr::memmem;

use self::outline::JsonOutline;
use super::{DocumentText, LineError, LineParser, ParseContext, ParseSettings, scan};

const DEEPEST: usize = 128;
/// As many as the counters of 30,000 clients have, which take some 400 MB as a tree.
const MOST_VALUES: usize = 4_000_000;
/// The rows of fstrace's own documents are the items of a list in the outermost object.
const LIST_DEPTH: usize = 2;

/// Where a document begins in `line`. A prompt or a log line may begin with a bracket too.
pub fn start_in(line: &[u8], settings: &ParseSettings) -> Option<usize> {
    let begins = match line.trim_ascii_start() {
        [b'{', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'"' | b'}', ..]),
        [b'[', rest @ ..] => {
            matches!(
                rest.trim_ascii_start(),
                [] | [b'{' | b'[' | b']' | b'"', ..] | [b'0'..=b'9', b',', b' ' | b'0'..=b'9', ..]
            ) && !scan::contains(&rest[..rest.len().min(32)], "]<std")
        }
        _ => false,
    };
    let mut openings = settings.all(|fs| fs.json_openings);
    (begins.then_some(0)).or_else(|| openings.find_map(|it| memmem::find(line, it.as_bytes())))
}

/// The error's text without its line and column, which count from the document, not the file.
fn without_position(error: &serde_json::Error) -> String {
    let mut cause = error.to_string();
    cause.truncate(cause.rfind(" at line ").unwrap_or(cause.len()));
    cause
}

#[derive(Default)]
pub struct JsonParser {
    outline: JsonOutline,
    document: DocumentText,
    /// Inside a list that may be one of fstrace's own.
    list: Option<own::OwnList>,
    /// The current item of `list`.
    item: DocumentText,
    own: Option<own::OwnRows>,
    /// The document was refused by its first words, and is not kept.
    is_refused: bool,
}

impl JsonParser {
    /// Takes the text up to and including the next bracket. `depth` is the nesting before `piece`.
    fn piece(&mut self, piece: &[u8], depth: usize, cx: &mut ParseContext) {
        let now = self.outline.depth();
        match self.list {
            _ if self.is_refused => self.outline.values = 0,
            Some(_) if depth > LIST_DEPTH => {
                self.item.push(piece, cx);
                if now == LIST_DEPTH {
                    self.end_item(cx);
                }
            }
            Some(_) => {
                let (between, bracket) = piece.split_at(piece.len() - usize::from(now != depth));
                if !between.iter().all(|byte| b", \t".contains(byte)) {
                    self.rows().reject_item(cx);
                }
                if now > LIST_DEPTH {
                    self.item.push(bracket, cx);
                } else if now < LIST_DEPTH {
                    self.list = None;
                    self.document.push(bracket, cx);
                }
            }
            None => {
                self.document.push(piece, cx);
                if (depth, now) == (1, LIST_DEPTH) {
                    self.list = own::OwnList::opened_by(piece);
                    if self.list.is_some() {
                        self.rows();
                    } else if let Some(reason) = whole::refusal_by_head(&self.document.text) {
                        cx.refuse(self.document.first_line, reason);
                        self.is_refused = true;
                    }
                }
            }
        }
    }

    fn rows(&mut self) -> &mut own::OwnRows {
        self.own.get_or_insert_default()
    }

    fn end_item(&mut self, cx: &mut ParseContext) {
        let item = self.item.take(cx);
        if let Some(list) = self.list.filter(|_| !item.is_empty()) {
            self.rows().add(list, &item, cx);
            self.outline.values = 0;
        }
    }

    fn end_document(&mut self, cx: &mut ParseContext) {
        self.end_item(cx);
        let document = self.document.take(cx);
        let is_whole = self.outline.depth() == 0;
        let Self {
            own, is_refused, ..
        } = mem::take(self);
        match own {
            _ if is_refused || document.is_empty() => {}
            Some(rows) => rows.finish(document.first_line, is_whole, cx),
            None if cx.excess.is_some() => {}
            None => whole::parse(document, cx),
        }
    }
}

impl LineParser for JsonParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        let mut rest = line.trim_ascii_start();
        if rest.starts_with(b"{") && !self.outline.expects_value() {
            // No object may begin here, so the previous row or document was cut short.
            if self.list.is_some() && rest.starts_with(b"{\"source\"") {
                self.outline.close_to(LIST_DEPTH);
                self.end_item(cx);
            } else if start_in(rest, cx.settings).is_some() {
                self.end_document(cx);
            }
        }
        while !rest.is_empty() && cx.excess.is_none() {
            let depth = self.outline.depth();
            if depth == 0 {
                rest =
                    rest[start_in(rest, cx.settings).ok_or("expected JSON")?..].trim_ascii_start();
            }
            let piece;
            (piece, rest) = rest.split_at(self.outline.advance(rest));
            self.piece(piece, depth, cx);
            if self.outline.depth() > DEEPEST {
                cx.exceed(format_args!(
                    "its JSON is nested past the limit of {DEEPEST}"
                ));
            } else if self.outline.values > MOST_VALUES {
                let millions = MOST_VALUES / 1_000_000;
                cx.exceed(format_args!(
                    "its JSON has more names and values than the limit of {millions} million"
                ));
            } else if self.outline.depth() == 0 {
                self.end_document(cx);
            }
        }
        Ok(())
    }

    fn is_in_document(&self) -> bool {
        self.outline.depth() > 0
    }

    fn finish(mut self: Box<Self>, cx: &mut ParseContext) {
        self.end_document(cx);
    }
}
