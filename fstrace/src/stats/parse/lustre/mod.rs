//! Lustre's stats files, bare or as `lctl get_param` prints any number of them.

mod figures;
mod job_stats;
mod param;

use std::{mem, path::Path};

use self::{figures::Clock, job_stats::JobStats};
use super::{Context, Damage, LineParser, scan};
use crate::{
    model::{Counter, Value},
    stats::Block,
};

pub use param::{Content, Param};

/// The numbers in LNet's stats file, under the names that `lnetctl` gives them.
const LNET_NAMES: [&str; 11] = [
    "msgs_alloc",
    "msgs_max",
    "errors",
    "send_count",
    "recv_count",
    "route_count",
    "drop_count",
    "send_length",
    "recv_length",
    "route_length",
    "drop_length",
];

pub(super) fn begins(line: &[u8], path: &Path) -> bool {
    match Param::in_line(line) {
        Some((param, value)) if param.file == "version" => is_version(value),
        Some((param, _)) => param.is_lustres(),
        None => {
            content_of(line).is_some()
                || match Param::at_path(path) {
                    param if param.file == "version" => is_version(line),
                    param => !line.is_empty() && is_bare_value(param.content()),
                }
        }
    }
}

fn is_bare_value(content: Content) -> bool {
    matches!(content, Content::Setting | Content::CleanupInterval)
}

fn is_version(value: &[u8]) -> bool {
    value.starts_with(b"2.") || value.starts_with(b"lustre: ")
}

/// What a file holds that has this line at or near its top.
fn content_of(line: &[u8]) -> Option<Content> {
    let first = scan::words(line).next()?;
    if line == b"job_stats:" || line.starts_with(b"- job_id:") {
        Some(Content::JobStats)
    } else if first == b"snapshot_time:" {
        // Only the histograms, such as brw_stats, put a colon there.
        Some(Content::Other)
    } else if first == b"snapshot_time" || figures::stats_line(line).is_ok() {
        Some(Content::Stats)
    } else if first == b"current_state:" {
        Some(Content::ImportState)
    } else {
        (line == b"statistics:" || lnet_numbers(line).is_some()).then_some(Content::Lnet)
    }
}

fn lnet_numbers(line: &[u8]) -> Option<[u64; 11]> {
    let numbers: Option<Vec<_>> = scan::words(line).take(12).map(scan::whole).collect();
    numbers?.try_into().ok()
}

fn lnet_counter(name: &str, number: u64) -> Counter {
    if name.ends_with("_alloc") || name.ends_with("_max") {
        Counter::gauge(name, None, number)
    } else if name.ends_with("_length") {
        Counter {
            sum: Some(number),
            ..Counter::new(name, Some(Counter::BYTES))
        }
    } else {
        Counter {
            count: Some(number),
            ..Counter::new(name, None)
        }
    }
}

/// A job_stats file without jobs may have no bytes at all. Tells whether the path names one.
pub(super) fn add_empty_file(cx: &mut Context) -> bool {
    let param = Param::at_path(&cx.origin.path);
    let is_job_stats = param.content() == Content::JobStats;
    if is_job_stats {
        let subject = param.subject(Content::JobStats, cx.host.clone());
        cx.out.add(Block::new(subject));
    }
    is_job_stats
}

enum Section {
    /// Nothing has shown yet what the file holds.
    Unknown,
    Jobs(Box<JobStats>),
    Counters(Content, Box<Block>),
    Skipped,
}

pub(super) struct Parser {
    param: Param,
    section: Section,
}

impl Parser {
    pub fn new(cx: &Context) -> Self {
        Self {
            param: Param::at_path(&cx.origin.path),
            section: Section::Unknown,
        }
    }

    fn open(&mut self, content: Content, cx: &mut Context) {
        let subject = self.param.subject(content, cx.host.clone());
        let section = match content {
            Content::JobStats => Section::Jobs(Box::new(JobStats::new(subject, cx))),
            Content::Other => Section::Skipped,
            _ => Section::Counters(content, Box::new(Block::new(subject))),
        };
        mem::replace(&mut self.section, section).finish(cx);
    }

    /// Opens a section if `line` begins one, as where `cat` put files one after another.
    fn open_if_new(&mut self, line: &[u8], cx: &mut Context) {
        let is_new = match &self.section {
            Section::Unknown => true,
            Section::Jobs(jobs) => jobs.has_jobs() && line == b"job_stats:",
            Section::Counters(Content::Stats, block) => {
                (block.read_ns.is_some() && line.starts_with(b"snapshot_time"))
                    || line == b"job_stats:"
            }
            Section::Counters(..) | Section::Skipped => false,
        };
        if is_new {
            let named = Some(self.param.content()).filter(|content| is_bare_value(*content));
            if let Some(content) = named.or_else(|| content_of(line)) {
                self.open(content, cx);
            }
        }
    }
}

