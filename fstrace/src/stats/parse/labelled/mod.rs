//! Sorts the lines of many hosts, tasks or files by the labels that a tool gave them.
//!
//! Tools are run inside one another, as grep is under pdsh, so each label's lines are sorted again.

mod banner;
mod failures;
mod hostlist;
mod label;
mod prefix;

use std::{collections::BTreeMap, path::Path, rc::Rc};

use anyhow::{Result, ensure};

use self::{
    banner::{BannerStep, Banners},
    failures::HostFailures,
    hostlist::MOST_HOSTS,
    label::LineLabel,
    prefix::{LinePrefix, PrefixStyle},
};
use super::{
    ParseContext, ParseSettings,
    context::LineOrigin,
    stream::{LineStream, TextFormat, is_decoration},
};
use crate::model::Text;

/// How deeply labels may nest. Any deeper label is read as part of the text.
const DEEPEST: usize = 4;

#[derive(Default)]
pub struct LabelSplitter {
    origin: Rc<LineOrigin>,
    depth: usize,
    /// The lines without a label.
    plain: LineStream,
    banners: Banners,
    /// The lines under the last banner.
    section: Option<Box<LabelledLines>>,
    /// The lines of the file that grep is now listing.
    file: Option<Box<LabelledLines>>,
    /// `grep -n` put numbers before the lines of `file`.
    is_numbered: bool,
    /// Hosts, tasks and daemons by their prefix. Their lines may be interleaved.
    senders: BTreeMap<Text, LabelledLines>,
    /// The last sender, if that is a daemon: only the first line of its answer has its name.
    daemon: Option<Text>,
    /// Some prefixed lines had a known format, so what looks like a prefix is one.
    is_prefixed: bool,
    has_format: bool,
    /// Files without counters, and their first words. The prefix may have been part of a title.
    silent_files: Vec<(Text, Option<Text>)>,
    failures: HostFailures,
    first_words: Option<Text>,
    /// How often counters were found in these lines.
    finds: u64,
}

/// The lines that have one label.
struct LabelledLines {
    label: LineLabel,
    lines: LabelSplitter,
}

impl LabelSplitter {
    pub fn new(origin: Rc<LineOrigin>) -> Self {
        Self {
            origin,
            ..Self::default()
        }
    }

    pub fn has_format(&self) -> bool {
        self.has_format || self.is_prefixed || self.plain.has_format()
    }

    pub fn has_text(&self) -> bool {
        self.first_words.is_some()
    }

    /// The last few lines of a text that has no known format.
    pub fn titles(&self) -> Vec<Vec<u8>> {
        match self.has_format() {
            true => Vec::new(),
            false => self.plain.titles.clone(),
        }
    }

    pub fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<()> {
        cx.out.guard.take(line.len())?;
        if self.first_words.is_none() && !line.is_empty() {
            self.first_words = Some(failures::quote(line));
        }
        let finds = cx.finds;
        let result = self.sort(line, cx);
        self.finds += cx.finds - finds;
        result
    }

