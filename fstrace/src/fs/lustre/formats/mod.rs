//! Lustre's stats files, bare or as `lctl get_param` prints any number of them.

mod figures;
mod job_stats;
mod param;

use std::{mem, path::Path};

use self::{figures::TimeField, job_stats::JobStats};
use crate::counters::Block;
use crate::model::{Counter, Value};
use crate::stats::parse::{
    Formats, LineError, LineFormat, LineParser, NearMiss, NearMissEnd, ParseContext, scan,
};

pub use param::{Content, Param};

pub static FORMATS: Formats = Formats {
    summary: "Lustre: stats, md_stats and job_stats files, LNet's stats, and `lctl get_param` output",
    lines: &[LineFormat {
        begins,
        parser: |cx| Box::new(ParamParser::new(cx)),
    }],
    near_misses: &NEAR_MISSES,
    counter_marks: &["{ samples:", " samples ["],
    is_kernel_file: |path| Param::at_path(path).is_lustres(),
    read_empty_file: add_empty_file,
    ..Formats::NONE
};

static NEAR_MISSES: [NearMiss; 3] = [
    NearMiss {
        begins: |line| {
            matches!(
                line,
                b"net:" | b"peer:" | b"route:" | b"routing:" | b"global:"
            ) || scan::starts_with_any(line, &["- net type:", "- nid:", "- primary nid:"])
        },
        end: NearMissEnd::Unindented,
        advice: "it is lnetctl's list of networks, peers or settings; save `lnetctl stats show`",
    },
    NearMiss {
        begins: |line| line == b"top_jobs:",
        end: NearMissEnd::NextFormat,
        advice: "it is lljobstat's summary; save `lctl get_param '*.*.job_stats'` instead",
    },
    NearMiss {
        begins: is_name_of_counters,
        end: NearMissEnd::NextFormat,
        advice: ONLY_NAMES,
    },
];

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

const ONLY_NAMES: &str =
    "it lists Lustre's parameters without their values; run `lctl get_param` without -N";

fn begins(line: &[u8], path: &Path) -> bool {
    match Param::in_line(line) {
        Some((param, value)) if param.file == "version" => is_version(value),
        Some((param, _)) => param.is_lustres(),
        None => {
            content_of(line).is_some()
                || yaml_param(line).is_some()
                || match Param::at_path(path) {
                    param if param.file == "version" => is_version(line),
                    param => !line.is_empty() && is_bare_value(param.content()),
                }
        }
    }
}

fn is_name_of_counters(line: &[u8]) -> bool {
    Param::alone_in(line).is_some_and(|it| it.is_of_device() && it.content() != Content::Other)
}

