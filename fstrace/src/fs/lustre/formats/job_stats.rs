//! Takes the lines of a server's job_stats, and gives a block for each job. The file looks like
//! YAML, but several releases print what YAML forbids.

use super::figures::{PrintedCounter, TimeField};
use crate::counters::job_table::JobTable;
use crate::counters::packed_jobs::JobPacker;
use crate::counters::{Block, UNATTRIBUTED};
use crate::fs::lustre::counters::JOB_STATS_RULES;
use crate::model::{Subject, Text};
use crate::stats::parse::{LineError, ParseContext, scan};

pub struct JobStats {
    /// The block of the target as a whole.
    file: Block,
    table: JobStore,
    has_heading: bool,
    /// The job being read.
    entry: Option<Block>,
    /// The line of the entry's id.
    entry_line: u64,
    /// A counter without its closing brace, which a terminal may have wrapped, and its line number.
    unfinished: Option<(Vec<u8>, u64)>,
}

enum JobStore {
    Blocks(Box<JobTable>),
    Packed(JobPacker),
}

impl JobStats {
    pub fn new(subject: Subject, cx: &ParseContext) -> Self {
        Self {
            table: match cx.settings.packs_jobs {
                true => JobStore::Packed(JobPacker::default()),
                false => {
                    JobStore::Blocks(JobTable::with_rules(cx.settings.top, &JOB_STATS_RULES).into())
                }
            },
            file: Block::new(subject),
            has_heading: false,
            entry: None,
            entry_line: 0,
            unfinished: None,
        }
    }

    /// Whether a `job_stats:` now would be the next file's.
    pub fn has_begun(&self) -> bool {
        self.has_heading || self.entry.is_some()
    }

    pub fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        if let Some((start, _)) = &mut self.unfinished {
            if line.ends_with(b"}") && !scan::contains(line, "samples") {
                let whole = [start, line].concat();
                self.unfinished = None;
                return self.line(&whole, cx);
            }
            self.drop_unfinished(cx);
        }
        let (name, value) = scan::split_at(line, b':').ok_or("expected NAME: VALUE")?;
        if name == b"- job_id" {
            self.begin(Some(job_id(value)), cx);
        } else if let Some(fields) = value.strip_prefix(b"{") {
            match fields.strip_suffix(b"}") {
                Some(fields) => self.counter(name, fields, cx)?,
                None => self.unfinished = Some((line.into(), cx.line)),
            }
        } else if let Some(field) = TimeField::named(name) {
            let begun = |entry: &Block| entry.read_ns.is_some() || !entry.counters.is_empty();
            let entry = self.entry_unless(|entry| field == TimeField::Snapshot && begun(entry), cx);
            field.set(entry, value)?;
        } else if name == b"job_stats" {
            self.has_heading = true;
        } else if !(scan::is_name(name) && is_plain(value)) {
            return Err("expected a counter in braces");
        }
        Ok(())
    }

    fn drop_unfinished(&mut self, cx: &mut ParseContext) {
        if let Some((_, line)) = self.unfinished.take() {
            cx.leave_out_line(line, "the counter is cut short");
            self.note_damage();
        }
    }

    fn counter(
        &mut self,
        name: &[u8],
        fields: &[u8],
        cx: &mut ParseContext,
    ) -> Result<(), LineError> {
        let (samples, mut fields) = next_field(fields);
        let count = samples
            .strip_prefix(b"samples:")
            .map(<[u8]>::trim_ascii_start);
        let count = count
            .and_then(scan::whole)
            .ok_or("the count is not a number")?;
        // Most lines count nothing, and other stats files leave such lines out.
        if count == 0 {
            return Ok(());
        }
        let mut figures = PrintedCounter {
            count,
            ..PrintedCounter::default()
        };
        let mut histogram = Vec::new();
        while !fields.is_empty() {
            if let Some(buckets) = fields.strip_prefix(b"hist:") {
                histogram = sizes(buckets).ok_or("the histogram is damaged")?;
                break;
            }
            let field;
            (field, fields) = next_field(fields);
            match scan::split_at(field, b':').ok_or("expected NAME: VALUE in the braces")? {
                (b"unit", unit) => figures.unit = unit,
                (b"min", min) => figures.min = Some(min),
                (b"max", max) => figures.max = Some(max),
                (b"sum", sum) => figures.sum = Some(sum),
                (b"sumsq", squares) => figures.squares = Some(squares),
                _ => {}
            }
        }
        if !scan::is_name(name) {
            return Err("the counter's name is damaged");
        }
        let mut counter = figures.counter(name, cx)?;
        counter.histogram = histogram;
        let entry = self.entry_unless(|entry| entry.counter(&counter.name).is_some(), cx);
        entry.counters.push(counter);
        cx.check_size(entry);
        Ok(())
    }

    /// The current entry, or a new one without an id if `is_over` says that the line cannot belong
    /// to it. Then the next job's id was lost, and its counters must not go to the previous job.
    fn entry_unless(
        &mut self,
        is_over: impl Fn(&Block) -> bool,
        cx: &mut ParseContext,
    ) -> &mut Block {
        if self.entry.as_ref().is_none_or(is_over) {
            cx.warn_at(
                cx.line,
                "a job's id is missing, so its counters are unattributed",
            );
            self.file.partial = true;
            self.begin(None, cx);
        }
        self.entry.get_or_insert_default()
    }

    fn begin(&mut self, id: Option<Text>, cx: &mut ParseContext) {
        self.close_entry(cx);
        let mut subject = self.file.subject.clone();
        match &id {
            None => subject.labels.set(UNATTRIBUTED, "unknown"),
            // A format such as `%j:%u:%H` leaves the job out where there is none.
            Some(id) if id.is_empty() || id.starts_with(':') => {
                subject.labels.set(UNATTRIBUTED, "no_job");
            }
            Some(_) => {}
        }
        subject.job = id.filter(|id| !id.is_empty());
        self.entry = Some(Block::new(subject));
        self.entry_line = cx.line;
    }

    fn close_entry(&mut self, cx: &mut ParseContext) {
        let Some(entry) = self.entry.take() else {
            return;
        };
        self.file.read_ns = self.file.read_ns.max(entry.read_ns);
        if !cx.settings.admits_job(entry.subject.job.as_ref()) {
            return;
        }
        let duplicate = match &mut self.table {
            JobStore::Blocks(table) => table.add(entry),
            JobStore::Packed(packer) => packer.add(entry),
        };
        if let Some(job) = duplicate {
            let text = format_args!("job {job} is a duplicate; its entries are added together");
            cx.warn_at(self.entry_line, text);
        }
    }

    pub fn note_damage(&mut self) {
        self.file.partial = true;
        if let Some(entry) = &mut self.entry {
            entry.partial = true;
        }
    }

    pub fn finish(mut self, cx: &mut ParseContext) {
        self.drop_unfinished(cx);
        self.close_entry(cx);
        let jobs = match self.table {
            JobStore::Blocks(table) => table.finish(&self.file.subject),
            JobStore::Packed(packer) => {
                self.file.packed_jobs = Some(packer.finish());
                Vec::new()
            }
        };
        cx.add_with_jobs(self.file, jobs);
    }
}

