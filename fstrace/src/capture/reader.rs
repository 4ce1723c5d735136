//! Reads a capture one record at a time, and saves what it can from a cut or damaged one.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::num::NonZeroU64;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::scanner::Scanner;
use super::{FORMAT, decode, packed};
use crate::model::{Header, Record, Span, Text, Totals};

/// The most memory that one record's text may take. A server's job_stats makes the largest.
const RECORD_LIMIT: usize = 1 << 30;
/// The limit for the header, the totals and any other value outside the records.
const FIELD_LIMIT: usize = 1 << 20;

/// Yields the records; [`Reader::finish`] then tells how the capture ended.
pub struct Reader {
    name: String,
    header: Header,
    scanner: Scanner,
    layout: RecordLayout,
    text: Vec<u8>,
    records: u64,
    damage: Option<DamagedRecords>,
    totals: Option<Totals>,
    bad_totals: Option<serde_json::Error>,
    stop: Option<Stop>,
    wanted: Span,
    has_interval: bool,
}

#[derive(Default)]
pub struct Ending {
    /// Absent from a capture that was cut short, or is a part of another.
    pub totals: Option<Totals>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum RecordLayout {
    /// One record a line, as fstrace writes it. Damage then costs only its own line.
    Lines,
    /// Laid out anew by another tool.
    Free,
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Closed,
    ClosedWithMoreBehind,
    Cut,
    Garbled,
}

struct DamagedRecords {
    count: u64,
    first_record: u64,
    first_error: serde_json::Error,
}

impl Reader {
    /// `-` is standard input. Compression is told from the content, not the name.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_through(path, |file| file)
    }