/// A line of `lctl get_param -y` that cannot be taken for a host's name and its text.
fn yaml_param(line: &[u8]) -> Option<(Param, &[u8])> {
    Param::in_yaml_line(line).filter(|(param, value)| match param.content() {
        _ if param.is_of_device() => true,
        Content::Setting => param.file != "version" || is_version(value),
        Content::Lnet => lnet_numbers(value).is_some(),
        _ => false,
    })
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

/// Jobs and histograms have a colon after the same word.
fn is_top_of_stats(line: &[u8]) -> bool {
    line.starts_with(b"snapshot_time ") && !line.contains(&b':')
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

/// A job_stats file without jobs may have no bytes at all, and is then known only by its path.
fn add_empty_file(cx: &mut ParseContext) {
    let param = Param::at_path(&cx.place.path);
    if param.content() == Content::JobStats {
        cx.add(Block::new(param.subject(Content::JobStats, cx.host())));
    }
}

enum ParamValue {
    /// Nothing has shown yet what the file holds.
    Unknown,
    Jobs(Box<JobStats>),
    Counters(Content, Box<Block>),
    Skipped,
}

/// How the parameter at hand got its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ParamNaming {
    Path,
    Equals,
    Yaml,
}

struct ParamParser {
    param: Param,
    naming: ParamNaming,
    names_each_line: bool,
    section: ParamValue,
    /// Of the section's last `snapshot_time`.
    time_indent: Option<usize>,
    /// The section has had a line.
    has_value: bool,
    /// Any section has.
    has_values: bool,
    /// Some section should have had lines, as every stats file has its time.
    expects_values: bool,
}

impl ParamParser {
    pub fn new(cx: &ParseContext) -> Self {
        Self {
            param: Param::at_path(&cx.place.path),
            naming: ParamNaming::Path,
            names_each_line: false,
            section: ParamValue::Unknown,
            time_indent: None,
            has_value: false,
            has_values: false,
            expects_values: false,
        }
    }

    fn open(&mut self, content: Content, cx: &mut ParseContext) {
        let subject = self.param.subject(content, cx.host());
        if content != Content::Other && subject.target.as_ref().is_some_and(|it| it.contains('*')) {
            cx.warn(
                "`lctl get_param -b` hides the targets' numbers, and prints those with equal \
                 counters once; run it without -b",
            );
        }
        let section = match content {
            Content::JobStats => ParamValue::Jobs(Box::new(JobStats::new(subject, cx))),
            Content::Other => ParamValue::Skipped,
            _ => ParamValue::Counters(content, Box::new(Block::new(subject))),
        };
        (self.has_value, self.time_indent) = (false, None);
        self.expects_values |= content == Content::Stats && self.naming != ParamNaming::Path;
        mem::replace(&mut self.section, section).finish(cx);
    }

    /// The parameter that `line` names, and the start of its value.
    fn named_in<'a>(&self, line: &'a [u8]) -> Option<(Param, ParamNaming, &'a [u8])> {
        let text = line.trim_ascii_start();
        // Every job has these, so they are told quickly.
        let clocks: [&[u8]; 3] = [b"snapshot_time", b"start_time", b"elapsed_time"];
        if clocks.iter().any(|clock| text.starts_with(clock)) {
            return None;
        }
        if let Some((param, value)) = Param::in_line(text) {
            return Some((param, ParamNaming::Equals, value));
        }
        // Among others of its form, a name without dots is a parameter's too.
        let is_node_wide = |_: &_| {
            self.naming == ParamNaming::Yaml
                && text.len() == line.len()
                && content_of(text).is_none()
        };
        let (param, value) =
            yaml_param(text).or_else(|| Param::in_yaml_line(text).filter(is_node_wide))?;
        Some((param, ParamNaming::Yaml, value))
    }

    /// What the file holds that `line` begins, as where `cat` put files one after another.
    fn next_content(&self, line: &[u8], indent: usize) -> Option<Content> {
        let is_new = match &self.section {
            ParamValue::Unknown => {
                let named = Some(self.param.content()).filter(|content| is_bare_value(*content));
                return named.or_else(|| content_of(line));
            }
            ParamValue::Jobs(jobs) if line == b"job_stats:" => jobs.has_begun(),
            // A histogram's time stands further left than a job's.
            ParamValue::Jobs(_) if line.starts_with(b"snapshot_time:") => {
                self.time_indent.is_some_and(|of_jobs| indent < of_jobs)
            }
            ParamValue::Jobs(_) => is_top_of_stats(line),
            _ if !self.has_value => false,
            ParamValue::Counters(Content::Stats, block) if block.read_ns.is_none() => {
                // grep leaves the same few lines of each file.
                let name = figures::stats_line(line).map(|(name, _)| scan::text(name));
                name.is_ok_and(|name| block.counter(&name).is_some())
                    || line.starts_with(b"snapshot_time")
                    || line == b"job_stats:"
            }
            ParamValue::Counters(Content::Stats, _) => {
                line.starts_with(b"snapshot_time") || content_of(line) != Some(Content::Stats)
            }
            ParamValue::Counters(Content::Lnet | Content::ImportState, _) => true,
            // The rows of a histogram may look like anything but these.
            ParamValue::Counters(..) | ParamValue::Skipped => {
                line == b"job_stats:" || is_top_of_stats(line)
            }
        };
        is_new.then(|| content_of(line)).flatten()
    }
}

