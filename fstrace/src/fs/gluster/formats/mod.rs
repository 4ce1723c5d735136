//! GlusterFS. Its latencies became nanoseconds in release 10, and most labels stayed `us`.

mod json;
mod sample_log;
mod text;
mod xml;

use crate::counters::rows::AMBIGUOUS_UNIT;
use crate::counters::{Block, source};
use crate::model::{Counter, Subject, Window};
use crate::stats::parse::{Formats, LineFormat, NearMiss, NearMissEnd, ParseContext, scan};

pub static FORMATS: Formats = Formats {
    summary: "Gluster: `volume profile` and `volume top` as text or XML, io-stats dumps as text or \
              JSON, .meta profiles, and the logs of gvp.sh and gvp-client.sh",
    lines: &[
        LineFormat {
            begins: |line, _| xml::begins(line),
            parser: |_| Box::<xml::XmlParser>::default(),
        },
        LineFormat {
            begins: |line, _| text::begins(line),
            parser: |_| Box::<text::ProfileParser>::default(),
        },
    ],
    near_misses: &[NearMiss {
        begins: |line| line.starts_with(b"Status of volume: "),
        end: NearMissEnd::NextFormat,
        advice: "it is `gluster volume status`; save `gluster volume profile VOLUME info`",
    }],
    read_loose_json: json::read,
    release_in: version_in,
    is_date: text::is_date,
    explain_titles,
    detail_labels: &["volume"],
    ..Formats::NONE
};

/// The option that names the major release which wrote the counters. It overrules the text.
pub struct GlusterRelease(pub Option<u32>);

fn release_option(cx: &ParseContext) -> Option<u32> {
    cx.settings.option::<GlusterRelease>()?.0
}

fn release(cx: &ParseContext) -> Option<u32> {
    release_option(cx).or(cx.release)
}

fn explain_titles(titles: &[Vec<u8>], cx: &ParseContext) -> Option<&'static str> {
    if !titles.is_empty() && titles.iter().all(|title| text::is_date(title)) {
        return Some(
            "it holds only dates, as gvp-client.sh leaves when it looks for the dump anywhere but \
             in /run/gluster",
        );
    }
    (cx.release.is_some() && release_option(cx).is_none())
        .then_some("it names a release of Gluster, and holds no counters")
}

/// Reads the answer of `gluster --version`, or a mount's `.meta/version`.
pub fn version_in(line: &[u8]) -> Option<u32> {
    let line = line.trim_ascii();
    let prefixes: [&[u8]; 2] = [b"glusterfs ", b"\"Package Version\": \""];
    let version = prefixes
        .iter()
        .find_map(|prefix| line.strip_prefix(*prefix))?;
    let major = version.split(|byte| !byte.is_ascii_digit()).next()?;
    scan::whole(major)?.try_into().ok()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TimeUnit {
    Nanoseconds,
    Microseconds,
    /// One or the other, by release.
    OfRelease,
}

#[derive(Clone, Copy)]
enum CallCount {
    Exact(u64),
    /// From a rounded rate.
    About {
        count: u64,
        error: u64,
    },
    /// From a rate that was rounded to zero.
    AtMost(u64),
}

impl CallCount {
    fn counter(self, name: &str) -> Counter {
        let mut counter = Counter::new(name, None);
        match self {
            Self::Exact(count) => counter.count = Some(count),
            Self::About { count, error } => {
                (counter.count, counter.count_error) = (Some(count), error)
            }
            Self::AtMost(most) => counter.set_count_at_most(most),
        }
        counter
    }
}

/// One FOP's line.
struct Fop<'a> {
    name: &'a str,
    count: CallCount,
    mean: f64,
    min: Option<f64>,
    max: Option<f64>,
    unit: TimeUnit,
}

