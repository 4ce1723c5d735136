//! Takes an io-stats dump in JSON, and gives a block for each of its flat objects: the cumulative
//! one and the interval's.
//!
//! The dump is read pair by pair, as Gluster may print `nan`, and a damaged line should cost no other.

use std::collections::BTreeMap;

use super::blocks::{self, BYTES_READ, BYTES_WRITTEN, Fop, TimeUnit, bytes};
use crate::counters::Block;
use crate::fs::gluster::counters::GLUSTER_DUMP;
use crate::model::{Counter, Window};
use crate::stats::parse::{DocumentText, ParseContext, scan};
use crate::units;

/// Rates have two decimals, and so may be off by this much.
const RATE_ERROR: f64 = 0.005;

/// The pairs of one object.
struct JsonDump<'a> {
    /// A volume, or a brick's path with dots.
    id: &'a str,
    window: Window,
    numbers: BTreeMap<&'a str, &'a str>,
    /// Only releases up to 5 put numbers in quotes.
    quoted: bool,
    partial: bool,
}

/// Reads `document` if it is a dump, and tells whether it was.
pub fn read(document: &DocumentText, cx: &mut ParseContext) -> bool {
    let mut first_keys = document.text[..].split(|byte| *byte == b'"').take(4);
    if !first_keys.any(|key| scan::contains(key, ".aggr.") || scan::contains(key, ".inter.")) {
        return false;
    }
    let text = String::from_utf8_lossy(&document.text);
    let mut dumps: Vec<JsonDump> = Vec::new();
    let numbers = (0..).map(|index| document.line_number(index));
    for (line, number) in text.lines().zip(numbers) {
        for pair in line.split([',', '{', '}']).map(str::trim) {
            if !pair.is_empty()
                && add_pair(pair, &mut dumps).is_none()
                && !scan::is_prompt(line.as_bytes())
            {
                cx.leave_out_line(number, "expected a name and a number");
                dumps.iter_mut().for_each(|dump| dump.partial = true);
            }
            if dumps.len() > 1 {
                blocks::add(dumps.remove(0).block(cx), cx);
            }
        }
    }
    if let Some(mut dump) = dumps.pop() {
        if !text.ends_with('}') {
            dump.partial = true;
            let text = "the dump breaks off, so counters may be missing";
            cx.warn_at(document.first_line, text);
        }
        blocks::add(dump.block(cx), cx);
    }
    true
}

/// Adds `"key": number` to the last dump, or to a new one if its volume or window differs.
fn add_pair<'a>(pair: &'a str, dumps: &mut Vec<JsonDump<'a>>) -> Option<()> {
    let (key, value) = pair.strip_prefix('"')?.split_once('"')?;
    let value = value.trim_start().strip_prefix(':')?.trim_start();
    let number = value.trim_matches('"');
    // Gluster divides by zero for figures that are not read here, and that harms nothing.
    let is_amount = key.ends_with("per_sec") || key.ends_with(".count");
    (number.parse::<f64>().ok()).filter(|number| number.is_finite() || !is_amount)?;
    let ((front, name), window) = (key.rsplit_once(".aggr.").zip(Some(Window::Cumulative)))
        .or(key.rsplit_once(".inter.").zip(Some(Window::Interval)))?;
    let id = front.split_once("gluster.").map_or(front, |(_, id)| id);
    let continues = |d: &JsonDump| (d.id, d.window) == (id, window);
    if !dumps.last().is_some_and(continues) {
        dumps.push(JsonDump {
            id,
            window,
            numbers: BTreeMap::new(),
            quoted: number != value,
            partial: false,
        });
    }
    dumps.last_mut()?.numbers.insert(name, number);
    Some(())
}

