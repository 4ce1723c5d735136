//! Adds a line of a stats file, of LNet's counters or of a setting to its block.

use super::Content;
use super::figures::{self, TimeField};
use crate::counters::Block;
use crate::model::{Counter, Value};
use crate::stats::parse::{LineError, ParseContext, scan};

pub const LNET_COUNTERS: usize = 11;

pub fn stats_line(block: &mut Block, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
    let first = scan::words(line).next().unwrap_or_default();
    if let Some(field) = TimeField::named(first.strip_suffix(b":").unwrap_or(first)) {
        let value = line[first.len()..].trim_ascii_start();
        return field.set(block, value.strip_prefix(b":").unwrap_or(value));
    }
    let (name, figures) = figures::stats_line(line)?;
    cx.check_size(block);
    let counter = figures.counter(name, cx)?;
    match block.counter(&counter.name) {
        // Lustre gives a few names to two counters.
        Some(same) if same.unit == counter.unit => block.add(&counter),
        Some(_) => {
            let name = format!("{}_{}", counter.name, scan::text(figures.unit)).into();
            block.add(&Counter { name, ..counter });
        }
        None => block.counters.push(counter),
    }
    Ok(())
}

pub fn lnet_line(block: &mut Block, line: &[u8]) -> Result<(), LineError> {
    if let Some(numbers) = scan::wholes::<LNET_COUNTERS>(line) {
        let counters = LNET_NAMES.iter().zip(numbers);
        block.counters = counters.map(|(name, n)| lnet_counter(name, n)).collect();
        return Ok(());
    }
    match scan::split_at(line, b':').filter(|(name, _)| scan::is_name(name)) {
        Some((b"statistics", _)) => {}
        Some((name, number)) => {
            let number = scan::whole(number).ok_or("the count is not a number")?;
            if !block.push_new(lnet_counter(&scan::text(name), number)) {
                return Err("the counter comes again, without `statistics:` above it");
            }
        }
        None => return Err("expected LNet's eleven numbers"),
    }
    Ok(())
}

/// Reads a file of one value. Lines after the first only add detail, and are ignored.
pub fn value_line(
    content: Content,
    name: &str,
    block: &mut Block,
    line: &[u8],
) -> Result<(), LineError> {
    if !block.counters.is_empty() {
        return Ok(());
    }
    let text = |prefix: &[u8]| {
        let value = line.strip_prefix(prefix).unwrap_or(line);
        Value::Text(scan::text(value.trim_ascii()))
    };
    block.counters.push(match content {
        Content::CleanupInterval => {
            let time = scan::seconds_as_ns(line).ok_or("expected a number of seconds")?;
            Counter::gauge(name, Some(Counter::NS), time)
        }
        Content::ImportState => Counter::gauge("state", None, text(b"current_state:")),
        _ => Counter::gauge(name, None, text(b"lustre: ")),
    });
    Ok(())
}

/// The numbers in LNet's stats file, under the names that `lnetctl` gives them.
const LNET_NAMES: [&str; LNET_COUNTERS] = [
    "msgs_alloc",
    "msgs_max",
    "errors",
    "send_count",
    "recv_count",
    "route_count",
    "drop_count",
    "send_length",
    "recv_length",
    "route_length",
    "drop_length",
];

fn lnet_counter(name: &str, number: u64) -> Counter {
    if name.ends_with("_alloc") || name.ends_with("_max") {
        Counter::gauge(name, None, number)
    } else if name.ends_with("_length") {
        Counter::summed(name, Counter::BYTES, None, Some(number))
    } else {
        Counter::counted(name, number)
    }
}