    /// Reads a file through what `wrap` makes of it.
    pub fn open_through<R: Read + Send + 'static>(
        path: &Path,
        wrap: impl FnOnce(File) -> R,
    ) -> Result<Self> {
        if path == Path::new("-") {
            return Self::new("standard input", io::stdin());
        }
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => anyhow!(
                "cannot open {name}: {error}; a capture is private to the user who recorded it, \
                 so read it with sudo or change its owner"
            ),
            _ => anyhow!("cannot open {name}: {error}"),
        })?;
        Self::new(&name, wrap(file))
    }

    pub fn new(name: &str, input: impl Read + Send + 'static) -> Result<Self> {
        let input = decoded(Box::new(input)).with_context(|| format!("cannot read {name}"))?;
        let mut reader = Self {
            name: name.to_owned(),
            header: Header::default(),
            scanner: Scanner::new(BufReader::with_capacity(1 << 15, input)),
            layout: RecordLayout::Free,
            text: Vec::new(),
            records: 0,
            damage: None,
            totals: None,
            bad_totals: None,
            stop: None,
            wanted: Span::ALWAYS,
            has_interval: false,
        };
        reader.read_opening()?;
        Ok(reader)
    }

    /// Whether the file begins as a capture of any format does, damaged or not.
    pub fn is_capture(path: &Path) -> bool {
        let input = File::open(path).and_then(|file| decoded(Box::new(file)));
        input.is_ok_and(|input| {
            let mut scanner = Scanner::new(BufReader::new(input));
            let mut key = Vec::new();
            scanner.eat(b'{') && scanner.value(&mut key, FIELD_LIMIT) && key == br#""fstrace""#
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Lets a history's file pass over its intervals at other times, but for the first: that has
    /// the gauges, which the others repeat only when they change.
    pub fn wanting(self, wanted: Span) -> Self {
        Self { wanted, ..self }
    }

    /// Skips any records that are left.
    pub fn finish(mut self) -> Ending {
        self.by_ref().for_each(drop);
        let name = &self.name;
        let mut warnings = Vec::new();
        if let Some(damage) = &self.damage {
            warnings.push(format!(
                "{name} is damaged: {} of its records cannot be read and are left out \
                 (the first is record {}: {})",
                damage.count, damage.first_record, damage.first_error
            ));
        }
        let failure = self.scanner.failure.as_ref();
        let failure = failure.filter(|error| error.kind() != ErrorKind::UnexpectedEof);
        warnings.extend(match (failure, self.stop) {
            (Some(error), _) => Some(format!(
                "{name} is damaged ({error}); what could be read of it is reported"
            )),
            (None, Some(Stop::Closed)) => self.bad_totals.as_ref().map(|error| {
                format!("{name} is damaged: its `totals` cannot be read ({error}); all its records are reported")
            }),
            (None, Some(Stop::ClosedWithMoreBehind)) => Some(format!(
                "{name} goes on after the capture's end, and the rest is left out; \
                 give each capture as a file of its own"
            )),
            (None, Some(Stop::Garbled)) => Some(format!(
                "{name} is damaged after record {}, and the rest is left out",
                self.records
            )),
            // The newest file of a history is always open, and a crash shows as a gap in time.
            (None, Some(Stop::Cut) | None) if self.header.history => None,
            (None, Some(Stop::Cut) | None) => Some(format!(
                "{name} is cut short (still being written, or ended by a crash or a full disk); \
                 every whole interval is reported"
            )),
        });
        Ending {
            totals: self.totals,
            warnings,
        }
    }

    /// Reads up to the first record.
    fn read_opening(&mut self) -> Result<()> {
        let name = self.name.clone();
        if self.scanner.peek().is_none() && self.scanner.failure.is_none() {
            bail!("{name} is empty, so it is not a capture; `fstrace record -o FILE` makes one");
        }
        let (mut format, mut header) = (None, None);
        let (mut looks_like_capture, mut fault) = (false, None);
        let is_object = self.scanner.eat(b'{');
        while is_object && let Some(key) = self.read_key() {
            looks_like_capture |= matches!(key.as_str(), "fstrace" | "header" | "totals");
            if key == "records" {
                if let (Some(FORMAT), Some(header)) = (format, header.take()) {
                    if self.scanner.eat(b'[') {
                        self.header = header;
                        self.layout = self.detect_layout();
                        return Ok(());
                    }
                    let next = self.scanner.peek();
                    fault = next.map(|_| "`records` is not a list".to_owned());
                }
                break;
            }
            if !self.scanner.value(&mut self.text, FIELD_LIMIT) {
                break;
            }
            let read = match key.as_str() {
                "fstrace" => {
                    decode::value(&self.text).map(|it: NonZeroU64| format = Some(it.get()))
                }
                "header" => decode::value(&self.text).map(|it| header = Some(it)),
                "totals" => {
                    self.read_totals();
                    Ok(())
                }
                _ => Ok(()),
            };
            // Another program's JSON may have a `header` too.
            if let (Err(error), true) = (read, key == "fstrace" || format.is_some()) {
                fault.get_or_insert(format!("its `{key}` cannot be read: {error}"));
            }
        }
        match (format, self.scanner.failure.as_ref()) {
            (Some(newer), _) if newer > FORMAT => bail!(
                "{name} is a capture of format {newer}, which is newer than this fstrace reads \
                 (format {FORMAT}); open it with a newer release"
            ),
            _ if let Some(fault) = fault => bail!(
                "{name} is a damaged capture: {fault}; correct that, or copy the file again from its node"
            ),
            _ if looks_like_capture => bail!(
                "{name} begins like a capture, but has no readable format and header before its first \
                 record: it is cut short or damaged, or a tool reordered its keys \
                 (`jq '{{fstrace,header,records,totals}}'` puts them back)"
            ),
            (_, Some(error)) => bail!("cannot read {name}: {error}"),
            (_, None) => bail!(
                "{name} is not a capture; `fstrace record -o FILE` makes one, \
                 and `fstrace stats` reads a file system's own counters"
            ),
        }
    }

    /// Only fstrace's writer follows the bracket with a line break and an unindented record.
    fn detect_layout(&mut self) -> RecordLayout {
        if let [b'\r' | b'\n', ..] = self.scanner.ahead() {
            self.scanner.line(&mut self.text, 2);
            let ahead = self.scanner.ahead();
            if ahead.starts_with(b"{\"") || ahead == b"{" {
                return RecordLayout::Lines;
            }
        }
        RecordLayout::Free
    }

    fn read_key(&mut self) -> Option<Text> {
        self.scanner.eat(b',');
        let found = self.scanner.peek() == Some(b'"')
            && self.scanner.value(&mut self.text, FIELD_LIMIT)
            && self.scanner.eat(b':');
        found.then(|| decode::value(&self.text).ok())?
    }

    /// Reads what follows the last record.
    fn read_closing(&mut self) -> Stop {
        while !self.scanner.eat(b'}') {
            let key = self.read_key();
            let Some(key) = key.filter(|_| self.scanner.value(&mut self.text, FIELD_LIMIT)) else {
                return self.early_stop();
            };
            if key == "totals" {
                self.read_totals();
            }
        }
        match self.scanner.peek() {
            None => Stop::Closed,
            Some(_) => Stop::ClosedWithMoreBehind,
        }
    }

    fn read_totals(&mut self) {
        match decode::value(&self.text) {
            Ok(totals) => self.totals = totals,
            Err(error) => self.bad_totals = Some(error),
        }
    }

    fn early_stop(&mut self) -> Stop {
        match self.scanner.peek() {
            None => Stop::Cut,
            Some(_) => Stop::Garbled,
        }
    }

    /// Puts the next record's text in `self.text`.
    fn read_text(&mut self) -> Result<(), Stop> {
        self.scanner.eat(b',');
        if self.scanner.eat(b']') {
            return Err(self.read_closing());
        }
        if self.layout == RecordLayout::Lines {
            self.scanner.line(&mut self.text, RECORD_LIMIT);
            // Another capture's ids would be taken for this one's.
            if memchr::memmem::find(&self.text, br#"{"fstrace":"#).is_some() {
                return Err(Stop::ClosedWithMoreBehind);
            }
            if !self.text.is_empty() {
                return Ok(());
            }
        } else if self.scanner.value(&mut self.text, RECORD_LIMIT) {
            return Ok(());
        }
        Err(self.early_stop())
    }
}

impl Iterator for Reader {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        while self.stop.is_none() {
            if let Err(stop) = self.read_text() {
                self.stop = Some(stop);
                break;
            }
            self.records += 1;
            let text = self.text.trim_ascii_end();
            if let Some(time) = packed::time_of(text)
                && std::mem::replace(&mut self.has_interval, true)
                && !self.wanted.contains(time.middle_ns())
            {
                continue;
            }
            match decode::record(text.strip_suffix(b",").unwrap_or(text)) {
                Ok(Some(record)) => return Some(record),
                Ok(None) => {}
                Err(_) if !self.text.ends_with(b"\n") && self.scanner.peek().is_none() => {
                    self.stop = Some(Stop::Cut);
                }
                Err(first_error) => {
                    let first = DamagedRecords {
                        count: 0,
                        first_record: self.records,
                        first_error,
                    };
                    self.damage.get_or_insert(first).count += 1;
                }
            }
        }
        None
    }
}

type ByteStream = Box<dyn Read + Send>;

/// Takes off gzip, and honours a byte order mark.
fn decoded(mut input: ByteStream) -> io::Result<ByteStream> {
    let mut start = Vec::new();
    input.by_ref().take(2).read_to_end(&mut start)?;
    let is_gzip = start == b"\x1f\x8b";
    input = Box::new(Cursor::new(start).chain(input));
    if is_gzip {
        input = Box::new(MultiGzDecoder::new(input));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        decoder.utf8_passthru(true).strip_bom(true).build(input),
    ))
}