impl LineParser for ParamParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        // Where a job's time stood as Lustre prints it, so do its other lines.
        if let (ParamValue::Jobs(jobs), [b' ', b' ', ..] | [b'-', ..]) = (&mut self.section, line)
            && self.time_indent == Some(2)
            && !self.names_each_line
        {
            return jobs.line(line, cx);
        }
        let named = self.named_in(line);
        let is_named = named.is_some();
        let value = named.as_ref().map_or(line, |named| named.2);
        let line = value.trim_ascii_start();
        let indent = value.len() - line.len();
        if let Some((param, naming, _)) = named {
            // With -H, each line of a value has the name.
            let goes_on = (&param, naming) == (&self.param, self.naming)
                && !line.is_empty()
                && !is_bare_value(param.content());
            self.names_each_line = goes_on;
            if !goes_on {
                (self.param, self.naming) = (param, naming);
                self.open(self.param.content(), cx);
            }
        }
        if let Some(content) = self.next_content(line, indent) {
            // A name stands for one file only, so the next one's name is missing.
            if !is_named && self.naming != ParamNaming::Path {
                self.param = Param::default();
            }
            self.open(content, cx);
        }
        if line.is_empty() {
            return Ok(());
        }
        (self.has_value, self.has_values) = (true, true);
        if line.starts_with(b"snapshot_time") {
            self.time_indent = Some(indent);
        }
        match &mut self.section {
            ParamValue::Unknown => Err("expected a stats file"),
            ParamValue::Skipped => Ok(()),
            ParamValue::Jobs(jobs) => jobs.line(line, cx),
            ParamValue::Counters(Content::Stats, block) => stats_line(block, line, cx),
            ParamValue::Counters(Content::Lnet, block) => {
                cx.check_size(block);
                lnet_line(block, line)
            }
            ParamValue::Counters(content, block) => {
                value_line(*content, &self.param.file, block, line)
            }
        }
    }

    fn note_damage(&mut self) {
        match &mut self.section {
            ParamValue::Jobs(jobs) => jobs.note_damage(),
            ParamValue::Counters(_, block) => block.partial = true,
            ParamValue::Unknown | ParamValue::Skipped => {}
        }
    }

    fn is_skipping(&self) -> bool {
        let counts = matches!(
            self.section,
            ParamValue::Jobs(_) | ParamValue::Counters(Content::Stats | Content::Lnet, _)
        );
        self.has_value && !counts
    }

    fn finish(self: Box<Self>, cx: &mut ParseContext) {
        if self.expects_values && !self.has_values {
            cx.warn(ONLY_NAMES);
        }
        self.section.finish(cx);
    }
}

impl ParamValue {
    fn finish(self, cx: &mut ParseContext) {
        match self {
            Self::Unknown => {}
            Self::Jobs(jobs) => jobs.finish(cx),
            Self::Counters(_, block) => cx.add(*block),
            Self::Skipped => cx.explain_emptiness(
                "it holds only Lustre parameters that are not counters, such as histograms",
            ),
        }
    }
}

fn stats_line(block: &mut Block, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
    let first = scan::words(line).next().unwrap_or_default();
    if let Some(clock) = TimeField::named(first.strip_suffix(b":").unwrap_or(first)) {
        let value = line[first.len()..].trim_ascii_start();
        return clock.set(block, value.strip_prefix(b":").unwrap_or(value));
    }
    let (name, figures) = figures::stats_line(line)?;
    cx.check_size(block);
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

fn lnet_line(block: &mut Block, line: &[u8]) -> Result<(), LineError> {
    if let Some(numbers) = lnet_numbers(line) {
        let counters = LNET_NAMES.iter().zip(numbers);
        block.counters = counters.map(|(name, n)| lnet_counter(name, n)).collect();
        return Ok(());
    }
    match scan::split_at(line, b':').filter(|(name, _)| scan::is_name(name)) {
        Some((b"statistics", _)) => {}
        Some((name, number)) => {
            let number = scan::whole(number).ok_or("the count is not a number")?;
            let counter = lnet_counter(&scan::text(name), number);
            if block.counter(&counter.name).is_some() {
                return Err("the counter comes again, without `statistics:` above it");
            }
            block.counters.push(counter);
        }
        None => return Err("expected LNet's eleven numbers"),
    }
    Ok(())
}

/// A file of one value, of which later lines tell only more detail.
fn value_line(
    content: Content,
    name: &str,
    block: &mut Block,
    line: &[u8],
) -> Result<(), LineError> {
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
