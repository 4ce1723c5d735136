//! The lines of one host or file: finds their format by the first line that is typical of one,
//! and passes over whatever stands above that.

use std::{collections::VecDeque, path::Path};

use super::{Context, LineParser, ceph, gluster, gpfs, json, lustre, near, scan};

/// So many lines above a Gluster profile are searched for its date and its volume.
const TITLE_LINES: usize = 4;
const LONGEST_TITLE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Lustre,
    Ceph,
    Gluster,
    Gpfs,
    Json,
    Xml,
    /// One that is not read, but could be taken for one that is.
    Near,
}

impl Format {
    pub fn begun_by(line: &[u8], path: &Path) -> Option<Self> {
        let line = line.trim_ascii_start();
        let formats = [
            (Self::Json, json::start_in(line).is_some()),
            (Self::Xml, gluster::xml::begins(line)),
            (Self::Gpfs, gpfs::begins(line)),
            (Self::Gluster, gluster::text::begins(line)),
            (Self::Ceph, ceph::debugfs::begins(line)),
            (Self::Lustre, lustre::begins(line, path)),
            (Self::Near, near::begins(line)),
        ];
        formats.into_iter().find(|f| f.1).map(|f| f.0)
    }

    /// The same, amid lines that may hold anything: so only where `line` leaves no doubt.
    pub fn surely_begun_by(line: &[u8], path: &Path) -> Option<Self> {
        Self::begun_by(line, path).filter(|format| match format {
            Self::Near => false,
            Self::Json => !line.trim_ascii_start().starts_with(b"["),
            _ => true,
        })
    }

    fn parser(self, cx: &Context) -> Box<dyn LineParser> {
        match self {
            Self::Lustre => Box::new(lustre::Parser::new(cx)),
            Self::Ceph => Box::<ceph::debugfs::Parser>::default(),
            Self::Gluster => Box::<gluster::text::Parser>::default(),
            Self::Gpfs => Box::new(gpfs::Parser::new(cx)),
            Self::Json => Box::<json::Parser>::default(),
            Self::Xml => Box::<gluster::xml::Parser>::default(),
            Self::Near => Box::<near::Parser>::default(),
        }
    }
}

#[derive(Default)]
pub struct Stream {
    parser: Option<(Format, Box<dyn LineParser>)>,
    titles: VecDeque<Vec<u8>>,
    /// Some line that was passed over looked like counters.
    has_strays: bool,
}

impl Stream {
    pub fn has_format(&self) -> bool {
        self.parser.is_some()
    }

    pub fn is_in_document(&self) -> bool {
        (self.parser.as_ref()).is_some_and(|(_, parser)| parser.is_in_document())
    }

    pub fn has_only_dates(&self) -> bool {
        !self.titles.is_empty() && self.titles.iter().all(|it| gluster::text::is_date(it))
    }

    pub fn line(&mut self, line: &[u8], cx: &mut Context) {
        if line.is_empty() {
            return;
        }
        let Some((format, parser)) = &mut self.parser else {
            return match Format::begun_by(line, &cx.place.path) {
                Some(format) => self.begin(format, line, cx),
                None => self.pass_over(line, cx),
            };
        };
        if parser.is_skipping()
            && let Some(other) = Format::surely_begun_by(line, &cx.place.path)
            && other != *format
        {
            return self.begin(other, line, cx);
        }
        let Err(damage) = parser.line(line, cx) else {
            return;
        };
        match Format::begun_by(line, &cx.place.path).filter(|other| other != format) {
            Some(other) => self.begin(other, line, cx),
            None if is_decoration(line) => self.keep_title(line, cx),
            None => {
                parser.note_damage();
                cx.warn_of_line(cx.line, format_args!("{damage}; the line is left out"));
            }
        }
    }

    fn pass_over(&mut self, line: &[u8], cx: &mut Context) {
        if !self.has_strays && is_like_counters(line) {
            self.has_strays = true;
            let text = "figures with no heading above them are left out, as where a file's top \
                        is cut off";
            cx.remark(cx.line, text);
        }
        self.keep_title(line, cx);
    }

    fn keep_title(&mut self, line: &[u8], cx: &mut Context) {
        if let Some(version) = gluster::version_in(line) {
            cx.gluster_version = cx.settings.gluster_version.or(Some(version));
        }
        if line.len() <= LONGEST_TITLE {
            if self.titles.len() == TITLE_LINES {
                self.titles.pop_front();
            }
            self.titles.push_back(line.into());
        }
    }

    fn begin(&mut self, format: Format, line: &[u8], cx: &mut Context) {
        self.finish(cx);
        let mut parser = format.parser(cx);
        for title in std::mem::take(&mut self.titles) {
            if format == Format::Gluster {
                // Above the first counters, what is not understood is a title or a prompt.
                parser.line(&title, cx).ok();
            }
        }
        self.parser = Some((format, parser));
        self.line(line, cx);
    }

    pub fn note_damage(&mut self) {
        if let Some((_, parser)) = &mut self.parser {
            parser.note_damage();
        }
    }

    pub fn finish(&mut self, cx: &mut Context) {
        if let Some((_, parser)) = self.parser.take() {
            parser.finish(cx);
        }
    }
}

/// Whether it is what a session or a script puts between outputs, and holds no counters.
pub fn is_decoration(line: &[u8]) -> bool {
    let is_log_line = |line: &[u8]| {
        let time = scan::words(line).next().map(scan::text);
        time.is_some_and(|time| time.parse::<jiff::Timestamp>().is_ok())
    };
    ((scan::is_prompt(line) || is_log_line(line)) && !is_like_counters(line))
        || scan::is_rule(line)
        || gluster::version_in(line).is_some()
        || (line.contains(&b':') && gluster::text::is_date(line))
}

fn is_like_counters(line: &[u8]) -> bool {
    let is_command = line.starts_with(b"[") || line.starts_with(b"$") || line.starts_with(b"#");
    let mut numbers = scan::words(line).filter(|word| scan::real(word).is_some());
    !is_command
        && (scan::contains(line, "{ samples:")
            || scan::contains(line, " samples [")
            || scan::contains(line, "\"avgcount\":")
            || numbers.nth(3).is_some())
}
