//! Finds where each of Lustre's files begins in a text, and hands its lines to their reader.

use std::mem;

use super::job_stats::JobStats;
use super::values::{lnet_line, stats_line, value_line};
use super::{Content, ONLY_NAMES, Param, content_of, figures, is_bare_value, yaml_param};
use crate::counters::Block;
use crate::stats::parse::{LineError, LineParser, ParseContext, scan};

/// The reader of the current file.
#[derive(Default)]
enum Section {
    /// Nothing has shown yet what the file holds.
    #[default]
    Unknown,
    Jobs(Box<JobStats>),
    Counters(Content, Box<Block>),
    Skipped,
}

/// How the current parameter got its name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum ParamNaming {
    #[default]
    Path,
    Equals,
    Yaml,
}

#[derive(Default)]
pub struct ParamParser {
    param: Param,
    naming: ParamNaming,
    /// The name is repeated on every line, as with `lctl get_param -H`.
    names_each_line: bool,
    section: Section,
    /// The indentation of the section's last `snapshot_time`.
    time_indent: Option<usize>,
    /// The section has had a line.
    has_value: bool,
    /// Some section has had a line.
    has_any_value: bool,
    /// Some section should have had lines, as every stats file has its time.
    expects_values: bool,
}

impl ParamParser {
    pub fn new(cx: &ParseContext) -> Self {
        Self {
            param: Param::at_path(&cx.origin.path),
            ..Self::default()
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
            Content::JobStats => Section::Jobs(Box::new(JobStats::new(subject, cx))),
            Content::Other => Section::Skipped,
            _ => Section::Counters(content, Box::new(Block::new(subject))),
        };
        (self.has_value, self.time_indent) = (false, None);
        self.expects_values |= content == Content::Stats && self.naming != ParamNaming::Path;
        mem::replace(&mut self.section, section).finish(cx);
    }

    /// The parameter that `line` names, and the start of its value.
    fn named_in<'a>(&self, line: &'a [u8]) -> Option<(Param, ParamNaming, &'a [u8])> {
        let text = line.trim_ascii_start();
        // Every job has these lines, so they are ruled out first.
        let fields: [&[u8]; 3] = [b"snapshot_time", b"start_time", b"elapsed_time"];
        if fields.iter().any(|field| text.starts_with(field)) {
            return None;
        }
        if let Some((param, value)) = Param::in_line(text) {
            return Some((param, ParamNaming::Equals, value));
        }
        // In the output of `-y`, a name without dots is a parameter's too.
        let is_node_wide = |_: &_| {
            self.naming == ParamNaming::Yaml
                && text.len() == line.len()
                && content_of(text).is_none()
        };
        let (param, value) =
            yaml_param(text).or_else(|| Param::in_yaml_line(text).filter(is_node_wide))?;
        Some((param, ParamNaming::Yaml, value))
    }

    /// If `line` begins another file, as when `cat` joined several, what that file holds.
    fn next_content(&self, line: &[u8], indent: usize) -> Option<Content> {
        let is_new = match &self.section {
            Section::Unknown => {
                let named = Some(self.param.content()).filter(|content| is_bare_value(*content));
                return named.or_else(|| content_of(line));
            }
            Section::Jobs(jobs) if line == b"job_stats:" => jobs.has_begun(),
            // A histogram's time stands further left than a job's.
            Section::Jobs(_) if line.starts_with(b"snapshot_time:") => {
                self.time_indent.is_some_and(|of_jobs| indent < of_jobs)
            }
            Section::Jobs(_) => is_top_of_stats(line),
            _ if !self.has_value => false,
            Section::Counters(Content::Stats, block) if block.read_ns.is_none() => {
                // grep leaves the same few lines of each file.
                let name = figures::stats_line(line).map(|(name, _)| scan::text(name));
                name.is_ok_and(|name| block.counter(&name).is_some())
                    || line.starts_with(b"snapshot_time")
                    || line == b"job_stats:"
            }
            Section::Counters(Content::Stats, _) => {
                line.starts_with(b"snapshot_time") || content_of(line) != Some(Content::Stats)
            }
            Section::Counters(Content::Lnet | Content::ImportState, _) => true,
            // A histogram's rows may look like anything except these two lines.
            Section::Counters(..) | Section::Skipped => {
                line == b"job_stats:" || is_top_of_stats(line)
            }
        };
        is_new.then(|| content_of(line)).flatten()
    }
}

impl LineParser for ParamParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        // The fast path: if the jobs' times have Lustre's own indentation, so do their other lines.
        if let (Section::Jobs(jobs), [b' ', b' ', ..] | [b'-', ..]) = (&mut self.section, line)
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
        (self.has_value, self.has_any_value) = (true, true);
        if line.starts_with(b"snapshot_time") {
            self.time_indent = Some(indent);
        }
        match &mut self.section {
            Section::Unknown => Err("expected a stats file"),
            Section::Skipped => Ok(()),
            Section::Jobs(jobs) => jobs.line(line, cx),
            Section::Counters(Content::Stats, block) => stats_line(block, line, cx),
            Section::Counters(Content::Lnet, block) => {
                cx.check_size(block);
                lnet_line(block, line)
            }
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

    fn is_skipping(&self) -> bool {
        let counts = matches!(
            self.section,
            Section::Jobs(_) | Section::Counters(Content::Stats | Content::Lnet, _)
        );
        self.has_value && !counts
    }

    fn finish(self: Box<Self>, cx: &mut ParseContext) {
        if self.expects_values && !self.has_any_value {
            cx.warn(ONLY_NAMES);
        }
        self.section.finish(cx);
    }
}

impl Section {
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

/// Whether a stats file begins here. Jobs and histograms have a colon after `snapshot_time`.
fn is_top_of_stats(line: &[u8]) -> bool {
    line.starts_with(b"snapshot_time ") && !line.contains(&b':')
}
