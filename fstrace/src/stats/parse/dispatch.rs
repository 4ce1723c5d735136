//! Sorts lines by the host that pdsh or clush put before them, finds each host's format by the
//! first line that is typical of one, and passes over whatever stands above that.

use std::{
    collections::{BTreeMap, VecDeque},
    io::BufRead,
    ops::ControlFlow,
};

use anyhow::{Result, ensure};

use super::{
    Context, LineParser, Origin,
    banner::{Banners, Step},
    ceph, gluster, gpfs, json, lines, lustre, scan,
};
use crate::{
    model::Text,
    stats::{ParseSettings, collection::Collection},
};

pub const SUPPORTED: &str =
    "  Lustre: stats, md_stats and job_stats files, LNet's stats, and `lctl get_param` output
  Ceph: a client's debugfs metrics, `ceph fs perf stats`, and an MDS's `perf dump`
  Gluster: `volume profile` and `volume top` as text or XML, io-stats dumps as text or JSON, \
.meta profiles, and the logs of gvp.sh and gvp-client.sh
  GPFS: `mmperfmon query` output
  fstrace: the output of `stats --format json`
  and folders, .gz files and tar archives of these";

/// A text that shows no known format within so many lines has none.
const LONGEST_PREAMBLE: u64 = 10_000;
/// So many lines above a Gluster profile are searched for its date.
const DATE_LINES: usize = 4;
/// JSON and XML are parsed whole.
const LARGEST_DOCUMENT: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Counters,
    /// The format is known, but there is nothing to count, for this reason.
    NoCounters(String),
    /// There is nothing in it at all, as in a job_stats file without jobs.
    Empty,
    /// It begins as JSON or XML, but cannot be read, for this reason.
    Damaged(String),
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Lustre,
    Ceph,
    Gluster,
    Gpfs,
    Json,
    Xml,
}

impl Format {
    fn begun_by(line: &[u8], origin: &Origin) -> Option<Self> {
        let line = line.trim_ascii_start();
        let formats = [
            (Self::Json, json::start_in(line).is_some()),
            (Self::Xml, gluster::xml::begins(line)),
            (Self::Gpfs, gpfs::begins(line)),
            (Self::Gluster, gluster::text::begins(line)),
            (Self::Ceph, ceph::debugfs::begins(line)),
            (Self::Lustre, lustre::begins(line, &origin.path)),
        ];
        formats.into_iter().find(|f| f.1).map(|f| f.0)
    }

    fn parser(self, cx: &Context) -> Box<dyn LineParser> {
        match self {
            Self::Lustre => Box::new(lustre::Parser::new(cx)),
            Self::Ceph => Box::new(ceph::debugfs::Parser::new(cx)),
            Self::Gluster => Box::<gluster::text::Parser>::default(),
            Self::Gpfs => Box::new(gpfs::Parser::new(cx)),
            Self::Json => Box::new(Document::new(json::parse, cx)),
            Self::Xml => Box::new(Document::new(gluster::xml::parse, cx)),
        }
    }
}

/// Gathers lines for a parser that needs them all.
struct Document {
    text: Vec<u8>,
    first_line: u64,
    parse: fn(&mut [u8], u64, &mut Context),
}

impl Document {
    fn new(parse: fn(&mut [u8], u64, &mut Context), cx: &Context) -> Self {
        Self {
            text: Vec::new(),
            first_line: cx.line,
            parse,
        }
    }
}

impl LineParser for Document {
    fn line(&mut self, line: &[u8], _: &mut Context) -> Result<(), super::Damage> {
        self.text.extend_from_slice(line);
        self.text.push(b'\n');
        Ok(())
    }

    fn finish(mut self: Box<Self>, cx: &mut Context) {
        (self.parse)(&mut self.text, self.first_line, cx);
    }
}

/// The lines of one host.
#[derive(Default)]
struct Stream {
    parser: Option<(Format, Box<dyn LineParser>)>,
    preamble: VecDeque<Vec<u8>>,
    document_bytes: usize,
}

impl Stream {
    fn line(&mut self, line: &[u8], cx: &mut Context) -> Result<()> {
        let Some((format, parser)) = &mut self.parser else {
            match Format::begun_by(line, cx.origin) {
                Some(format) => return self.begin(format, line, cx),
                None => self.pass_over(line, cx),
            }
            return Ok(());
        };
        if matches!(format, Format::Json | Format::Xml) {
            self.document_bytes += line.len() + 1;
            ensure!(
                self.document_bytes <= LARGEST_DOCUMENT,
                "its JSON or XML is larger than the limit of {} MiB",
                LARGEST_DOCUMENT >> 20
            );
        } else if line.is_empty() {
            return Ok(());
        }
        let Err(damage) = parser.line(line, cx) else {
            return Ok(());
        };
        match Format::begun_by(line, cx.origin).filter(|other| other != format) {
            Some(other) => return self.begin(other, line, cx),
            None if scan::is_prompt(line) || scan::is_rule(line) => {}
            None => {
                parser.note_damage();
                cx.warn_of_line(cx.line, format_args!("{damage}; the line is left out"));
            }
        }
        Ok(())
    }

    fn pass_over(&mut self, line: &[u8], cx: &mut Context) {
        cx.gluster_version = cx.gluster_version.or_else(|| gluster::version_in(line));
        if !line.is_empty() && line.len() < 80 {
            if self.preamble.len() == DATE_LINES {
                self.preamble.pop_front();
            }
            self.preamble.push_back(line.into());
        }
    }

