//! An io-stats dump in JSON: flat objects one after another, the cumulative and the interval's.
//!
//! It is read pair by pair, as Gluster may print `nan`, and a damaged line should cost no other.

use std::collections::BTreeMap;

use super::{BYTES_READ, BYTES_WRITTEN, Fop, TimeUnit, bytes, calls};
use crate::{
    model::{Counter, Window},
    stats::{
        Block,
        parse::{Context, scan},
        source,
    },
};

pub fn is(text: &[u8]) -> bool {
    let first_key = text.split(|byte| *byte == b'"').nth(1).unwrap_or_default();
    scan::contains(first_key, ".aggr.") || scan::contains(first_key, ".inter.")
}

/// The pairs of one object.
struct Dump<'a> {
    /// A volume, or a brick's path with dots.
    id: &'a str,
    window: Window,
    numbers: BTreeMap<&'a str, &'a str>,
    /// Only releases up to 5 put numbers in quotes.
    quoted: bool,
    partial: bool,
    closed: bool,
}

pub fn parse(text: &[u8], first_line: u64, cx: &mut Context) {
    let text = String::from_utf8_lossy(text);
    let mut dumps: Vec<Dump> = Vec::new();
    let lines = text.lines().zip(first_line..);
    for (line, number) in lines.filter(|(line, _)| !scan::is_prompt(line.as_bytes())) {
        for part in line.split_inclusive([',', '{', '}']) {
            let pair = part.trim_end_matches([',', '{', '}']).trim();
            if !pair.is_empty() && add_pair(pair, &mut dumps).is_none() {
                cx.warn_of_line(number, "expected a name and a number; the line is left out");
                dumps
                    .last_mut()
                    .into_iter()
                    .for_each(|dump| dump.partial = true);
            }
            if let Some(dump) = dumps.last_mut().filter(|_| part.ends_with(['{', '}'])) {
                dump.closed = true;
            }
        }
    }
    for dump in dumps {
        let block = dump.block(cx);
        super::add(block, cx);
    }
}

fn add_pair<'a>(pair: &'a str, dumps: &mut Vec<Dump<'a>>) -> Option<()> {
    let (key, value) = pair.strip_prefix('"')?.split_once('"')?;
    let value = value.trim_start().strip_prefix(':')?.trim_start();
    let number = value.trim_matches('"');
    number.parse::<f64>().ok()?;
    let ((front, name), window) = (key.rsplit_once(".aggr.").zip(Some(Window::Cumulative)))
        .or(key.rsplit_once(".inter.").zip(Some(Window::Interval)))?;
    let id = front.split_once("gluster.").map_or(front, |(_, id)| id);
    let continues = |d: &Dump| (d.id, d.window) == (id, window) && !d.closed;
    if !dumps.last().is_some_and(continues) {
        dumps.push(Dump {
            id,
            window,
            numbers: BTreeMap::new(),
            quoted: number != value,
            partial: false,
            closed: false,
        });
    }
    dumps.last_mut()?.numbers.insert(name, number);
    Some(())
}

impl Dump<'_> {
    fn real(&self, name: &str) -> Option<f64> {
        scan::real(self.numbers.get(name)?.as_bytes())
    }

    /// An interval gives rates, which are turned back into counts.
    fn amount(&self, name: &str) -> Option<u64> {
        match self.window {
            Window::Cumulative => {
                (self.numbers.get(name)?.parse().ok()).or_else(|| scan::rounded(self.real(name)?))
            }
            Window::Interval => scan::rounded(self.real(name)? * self.real("sample_interval_sec")?),
        }
    }

    fn block(&self, cx: &mut Context) -> Block {
        let mut block = Block::new(cx.subject(source::GLUSTER_DUMP));
        block.subject.target = Some(self.id.into());
        block.subject.window = Some(self.window);
        if !self.id.contains('.') {
            block.details.set("volume", self.id);
        }
        let seconds = self.real("uptime").or(self.real("sample_interval_sec"));
        block.length_ns = seconds.and_then(|seconds| scan::rounded(seconds * 1e9));
        block.partial = self.partial;
        block.counters = self
            .numbers
            .keys()
            .filter_map(|key| self.counter(key, cx))
            .collect();
        block
    }

    fn counter(&self, key: &str, cx: &mut Context) -> Option<Counter> {
        if let Some(rest) = key.strip_prefix("fop.") {
            let (name, "count" | "per_sec") = rest.split_once('.')? else {
                return None;
            };
            let latency = |kind| self.real(&format!("fop.{name}.latency_{kind}_usec"));
            let fop = Fop {
                name,
                count: self.amount(key).filter(|count| *count > 0)?,
                mean: latency("ave").unwrap_or(0.0),
                min: latency("min"),
                max: latency("max"),
                unit: if self.quoted && cx.gluster_version.is_none() {
                    TimeUnit::Microseconds
                } else {
                    TimeUnit::OfRelease
                },
            };
            return Some(fop.counter(cx));
        }
        let amount = self.amount(key)?;
        match key.strip_suffix("_per_sec").unwrap_or(key) {
            name @ (BYTES_READ | BYTES_WRITTEN) => Some(bytes(name, amount)),
            "fds.open_count" => Some(Counter::gauge("open_fds", None, amount)),
            "fds.max_open_count" => Some(Counter::gauge("max_open_fds", None, amount)),
            name if name.starts_with("read_") || name.starts_with("write_") => {
                (amount > 0).then(|| calls(name, amount))
            }
            _ => None,
        }
    }
}