impl Fop<'_> {
    /// The text shows two decimals.
    const STEP: f64 = 0.01;

    fn counter(&self, cx: &mut ParseContext) -> Counter {
        let mut counter = self.count.counter(&self.name.to_ascii_uppercase());
        // FORGET and RELEASE are never timed, and with profiling off nothing is.
        if self.mean <= 0.0 {
            return counter;
        }
        let (unit, scale) = match (self.unit, release(cx)) {
            (TimeUnit::Nanoseconds, _) | (TimeUnit::OfRelease, Some(10..)) => (Counter::NS, 1.0),
            (TimeUnit::Microseconds, _) | (TimeUnit::OfRelease, Some(_)) => (Counter::NS, 1e3),
            (TimeUnit::OfRelease, None) => {
                cx.warn(
                    "its latencies are ambiguous by 1000 times, as Gluster writes nanoseconds from \
                     release 10 on and microseconds before, whatever the label; name the release \
                     with --gluster-version",
                );
                (AMBIGUOUS_UNIT, 1.0)
            }
        };
        counter.unit = Some(unit.into());
        counter.min = self.min.and_then(|min| scan::rounded(min * scale));
        counter.max = self.max.and_then(|max| scan::rounded(max * scale));
        counter.set_mean(self.mean * scale, Self::STEP * scale);
        counter
    }
}

const BYTES_READ: &str = "bytes_read";
const BYTES_WRITTEN: &str = "bytes_written";

fn bytes(name: &str, sum: u64) -> Counter {
    Counter {
        sum: Some(sum),
        ..Counter::new(name, Some(Counter::BYTES))
    }
}

/// The reads or writes of `size` bytes up to twice that, named as in the JSON dump: `read_64kb`.
fn block_size(direction: &str, size: u64, count: u64) -> Option<Counter> {
    let name = match size {
        ..1024 => format!("{direction}_{size}b"),
        1024..1_048_576 => format!("{direction}_{}kb", size >> 10),
        _ => format!("{direction}_{}mb", size >> 20),
    };
    (count > 0).then(|| Counter {
        count: Some(count),
        ..Counter::new(&name, None)
    })
}

/// `brick` is `host:/path`.
fn brick_subject(source: &str, brick: &str, window: Option<Window>) -> Subject {
    Subject {
        source: source.into(),
        host: brick.split_once(":/").map(|(host, _)| host.into()),
        target: Some(brick.into()),
        window,
        ..Subject::default()
    }
}

/// A line of `volume top`.
fn top_file(brick: &str, file: &str, counter: Counter) -> Block {
    let mut block = Block::new(brick_subject(source::GLUSTER_TOP, brick, None));
    block.subject.labels.set("file", file);
    block.counters.push(counter);
    // The file may have calls of other kinds that did not make it into a list.
    block.partial = true;
    block
}

fn calls(name: &str, count: u64) -> Counter {
    CallCount::Exact(count).counter(name)
}

/// `volume top` gives megabytes of a million bytes.
fn throughput(megabytes: f64) -> Option<Counter> {
    let rate = scan::rounded(megabytes * 1e6)?;
    Some(Counter::gauge("throughput", Some("bytes/s"), rate))
}

/// How the messages begin of a command that met another's lock on the volume.
const LOCKED: [&str; 2] = ["Another transaction is in progress", "Locking failed on "];

/// What to say of a command that failed with `message`, at `line`.
fn explain_failure(message: &str, line: u64, cx: &mut ParseContext) {
    let volume = message.strip_prefix("Profile on Volume ");
    cx.refuse(line, &match volume.and_then(|rest| rest.strip_suffix(" is not started")) {
        Some(volume) => format!(
            "profiling is off on volume {volume}; start it with `gluster volume profile {volume} start`"
        ),
        None if LOCKED.iter().any(|start| message.starts_with(start)) => format!(
            "another gluster command held the volume's lock, so ask again or less often: {message}"
        ),
        None => format!("gluster failed: {message}"),
    });
}

/// Passes a block on, and says so if its client was not timing its calls.
fn add(block: Block, cx: &mut ParseContext) {
    let is_timed = |counter: &Counter| counter.min.is_some();
    let moved_data = [BYTES_READ, BYTES_WRITTEN].map(|name| block.counter(name));
    if block.subject.source == source::GLUSTER_DUMP
        && block.subject.window == Some(Window::Cumulative)
        && moved_data.iter().flatten().any(|bytes| !bytes.is_idle())
        && !block.counters.iter().any(is_timed)
    {
        let volume = block.details.get("volume").unwrap_or("VOLUME");
        cx.warn(format_args!(
            "profiling is off, so calls are not counted or timed; start it with \
             `gluster volume profile {volume} start`"
        ));
    }
    cx.add(block);
}
