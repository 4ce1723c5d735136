//! How a file system describes its text formats, and the trait that its parsers implement.

use std::path::Path;

use serde_json::Value;

use super::{DocumentText, NearMiss, ParseContext, ParseSettings};
use crate::model::Labels;

/// The formats of one file system. Take what does not apply from [`Formats::NONE`].
#[derive(Debug)]
pub struct Formats {
    /// The file system's line in the list of readable formats, beginning with its name.
    pub summary: &'static str,
    /// The formats that are read line by line.
    pub lines: &'static [LineFormat],
    /// Outputs that are recognised only to tell the user what to save instead.
    pub near_misses: &'static [NearMiss],
    /// Words that only lines of counters have. Outside any format, they show a missing heading.
    pub counter_marks: &'static [&'static str],

    /// Reads a JSON document that began at the given line. False if the format is another's.
    pub read_json: fn(&Value, u64, &mut ParseContext) -> bool,
    /// Like `read_json`, for documents that need not be valid JSON. Tried first.
    pub read_loose_json: fn(&DocumentText, &mut ParseContext) -> bool,
    /// The first bytes of documents that may follow other output on the same line.
    pub json_openings: &'static [&'static str],
    /// How the names of daemons begin, where a tool puts `name: ` before each one's JSON.
    pub daemon_prefixes: &'static [&'static str],

    /// Whether a path is one of the file system's kernel files, with counters or without.
    pub is_kernel_file: fn(&Path) -> bool,
    /// Adds what an empty file tells by its path alone.
    pub read_empty_file: fn(&mut ParseContext),

    /// The major release that a line between outputs names, for [`ParseContext::release`].
    pub release_in: fn(&[u8]) -> Option<u32>,
    /// Whether a line is a date that a sampling script put between outputs.
    pub is_date: fn(&[u8]) -> bool,
    /// Why a text of no known format has no counters, given its last few lines.
    pub explain_titles: fn(&[Vec<u8>], &ParseContext) -> Option<&'static str>,

    /// Whether counters of this source, target and labels pass the file system's own filters.
    pub admits: fn(&ParseSettings, &str, Option<&str>, &Labels) -> bool,
    /// The labels that belong in a block's details. fstrace's own JSON mixes these with the labels
    /// that name a subject.
    pub detail_labels: &'static [&'static str],
}

impl Formats {
    pub const NONE: Self = Self {
        summary: "",
        lines: &[],
        near_misses: &[],
        counter_marks: &[],
        read_json: |_, _, _| false,
        read_loose_json: |_, _| false,
        json_openings: &[],
        daemon_prefixes: &[],
        is_kernel_file: |_| false,
        read_empty_file: |_| {},
        release_in: |_| None,
        is_date: |_| false,
        explain_titles: |_, _| None,
        admits: |_, _, _, _| true,
        detail_labels: &[],
    };
}

#[derive(Debug)]
pub struct LineFormat {
    /// Whether a line, without its indentation, begins this format in the file at a path.
    pub begins: fn(&[u8], &Path) -> bool,
    pub parser: fn(&ParseContext) -> Box<dyn LineParser>,
}

/// Each format is one static, so its address identifies it.
impl PartialEq for LineFormat {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// Why a line cannot be read.
pub type LineError = &'static str;

/// A parser that is handed a text line by line, as pdsh interleaves the lines of many hosts.
pub trait LineParser {
    /// Receives each title: one of the last few lines above the format's first.
    fn title(&mut self, _line: &[u8], _cx: &mut ParseContext) {}

    /// `line` has neither a line ending nor trailing white space.
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError>;

    /// The last line was damaged, and not the start of another format.
    fn note_damage(&mut self) {}

    /// Whether the parser now accepts any line, even the start of another format.
    fn is_skipping(&self) -> bool {
        false
    }

    /// Whether the parser is inside a JSON or XML document.
    fn is_in_document(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>, _cx: &mut ParseContext) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counters::Block;
    use crate::model::Counter;
    use crate::stats::collection::Collection;
    use crate::stats::parse::{ParseOutcome, TextOrigin, parse, scan};

    static DEMO: Formats = Formats {
        lines: &[LineFormat {
            begins: |line, _| line.starts_with(b"calls "),
            parser: |_| Box::new(DemoParser),
        }],
        ..Formats::NONE
    };

    struct DemoParser;

    impl LineParser for DemoParser {
        fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
            let count = line.strip_prefix(b"calls ").and_then(scan::whole);
            let mut block = Block::new(cx.subject("demo.calls"));
            block.push_new(Counter::counted("calls", count.ok_or("expected calls")?));
            cx.add(block);
            Ok(())
        }
    }

    #[test]
    fn only_the_formats_that_were_handed_in_are_read() {
        let settings = ParseSettings {
            formats: vec![&DEMO],
            ..ParseSettings::default()
        };
        let (origin, mut out) = (
            TextOrigin::default(),
            Collection::new(settings.counter_rules),
        );
        let mut read =
            |text: &str| parse(&mut text.as_bytes(), &origin, &settings, &mut out).unwrap();
        assert_eq!(read("open 3 samples [reqs]\n"), ParseOutcome::Unknown);
        assert_eq!(read("n1: calls 7\nn2: calls 9\n"), ParseOutcome::Counters);
        let (blocks, _) = out.finish();
        let found = blocks
            .iter()
            .map(|it| (it.subject.host.as_deref(), it.counters[0].count));
        assert_eq!(
            Vec::from_iter(found),
            [(Some("n1"), Some(7)), (Some("n2"), Some(9))]
        );
    }
}