impl LineParser for Parser {
    fn line(&mut self, mut line: &[u8], cx: &mut Context) -> Result<(), Damage> {
        if let (Section::Jobs(jobs), [b' ' | b'-', ..]) = (&mut self.section, line) {
            return jobs.line(line, cx);
        }
        line = line.trim_ascii_start();
        match Param::in_line(line) {
            Some((param, value)) => {
                self.param = param;
                self.open(self.param.content(), cx);
                line = value;
            }
            None => self.open_if_new(line, cx),
        }
        match &mut self.section {
            _ if line.is_empty() => Ok(()),
            Section::Unknown => Err("expected a stats file"),
            Section::Skipped => Ok(()),
            Section::Jobs(jobs) => jobs.line(line, cx),
            Section::Counters(Content::Stats, block) => stats_line(block, line, cx),
            Section::Counters(Content::Lnet, block) => lnet_line(block, line),
            Section::Counters(content, block) => {
                value_line(*content, &self.param.file, block, line)
            }
        }
    }

    fn note_damage(&mut self) {
        match &mut self.section {
            Section::Jobs(jobs) => jobs.note_damage(),
            Section::Counters(_, block) => block.partial = true,
            Section::Unknown | Section::Skipped => {}
        }
    }

    fn finish(self: Box<Self>, cx: &mut Context) {
        self.section.finish(cx);
    }
}

impl Section {
    fn finish(self, cx: &mut Context) {
        match self {
            Self::Unknown => {}
            Self::Jobs(jobs) => jobs.finish(cx),
            Self::Counters(_, block) => cx.out.add(*block),
            Self::Skipped => cx.explain_emptiness(
                "it holds only Lustre parameters that are not counters, such as histograms",
            ),
        }
    }
}

fn stats_line(block: &mut Block, line: &[u8], cx: &mut Context) -> Result<(), Damage> {
    let first = scan::words(line).next().unwrap_or_default();
    if let Some(clock) = Clock::named(first.strip_suffix(b":").unwrap_or(first)) {
        let value = line[first.len()..].trim_ascii_start();
        return clock.set(block, value.strip_prefix(b":").unwrap_or(value));
    }
    let (name, figures) = figures::stats_line(line)?;
    let counter = figures.counter(name, cx)?;
    match block.counter(&counter.name) {
        // Lustre gives a few names to two counters.
        Some(same) if same.unit == counter.unit => block.add(&counter),
        Some(_) => {
            let name = format!("{}_{}", counter.name, scan::text(figures.unit)).into();
            block.add(&Counter { name, ..counter });
        }
        None => block.counters.push(counter),
    }
    Ok(())
}

fn lnet_line(block: &mut Block, line: &[u8]) -> Result<(), Damage> {
    if let Some(numbers) = lnet_numbers(line) {
        let counters = LNET_NAMES.iter().zip(numbers);
        block.counters = counters.map(|(name, n)| lnet_counter(name, n)).collect();
        return Ok(());
    }
    match scan::split_at(line, b':').filter(|(name, _)| scan::is_name(name)) {
        Some((b"statistics", _)) => block.counters.clear(),
        Some((name, number)) => {
            let number = scan::whole(number).ok_or("the count is not a number")?;
            block.add(&lnet_counter(&scan::text(name), number));
        }
        None => return Err("expected LNet's eleven numbers"),
    }
    Ok(())
}

/// A file of one value, of which later lines tell only more detail.
fn value_line(content: Content, name: &str, block: &mut Block, line: &[u8]) -> Result<(), Damage> {
    if !block.counters.is_empty() {
        return Ok(());
    }
    let text = |prefix: &[u8]| {
        let value = line.strip_prefix(prefix).unwrap_or(line);
        Value::Text(scan::text(value.trim_ascii()))
    };
    block.counters.push(match content {
        Content::CleanupInterval => {
            let time = scan::seconds_as_ns(line).ok_or("expected a number of seconds")?;
            Counter::gauge(name, Some(Counter::NS), time)
        }
        Content::ImportState => Counter::gauge("state", None, text(b"current_state:")),
        _ => Counter::gauge(name, None, text(b"lustre: ")),
    });
    Ok(())
}