    fn sort(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<()> {
        // The fast path, which nearly all lines of a large table of jobs take.
        let is_body = matches!(line, [b' ', ..] | [b'-', b' ', ..])
            && self.plain.has_format()
            && self.section.is_none()
            && !self.is_prefixed
            && self.banners.is_idle();
        if is_body || self.depth == DEEPEST {
            self.give_to_plain(line, cx);
            return Ok(());
        }
        match self.banners.line(line, cx.line) {
            BannerStep::Pass => self.route(line, cx),
            BannerStep::Held => Ok(()),
            BannerStep::Release(held) => {
                self.route_held(held, cx)?;
                self.sort(line, cx)
            }
            BannerStep::Begin(label, output) => {
                self.end_section(cx);
                self.section = Some(Box::new(self.branch(label, cx)));
                // `ansible -o` spells out the line endings.
                let output = String::from_utf8_lossy(output);
                let is_json = output.starts_with('{') && !output.starts_with("{\\n");
                let mut lines = output.splitn(if is_json { 1 } else { usize::MAX }, "\\n");
                lines.try_for_each(|line| self.route(line.trim_end().as_bytes(), cx))
            }
        }
    }

    /// Routes lines that were held back as a possible banner, under their own numbers.
    fn route_held(&mut self, held: Vec<(u64, Vec<u8>)>, cx: &mut ParseContext) -> Result<()> {
        let current = cx.line;
        for (number, line) in held {
            cx.line = number;
            self.route(&line, cx)?;
        }
        cx.line = current;
        Ok(())
    }

    /// Takes a line that is no banner.
    fn route(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<()> {
        if self.failures.take_report(line) {
            return Ok(());
        }
        if let Some(section) = &mut self.section {
            section.lines.line(line, cx)?;
            self.has_format |= section.lines.has_format();
            return Ok(());
        }
        if self.failures.take_error(line, cx.line) {
            return Ok(());
        }
        if let Some(prefix) =
            LinePrefix::of(line).filter(|prefix| self.is_label(prefix, line, cx.settings))
        {
            return self.route_prefixed(&prefix, cx);
        }
        let daemon = (self.daemon.as_ref()).and_then(|name| self.senders.get_mut(name));
        if let Some(daemon) = daemon.filter(|it| it.lines.plain.is_in_document()) {
            return daemon.lines.line(line, cx);
        }
        self.give_to_plain(line, cx);
        if self.is_prefixed && !self.plain.has_format() && !is_decoration(line, cx.settings) {
            cx.leave_out_line(cx.line, "expected a host or file first");
        }
        Ok(())
    }

    fn give_to_plain(&mut self, line: &[u8], cx: &mut ParseContext) {
        if !Rc::ptr_eq(&cx.origin, &self.origin) {
            cx.origin = self.origin.clone();
        }
        self.plain.line(line, cx);
    }

    fn is_current_file(&self, name: &str) -> bool {
        (self.file.as_ref())
            .is_some_and(|it| matches!(&it.label, LineLabel::File(own) if own == name))
    }

    /// Whether a tool put `prefix` there. Many lines of counters begin with a name and a colon.
    fn is_label(&self, prefix: &LinePrefix, line: &[u8], settings: &ParseSettings) -> bool {
        let sender = self.senders.get(prefix.name);
        if sender.is_some_and(|it| it.lines.has_format())
            || (self.is_prefixed && self.is_current_file(prefix.name))
        {
            return true;
        }
        // A prefix before JSON is more often a host's name than noise.
        if TextFormat::begun_by(line, &self.origin.path, settings)
            .is_some_and(|it| it != TextFormat::Json)
        {
            return false;
        }
        !self.plain.has_format()
            || (prefix.style != PrefixStyle::Task
                && !self.plain.is_in_document()
                && TextFormat::surely_begun_by(prefix.text(), Path::new(""), settings).is_some())
    }

    fn route_prefixed(&mut self, prefix: &LinePrefix, cx: &mut ParseContext) -> Result<()> {
        // If a file's line begins with a space, grep's prefix looks like a host's.
        let is_file = self.is_current_file(prefix.name)
            || (prefix.style == PrefixStyle::File && !self.senders.contains_key(prefix.name));
        if is_file {
            return self.give_to_file(prefix, cx);
        }
        let hosts = (prefix.style == PrefixStyle::Hosts).then(|| hostlist::expand(prefix.name));
        let Some(hosts) = hosts.flatten() else {
            return self.give_to_sender(prefix, cx);
        };
        hosts.iter().try_for_each(|name| {
            let (style, rest) = (PrefixStyle::Host, prefix.rest);
            self.give_to_sender(&LinePrefix { style, name, rest }, cx)
        })
    }

    fn give_to_file(&mut self, prefix: &LinePrefix, cx: &mut ParseContext) -> Result<()> {
        let bare = prefix::without_line_number(prefix.rest);
        if !self.is_current_file(prefix.name) {
            self.end_file(cx);
            self.file = Some(Box::new(self.branch(prefix.label(cx.settings), cx)));
            self.is_numbered = bare.is_some();
        }
        if let Some(file) = &mut self.file {
            let line = bare.filter(|_| self.is_numbered).unwrap_or(prefix.rest);
            file.lines.line(line, cx)?;
            self.is_prefixed |=
                file.lines.has_format() || cx.settings.is_kernel_file(&file.lines.origin.path);
        }
        Ok(())
    }

    fn give_to_sender(&mut self, prefix: &LinePrefix, cx: &mut ParseContext) -> Result<()> {
        if !self.senders.contains_key(prefix.name) {
            cx.senders += 1;
            ensure!(
                cx.senders <= MOST_HOSTS,
                "it has more hosts or tasks than the limit of {MOST_HOSTS}; split it"
            );
            let branch = self.branch(prefix.label(cx.settings), cx);
            self.senders.insert(prefix.name.into(), branch);
        }
        let Some(LabelledLines { label, lines }) = self.senders.get_mut(prefix.name) else {
            return Ok(());
        };
        if matches!(label, LineLabel::Daemon(_)) && lines.plain.is_in_document() {
            // A name on every line is a host's, even if it looks like a daemon's.
            *label = LineLabel::Host(prefix.name.into());
            lines.origin = Rc::new(label.origin_in(&self.origin, cx.settings.counter_rules));
        }
        self.daemon = matches!(label, LineLabel::Daemon(_)).then(|| prefix.name.into());
        lines.line(prefix.text(), cx)?;
        self.is_prefixed |= lines.has_format();
        Ok(())
    }

    fn branch(&self, label: LineLabel, cx: &ParseContext) -> LabelledLines {
        let lines = Self {
            depth: self.depth + 1,
            ..Self::new(Rc::new(
                label.origin_in(&self.origin, cx.settings.counter_rules),
            ))
        };
        LabelledLines { label, lines }
    }

    /// Finishes `branch`. Gives its name and first words if it should have held counters and did not.
    fn end(
        &mut self,
        mut branch: LabelledLines,
        cx: &mut ParseContext,
    ) -> Option<(Text, Option<Text>)> {
        let name = Text::from(branch.label.to_string());
        if branch.lines.finish(cx) {
            if !matches!(branch.label, LineLabel::File(_)) {
                self.failures.answered.insert(name);
            }
            return None;
        }
        let is_expected =
            matches!(&branch.label, LineLabel::File(it) if cx.settings.is_kernel_file(it.as_ref()));
        (!is_expected).then_some((name, branch.lines.first_words))
    }

    fn end_section(&mut self, cx: &mut ParseContext) {
        if let Some((name, said)) = self.section.take().and_then(|it| self.end(*it, cx)) {
            self.failures.note_silence(name, said);
        }
    }

    fn end_file(&mut self, cx: &mut ParseContext) {
        let silent = self.file.take().and_then(|it| self.end(*it, cx));
        self.silent_files.extend(silent);
    }

    /// The text broke off, so the last counters under each label are incomplete.
    pub fn note_damage(&mut self) {
        self.plain.note_damage();
        let open = self
            .section
            .as_deref_mut()
            .into_iter()
            .chain(self.file.as_deref_mut());
        for branch in open.chain(self.senders.values_mut()) {
            branch.lines.note_damage();
        }
    }

    /// Ends all open outputs, and tells whether the lines held counters.
    pub fn finish(&mut self, cx: &mut ParseContext) -> bool {
        let finds = cx.finds;
        let held = self.banners.release();
        if let Err(error) = self.route_held(held, cx) {
            cx.exceed(error);
        }
        cx.origin = self.origin.clone();
        self.plain.finish(cx);
        if !self.has_text() {
            for fs in &cx.settings.formats {
                (fs.read_empty_file)(cx);
            }
        }
        self.end_section(cx);
        self.end_file(cx);
        let mut silent = std::mem::take(&mut self.silent_files);
        for sender in std::mem::take(&mut self.senders).into_values() {
            silent.extend(self.end(sender, cx));
        }
        for (name, said) in silent {
            // If no prefixed line had a format, a prefix such as `Note:` was only part of a title.
            if self.is_prefixed || self.failures.reported.contains_key(&name) {
                self.failures.note_silence(name, said);
            }
        }
        self.finds += cx.finds - finds;
        if self.finds > 0 {
            std::mem::take(&mut self.failures).warn(cx);
        }
        self.finds > 0
    }
}