    fn begin(&mut self, format: Format, line: &[u8], cx: &mut Context) -> Result<()> {
        self.finish(cx);
        let mut parser = format.parser(cx);
        for line in self
            .preamble
            .drain(..)
            .filter(|_| format == Format::Gluster)
        {
            // Above the first counters, what is not understood is a title or a prompt.
            parser.line(&line, cx).ok();
        }
        self.parser = Some((format, parser));
        let start = json::start_in(line).filter(|_| format == Format::Json);
        self.line(&line[start.unwrap_or(0)..], cx)
    }

    fn finish(&mut self, cx: &mut Context) {
        if let Some((_, parser)) = self.parser.take() {
            parser.finish(cx);
        }
    }
}

/// Splits `node12: text`.
fn host_prefix(line: &[u8]) -> Option<(Text, &[u8])> {
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
    let (host, rest) = line.split_at(line.iter().position(|byte| !in_name(byte))?);
    let rest = match rest {
        b":" => b"",
        _ => rest.strip_prefix(b": ")?,
    };
    (!host.iter().all(u8::is_ascii_digit)).then(|| (scan::text(host), rest))
}

#[derive(Default)]
struct Streams {
    plain: Stream,
    by_host: BTreeMap<Text, Stream>,
    /// Some host's lines have a known format, so all that look prefixed are.
    prefixed: bool,
    has_text: bool,
    banners: Banners,
    /// A banner has named the host of `plain`.
    bannered: bool,
}

impl Streams {
    fn line(&mut self, line: &[u8], cx: &mut Context) -> Result<()> {
        if self.bannered || !self.has_format() {
            match self.banners.line(line) {
                Step::Pass(held) => held.iter().try_for_each(|it| self.deal(it, cx))?,
                Step::Held => return Ok(()),
                Step::Host(host) => {
                    std::mem::take(&mut self.plain).finish(cx);
                    (cx.host, self.bannered, self.has_text) = (Some(host), true, true);
                    return Ok(());
                }
            }
        }
        self.deal(line, cx)
    }

    fn deal(&mut self, line: &[u8], cx: &mut Context) -> Result<()> {
        if self.plain.parser.is_some() || self.bannered {
            return self.plain.line(line, cx);
        }
        self.has_text |= !line.is_empty();
        let prefix = host_prefix(line).filter(|_| {
            // Noise may stand before JSON on its line, but a host does so more often.
            self.prefixed || matches!(Format::begun_by(line, cx.origin), None | Some(Format::Json))
        });
        let Some((host, rest)) = prefix else {
            return match self.prefixed {
                true => Ok(()),
                false => self.plain.line(line, cx),
            };
        };
        let stream = self.by_host.entry(host.clone()).or_default();
        cx.host = Some(host);
        stream.line(rest, cx)?;
        cx.host.clone_from(&cx.origin.host);
        self.prefixed |= stream.parser.is_some();
        Ok(())
    }

    fn has_format(&self) -> bool {
        self.prefixed || self.bannered || self.plain.parser.is_some()
    }
}

/// Adds the counters in a text to `out`. After an error, what came before it has been added.
pub fn parse(
    reader: &mut dyn BufRead,
    origin: &Origin,
    settings: &ParseSettings,
    out: &mut Collection,
) -> Result<Outcome> {
    let added_before = out.added();
    let mut cx = Context {
        out,
        settings,
        origin,
        host: origin.host.clone(),
        line: 0,
        gluster_version: settings.gluster_version,
        verdict: None,
    };
    let (mut streams, mut scratch) = (Streams::default(), Vec::new());
    let result = lines::for_each_line(reader, |line, number| {
        cx.line = number;
        streams.line(lines::clean(line, &mut scratch), &mut cx)?;
        Ok(match number < LONGEST_PREAMBLE || streams.has_format() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        })
    });
    if result.is_err() {
        let all = streams.by_host.values_mut().chain([&mut streams.plain]);
        (all.filter_map(|stream| stream.parser.as_mut())).for_each(|p| p.1.note_damage());
    }
    let only_dates = !streams.plain.preamble.is_empty()
        && (streams.plain.preamble.iter()).all(|line| gluster::text::is_date(line));
    let has_format = streams.has_format();
    streams.plain.finish(&mut cx);
    for (host, stream) in &mut streams.by_host {
        cx.host = Some(host.clone());
        stream.finish(&mut cx);
    }
    result?;
    if !streams.has_text && lustre::add_empty_file(&mut cx) {
        return Ok(Outcome::Counters);
    }
    Ok(match cx.verdict {
        _ if cx.out.added() > added_before => Outcome::Counters,
        _ if !streams.has_text => Outcome::Empty,
        Some(verdict) => verdict,
        None if only_dates && !has_format => Outcome::NoCounters(
            "it holds only dates, as gvp-client.sh leaves when it looks for the dump anywhere \
             but in /run/gluster"
                .into(),
        ),
        None if cx.gluster_version != settings.gluster_version => {
            Outcome::NoCounters("it names a release of Gluster, and holds no counters".into())
        }
        None if ceph::debugfs::client_of(&origin.path).is_some()
            || lustre::Param::at_path(&origin.path).is_lustres() =>
        {
            Outcome::NoCounters("it is one of the file system's files that hold no counters".into())
        }
        None => Outcome::Unknown,
    })
}
