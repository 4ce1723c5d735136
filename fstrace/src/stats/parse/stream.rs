//! Takes the lines of one host or file, and hands them to the parser of their format. The first
//! line that is typical of a format decides; the lines above it are titles.

use std::path::Path;

use super::json::{self, JsonParser};
use super::near_miss::{self, NearMissParser};
use super::{LineFormat, LineParser, ParseContext, ParseSettings, scan};

/// How many titles are kept for the parser, as they may hold a date or a name.
const TITLE_LINES: usize = 4;
const LONGEST_TITLE: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum TextFormat {
    Json,
    Lines(&'static LineFormat),
    NearMiss,
}

impl TextFormat {
    pub fn begun_by(line: &[u8], path: &Path, settings: &ParseSettings) -> Option<Self> {
        let line = line.trim_ascii_start();
        if json::start_in(line, settings).is_some() {
            return Some(Self::Json);
        }
        // In reverse, as the first file system claims any line of a file whose name it knows.
        let mut formats = settings.formats.iter().rev().flat_map(|fs| fs.lines);
        match formats.find(|format| (format.begins)(line, path)) {
            Some(format) => Some(Self::Lines(format)),
            None => near_miss::begun_by(line, settings).map(|_| Self::NearMiss),
        }
    }

    /// Like `begun_by`, but only if `line` leaves no doubt, for use amid lines that may hold anything.
    pub fn surely_begun_by(line: &[u8], path: &Path, settings: &ParseSettings) -> Option<Self> {
        Self::begun_by(line, path, settings).filter(|format| match format {
            Self::Json => !line.trim_ascii_start().starts_with(b"["),
            Self::Lines(_) => true,
            Self::NearMiss => false,
        })
    }
}

#[derive(Default)]
pub struct LineStream {
    parser: Option<(TextFormat, Box<dyn LineParser>)>,
    pub titles: Vec<Vec<u8>>,
    /// Some title looked like counters, and a remark has said so.
    has_headless_counters: bool,
}

impl LineStream {
    pub fn has_format(&self) -> bool {
        self.parser.is_some()
    }

    pub fn is_in_document(&self) -> bool {
        (self.parser.as_ref()).is_some_and(|(_, parser)| parser.is_in_document())
    }

    pub fn line(&mut self, line: &[u8], cx: &mut ParseContext) {
        if line.is_empty() {
            return;
        }
        let Some((format, parser)) = &mut self.parser else {
            return match TextFormat::begun_by(line, &cx.origin.path, cx.settings) {
                Some(format) => self.begin(format, line, cx),
                None => self.pass_over(line, cx),
            };
        };
        if parser.is_skipping()
            && let Some(other) = TextFormat::surely_begun_by(line, &cx.origin.path, cx.settings)
            && other != *format
        {
            return self.begin(other, line, cx);
        }
        let Err(damage) = parser.line(line, cx) else {
            return;
        };
        match TextFormat::begun_by(line, &cx.origin.path, cx.settings)
            .filter(|other| other != format)
        {
            Some(other) => self.begin(other, line, cx),
            None if is_decoration(line, cx.settings) => self.keep_title(line, cx),
            None => {
                parser.note_damage();
                cx.leave_out_line(cx.line, damage);
            }
        }
    }

    fn pass_over(&mut self, line: &[u8], cx: &mut ParseContext) {
        if !self.has_headless_counters && looks_like_counters(line, cx.settings) {
            self.has_headless_counters = true;
            let text = "figures with no heading above them are left out, as where a file's top \
                        is cut off";
            // Lines such as `READ: 1 2 3 4` each pass for another host's first.
            if !cx.remarks.last().is_some_and(|last| last.ends_with(text)) {
                cx.remark(cx.line, text);
            }
        }
        self.keep_title(line, cx);
    }

    fn keep_title(&mut self, line: &[u8], cx: &mut ParseContext) {
        cx.release = cx.settings.release_in(line).or(cx.release);
        if line.len() <= LONGEST_TITLE {
            if self.titles.len() == TITLE_LINES {
                self.titles.remove(0);
            }
            self.titles.push(line.into());
        }
    }

    fn begin(&mut self, format: TextFormat, line: &[u8], cx: &mut ParseContext) {
        self.finish(cx);
        let mut parser = match format {
            TextFormat::Json => Box::<JsonParser>::default(),
            TextFormat::Lines(format) => (format.parser)(cx),
            TextFormat::NearMiss => Box::<NearMissParser>::default(),
        };
        for title in self.titles.drain(..) {
            parser.title(&title, cx);
        }
        self.parser = Some((format, parser));
        self.line(line, cx);
    }

    pub fn note_damage(&mut self) {
        if let Some((_, parser)) = &mut self.parser {
            parser.note_damage();
        }
    }

    pub fn finish(&mut self, cx: &mut ParseContext) {
        if let Some((_, parser)) = self.parser.take() {
            parser.finish(cx);
        }
    }
}

/// Whether `line` is what a session or a script puts between outputs, and holds no counters.
pub fn is_decoration(line: &[u8], settings: &ParseSettings) -> bool {
    let first_word = scan::words(line).next().map(scan::text);
    let is_log_line = first_word.is_some_and(|word| word.parse::<jiff::Timestamp>().is_ok());
    ((scan::is_prompt(line) || is_log_line) && !looks_like_counters(line, settings))
        || scan::is_rule(line)
        || settings.release_in(line).is_some()
        || (line.contains(&b':') && settings.formats.iter().any(|fs| (fs.is_date)(line)))
}

fn looks_like_counters(line: &[u8], settings: &ParseSettings) -> bool {
    let is_command = scan::starts_with_any(line, &["[", "$", "#"]);
    let mut numbers = scan::words(line).filter(|word| scan::real(word).is_some());
    let mut marks = settings.all(|fs| fs.counter_marks);
    !is_command && (marks.any(|mark| scan::contains(line, mark)) || numbers.nth(3).is_some())
}
