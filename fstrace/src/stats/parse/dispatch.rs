//! Takes one text, adds its counters to a collection, and gives the outcome.

use std::io::BufRead;

use anyhow::{Result, bail};

use super::{ParseContext, TextOrigin, labelled::LabelSplitter, lines};
use crate::stats::{ParseSettings, collection::Collection};

/// A text that shows no known format within this many lines has none.
const LONGEST_PREAMBLE: u64 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParseOutcome {
    Counters,
    /// The format is known, but there is nothing to count, for this reason.
    NoCounters(String),
    /// The text has counters, but a filter left them all out, as this says.
    FilteredOut(String),
    /// The text is blank, as a table of jobs may be that lists none.
    Empty,
    /// The text begins as JSON or XML, but cannot be read, for this reason.
    Damaged(String),
    Unknown,
}

/// Adds the counters in a text to `out`. On an error, those read so far stay in `out`.
pub fn parse(
    reader: &mut dyn BufRead,
    origin: &TextOrigin,
    settings: &ParseSettings,
    out: &mut Collection,
) -> Result<ParseOutcome> {
    let added_before = out.added();
    let mut cx = ParseContext::new(origin, settings, out);
    let (mut splitter, mut scratch) = (LabelSplitter::new(cx.origin.clone()), Vec::new());
    let result = lines::for_each_line(reader, |line, number| {
        cx.line = number;
        splitter.line(lines::clean(line, &mut scratch), &mut cx)?;
        if let Some(limit) = &cx.excess {
            bail!("{limit}");
        }
        Ok(number < LONGEST_PREAMBLE || splitter.has_format())
    });
    cx.out.guard.check()?;
    if result.is_err() {
        splitter.note_damage();
    }
    let (has_text, titles) = (splitter.has_text(), splitter.titles());
    splitter.finish(&mut cx);
    result.and(cx.out.guard.check())?;
    if let Some(limit) = &cx.excess {
        bail!("{limit}");
    }
    if cx.out.added() > added_before {
        cx.remarks.into_iter().for_each(|text| cx.out.warn(text));
        return Ok(ParseOutcome::Counters);
    }
    if !has_text {
        return Ok(ParseOutcome::Empty);
    }
    let reason = (settings.formats.iter()).find_map(|fs| (fs.explain_titles)(&titles, &cx));
    Ok(match (cx.verdict, reason) {
        (Some(verdict), _) => verdict,
        (None, Some(reason)) => ParseOutcome::NoCounters(reason.into()),
        (None, None) if settings.is_kernel_file(&origin.path) => ParseOutcome::NoCounters(
            "it is one of the file system's files that hold no counters".into(),
        ),
        (None, None) => ParseOutcome::Unknown,
    })
}