/// Whether `value` could belong to a field that a later release added.
fn is_plain(value: &[u8]) -> bool {
    !value.is_empty() && !value.contains(&b'}') && !value.contains(&b':')
}

fn next_field(fields: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b',', fields) {
        Some(at) => (
            fields[..at].trim_ascii(),
            fields[at + 1..].trim_ascii_start(),
        ),
        None => (fields.trim_ascii(), b""),
    }
}

/// Reads `{ 4K: 2, 1M: 10 }`.
fn sizes(text: &[u8]) -> Option<Vec<[u64; 2]>> {
    let (buckets, _) = scan::split_at(text.trim_ascii_start().strip_prefix(b"{")?, b'}')?;
    let buckets = buckets
        .split(|byte| *byte == b',')
        .filter(|b| !b.is_empty());
    let bucket = |bucket| {
        let (size, count) = scan::split_at(bucket, b':')?;
        let (last, digits) = size.split_last()?;
        let size = match b"KMGT".iter().position(|prefix| prefix == last) {
            Some(at) => scan::whole(digits)?.checked_mul(1 << (10 * (at + 1)))?,
            None => scan::whole(size)?,
        };
        Some([size, scan::whole(count)?])
    };
    buckets.map(bucket).collect()
}

/// An id is bare, or in quotes with `\xHH` for some of its bytes.
fn job_id(value: &[u8]) -> Text {
    let Some(mut rest) = value
        .strip_prefix(b"\"")
        .and_then(|v| v.strip_suffix(b"\""))
    else {
        return scan::text(value);
    };
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some((&first, tail)) = rest.split_first() {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let escape = match rest {
            [b'\\', b'x', high, low, tail @ ..] => {
                (digit(high).zip(digit(low))).map(|(high, low)| ((high * 16 + low) as u8, tail))
            }
            _ => None,
        };
        let byte;
        (byte, rest) = escape.unwrap_or((first, tail));
        bytes.push(byte);
    }
    scan::text(&bytes)
}
