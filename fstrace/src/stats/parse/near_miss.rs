//! Near misses: outputs that users may save in place of a readable one. They are refused with
//! advice, and skipped so that none of their lines passes for a counter.

use super::{LineError, LineParser, ParseContext, ParseSettings, scan};

#[derive(Debug)]
pub struct NearMiss {
    /// Whether a line, without its indentation, begins this output.
    pub begins: fn(&[u8]) -> bool,
    pub end: NearMissEnd,
    /// What the output is, and what to save instead.
    pub advice: &'static str,
}

/// Where a near miss ends. If its lines look like counters, `NextFormat` would end it too soon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NearMissEnd {
    NextFormat,
    /// As in YAML: at a line that is indented no further than the first, and is no list item.
    Unindented,
    Prompt,
}

static DIFF: NearMiss = NearMiss {
    begins: |line| line.starts_with(b"@@ -"),
    end: NearMissEnd::Prompt,
    advice: "it is a diff, as from `clush --diff`; save the outputs themselves",
};

pub fn begun_by(line: &[u8], settings: &ParseSettings) -> Option<&'static NearMiss> {
    let mut known = settings.all(|fs| fs.near_misses).chain([&DIFF]);
    known.find(|output| (output.begins)(line))
}

#[derive(Default)]
pub struct NearMissParser {
    /// The current output, with the indentation of its first line.
    output: Option<(&'static NearMiss, usize)>,
}

impl LineParser for NearMissParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        let text = line.trim_ascii_start();
        let indent = line.len() - text.len();
        let is_inside = self.output.is_some_and(|(output, top)| match output.end {
            NearMissEnd::NextFormat => false,
            NearMissEnd::Unindented => indent > top || text.starts_with(b"- "),
            NearMissEnd::Prompt => !scan::is_prompt(line),
        });
        if is_inside {
            return Ok(());
        }
        let Some(output) = begun_by(text, cx.settings) else {
            return self.is_skipping().then_some(()).ok_or("expected counters");
        };
        if (self.output).is_none_or(|(known, _)| known.advice != output.advice) {
            cx.refuse(cx.line, output.advice);
        }
        self.output = Some((output, indent));
        Ok(())
    }

    fn is_skipping(&self) -> bool {
        (self.output).is_some_and(|(output, _)| output.end == NearMissEnd::NextFormat)
    }
}
