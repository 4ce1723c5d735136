//! Makes the counters and blocks that Gluster's text, XML and JSON have in common.

use super::release;
use crate::counters::Block;
use crate::counters::rows::AMBIGUOUS_UNIT;
use crate::fs::gluster::counters::{GLUSTER_DUMP, GLUSTER_PROFILE, GLUSTER_TOP};
use crate::model::{Counter, Labels, Subject, Window};
use crate::stats::parse::{ParseContext, scan};

pub const BYTES_READ: &str = "bytes_read";
pub const BYTES_WRITTEN: &str = "bytes_written";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeUnit {
    Nanoseconds,
    Microseconds,
    /// Nanoseconds from release 10 on, and microseconds before.
    OfRelease,
}

/// The printed figures of one file operation, which Gluster calls a FOP.
pub struct Fop {
    /// The FOP's name as printed, and its count.
    pub calls: Counter,
    pub mean: f64,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub unit: TimeUnit,
}

impl Fop {
    /// The text shows two decimals.
    const STEP: f64 = 0.01;

    pub fn counter(self, cx: &mut ParseContext) -> Counter {
        let mut counter = self.calls;
        counter.name.make_ascii_uppercase();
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

pub fn bytes(name: &str, sum: u64) -> Counter {
    Counter::summed(name, Counter::BYTES, None, Some(sum))
}

/// The reads or writes of `size` bytes up to twice that, named as in the JSON dump: `read_64kb`.
pub fn block_size(direction: &str, size: u64, count: u64) -> Option<Counter> {
    let name = match size {
        ..1024 => format!("{direction}_{size}b"),
        1024..1_048_576 => format!("{direction}_{}kb", size >> 10),
        _ => format!("{direction}_{}mb", size >> 20),
    };
    (count > 0).then(|| Counter::counted(&name, count))
}

pub fn open_fds(now: u64, most: u64) -> [Counter; 2] {
    [("open_fds", now), ("max_open_fds", most)].map(|(name, n)| Counter::gauge(name, None, n))
}

/// `brick` is `host:/path`.
fn brick_block(source: &str, brick: &str) -> Block {
    Block::new(Subject {
        source: source.into(),
        host: brick.split_once(":/").map(|(host, _)| host.into()),
        target: Some(brick.into()),
        ..Subject::default()
    })
}

/// An empty block for one window of `volume profile`. An unnamed brick gets the text's host.
pub fn profile(
    brick: Option<&str>,
    volume: Option<&str>,
    window: Window,
    cx: &ParseContext,
) -> Block {
    let mut block = match brick {
        Some(brick) => brick_block(GLUSTER_PROFILE, brick),
        None => Block::new(cx.subject(GLUSTER_PROFILE)),
    };
    block.subject.window = Some(window);
    block.details = Labels::known([("volume", volume)]);
    block
}

/// What `volume top open` says of a whole brick.
pub fn top_brick(brick: &str, now: u64, most: u64) -> Block {
    Block {
        counters: open_fds(now, most).into(),
        ..brick_block(GLUSTER_TOP, brick)
    }
}

/// A line of `volume top`.
pub fn top_file(brick: &str, file: &str, counter: Counter) -> Block {
    let mut block = brick_block(GLUSTER_TOP, brick);
    block.subject.labels.set("file", file);
    block.counters.push(counter);
    // The file may have calls of other kinds that did not make it into a list.
    block.partial = true;
    block
}

/// `volume top` gives megabytes of a million bytes.
pub fn throughput(megabytes: f64) -> Option<Counter> {
    let rate = scan::rounded(megabytes * 1e6)?;
    Some(Counter::gauge("throughput", Some("bytes/s"), rate))
}

/// Adds `block`, with a warning if its client was not timing calls.
pub fn add(block: Block, cx: &mut ParseContext) {
    let is_timed = |counter: &Counter| counter.min.is_some();
    let moved_data = [BYTES_READ, BYTES_WRITTEN].map(|name| block.counter(name));
    if block.subject.source == GLUSTER_DUMP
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
