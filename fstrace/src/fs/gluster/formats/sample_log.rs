//! Takes the dates and blocks in the log of a script such as `gvp.sh`, and gives each block its time.

use std::collections::HashMap;

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::counters::Block;
use crate::stats::parse::{ParseContext, scan};

/// `gvp.sh` begins its log with the minute it started in.
const LOG_START: &str = "%Y-%m-%d-%H-%M";
/// What `date` prints in common locales, once the zone is taken out.
const DATES: [&str; 5] = [
    "%a %b %d %H:%M:%S %Y",
    "%a %b %d %I:%M:%S %p %Y",
    "%a %d %b %Y %H:%M:%S",
    "%a %d %b %Y %I:%M:%S %p",
    "%a %d %b %H:%M:%S %Y",
];

/// Whether `line` tells when samples were taken.
pub fn is_date(line: &[u8]) -> bool {
    SampleLog::default().line(line, || TimeZone::UTC)
}

#[derive(Default)]
pub struct SampleLog {
    start_ns: Option<u64>,
    step_ns: Option<u64>,
    /// The latest date so far.
    date_ns: Option<u64>,
    dates: usize,
    blocks: Vec<Block>,
}

impl SampleLog {
    /// Takes `line` if it is a date, or gvp.sh's start or step, and tells whether it was.
    pub fn line(&mut self, line: &[u8], zone: impl Fn() -> TimeZone) -> bool {
        if let Some([seconds, _samples]) = scan::wholes(line) {
            self.step_ns = seconds.checked_mul(scan::SECOND_NS);
        } else if let Ok(start) = DateTime::strptime(LOG_START, line) {
            self.start_ns = in_zone(start, zone());
        } else if let Some(date_ns) = date(line, zone) {
            self.date_ns = Some(date_ns);
            self.dates += 1;
        } else {
            return false;
        }
        true
    }

    pub fn add(&mut self, block: Block) {
        self.blocks.push(Block {
            time_ns: self.date_ns,
            ..block
        });
    }

    /// Adds the blocks. A single date is only a title, so times then come from the start and step.
    pub fn finish(self, cx: &mut ParseContext) {
        let mut seen = HashMap::new();
        for mut block in self.blocks {
            if self.dates < 2 {
                let samples: &mut u64 = seen.entry(block.subject.clone()).or_default();
                *samples += 1;
                block.time_ns = (self.start_ns.zip(self.step_ns))
                    .and_then(|(start, step)| start.checked_add(step.checked_mul(*samples)?));
            }
            super::blocks::add(block, cx);
        }
    }
}

fn in_zone(time: DateTime, zone: TimeZone) -> Option<u64> {
    scan::since_epoch_ns(zone.to_timestamp(time).ok()?)
}

/// Reads the output of `date`. Abbreviations are ambiguous, so all but UTC stand for `zone`.
fn date(line: &[u8], zone: impl Fn() -> TimeZone) -> Option<u64> {
    let line = str::from_utf8(line).ok()?;
    if let Ok(time) = line.parse::<Timestamp>() {
        return scan::since_epoch_ns(time);
    }
    let is_zone = |word: &&str| {
        let is_abbreviation = word.len() > 2 && word.bytes().all(|b| b.is_ascii_uppercase());
        is_abbreviation || word.starts_with(['+', '-'])
    };
    let (zones, words): (Vec<_>, Vec<_>) = line.split_whitespace().partition(is_zone);
    let words = words.join(" ");
    let time = DATES
        .iter()
        .find_map(|form| DateTime::strptime(form, &words).ok())?;
    let own_zone = match zones[..] {
        ["UTC" | "GMT"] => Some(TimeZone::UTC),
        [offset] if offset.starts_with(['+', '-']) => jiff::fmt::temporal::DateTimeParser::new()
            .parse_time_zone(offset)
            .ok(),
        _ => None,
    };
    in_zone(time, own_zone.unwrap_or_else(zone))
}
