//! What the sources gave: readings, records for the capture, and notices for the user.

use std::mem;

use crate::counters::Block;
use crate::model::{Event, EventKind, Reading, Record, SourceState, SourceStatus};

/// What the sources gave since the collectors were last asked.
#[derive(Debug, Default)]
pub struct Collected {
    pub readings: Vec<Reading>,
    /// States of sources, and events.
    pub records: Vec<Record>,
    pub(super) notices: Vec<SourceNotice>,
    /// Whole blocks in place of `readings`, if each source is read only once.
    pub(super) whole: Vec<Block>,
}

impl Collected {
    /// For a session: logs what went wrong, and adds it to the records, for reports to repeat.
    pub fn announced(mut self) -> Self {
        for record in &self.records {
            match record {
                Record::Event(it) if it.kind == EventKind::Warning => log::warn!("{}", it.text),
                _ => {}
            }
        }
        for SourceNotice { status, text } in mem::take(&mut self.notices) {
            match status {
                // The source's worker warns if the lack of data lasts.
                SourceStatus::NoData => {}
                // No record is needed, as a report learns of a timeout from the source's state.
                SourceStatus::TimedOut => log::warn!("{text}"),
                SourceStatus::Working | SourceStatus::Unavailable => {
                    log::warn!("{text}");
                    self.records.push(warning(text));
                }
            }
        }
        self
    }
}

pub(super) fn warning(text: String) -> Record {
    Record::Event(Event {
        time_ns: crate::units::wall_ns(),
        kind: EventKind::Warning,
        mount: None,
        text,
    })
}

/// Tells the user that a source has stopped giving all of its counters.
#[derive(Debug)]
pub struct SourceNotice {
    pub status: SourceStatus,
    pub text: String,
}

/// What is wrong with a source, in words. `None` for one that works in full.
pub fn describe(state: &SourceState) -> Option<String> {
    let status = match state.status {
        SourceStatus::Unavailable => " is unavailable",
        SourceStatus::TimedOut => " timed out",
        SourceStatus::Working => " is incomplete",
        SourceStatus::NoData => "",
    };
    let reason = state.reason.as_ref()?;
    Some(format!("{}{status}: {reason}", state.source))
}