impl JsonDump<'_> {
    fn real(&self, name: &str) -> Option<f64> {
        scan::real(self.numbers.get(name)?)
    }

    /// An amount and how far off it may be. An interval gives rates, which are turned into amounts.
    fn amount(&self, name: &str) -> Option<(u64, u64)> {
        if !name.ends_with("per_sec") {
            let exact = self.numbers.get(name)?.parse().ok();
            return Some((exact.or_else(|| scan::rounded(self.real(name)?))?, 0));
        }
        let seconds = self.real("sample_interval_sec")?;
        scan::rounded(self.real(name)? * seconds).zip(scan::rounded(RATE_ERROR * seconds))
    }

    /// A FOP's count. One that has latencies was called, even if too rarely for its rate to show.
    fn calls(
        &self,
        name: &str,
        key: &str,
        is_timed: bool,
        cx: &mut ParseContext,
    ) -> Option<Counter> {
        let (count, error) = self.amount(key)?;
        if count > 0 {
            return Some(estimated(name, count, error));
        }
        if error == 0 || !is_timed {
            return None;
        }
        let most = (RATE_ERROR * self.real("sample_interval_sec")?).ceil() as u64;
        let most = most.saturating_sub(1).max(1);
        cx.warn(format_args!(
            "{} was called too rarely for its rate to show, {} at most, so its count and the \
             shares of time are unknown",
            name.to_ascii_uppercase(),
            units::counted(most, "time")
        ));
        let mut counter = Counter::new(name, None);
        counter.set_count_at_most(most);
        Some(counter)
    }

    fn block(&self, cx: &mut ParseContext) -> Block {
        let mut block = Block::new(cx.subject(GLUSTER_DUMP));
        block.subject.target = Some(self.id.into());
        block.subject.window = Some(self.window);
        if !self.id.contains('.') {
            block.details.set("volume", self.id);
        }
        let seconds = self.real("uptime").or(self.real("sample_interval_sec"));
        block.length_ns = seconds.and_then(|seconds| scan::rounded(seconds * 1e9));
        block.partial = self.partial;
        if self.window == Window::Interval && seconds.is_none() {
            cx.warn("an interval lacks its length, so its rates give no counts and are left out");
        }
        let keys = self.numbers.keys();
        block.counters = keys.filter_map(|key| self.counter(key, cx)).collect();
        block
    }

    fn counter(&self, key: &str, cx: &mut ParseContext) -> Option<Counter> {
        if let Some(rest) = key.strip_prefix("fop.") {
            let (name, "count" | "per_sec") = rest.split_once('.')? else {
                return None;
            };
            // Some releases give an interval's count beside its rate.
            if key.ends_with("per_sec") && self.numbers.contains_key(&*format!("fop.{name}.count"))
            {
                return None;
            }
            let latency = |kind| self.real(&format!("fop.{name}.latency_{kind}_usec"));
            let mean = latency("ave").unwrap_or(0.0);
            let fop = Fop {
                calls: self.calls(name, key, mean > 0.0, cx)?,
                mean,
                min: latency("min"),
                max: latency("max"),
                unit: if self.quoted && super::release(cx).is_none() {
                    TimeUnit::Microseconds
                } else {
                    TimeUnit::OfRelease
                },
            };

            return Some(fop.counter(cx));
        }
        let (amount, error) = self.amount(key)?;
        match key.strip_suffix("_per_sec").unwrap_or(key) {
            name @ (BYTES_READ | BYTES_WRITTEN) => Some(Counter {
                sum_error: error,
                ..bytes(name, amount)
            }),
            "fds.open_count" => Some(Counter::gauge("open_fds", None, amount)),
            "fds.max_open_count" => Some(Counter::gauge("max_open_fds", None, amount)),
            name if name.starts_with("read_") || name.starts_with("write_") => {
                (amount > 0).then(|| estimated(name, amount, error))
            }
            _ => None,
        }
    }
}

fn estimated(name: &str, count: u64, count_error: u64) -> Counter {
    Counter {
        count_error,
        ..Counter::counted(name, count)
    }
}
