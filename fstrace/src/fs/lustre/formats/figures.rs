//! Takes one Lustre counter or time, as a stats file or job_stats prints it, and gives its numbers.

use crate::{
    model::Counter,
    stats::parse::{LineError, ParseContext, scan},
};

/// A counter's words as they were printed.
#[derive(Default)]
pub struct PrintedCounter<'a> {
    pub count: u64,
    pub unit: &'a [u8],
    pub min: Option<&'a [u8]>,
    pub max: Option<&'a [u8]>,
    pub sum: Option<&'a [u8]>,
    pub squares: Option<&'a [u8]>,
}

impl PrintedCounter<'_> {
    pub fn counter(&self, name: &[u8], cx: &mut ParseContext) -> Result<Counter, LineError> {
        let (unit, scale): (&[u8], u64) = match self.unit {
            b"usecs" | b"usec" => (Counter::NS.as_bytes(), 1_000),
            b"msecs" | b"msec" => (Counter::NS.as_bytes(), 1_000_000),
            b"secs" | b"sec" => (Counter::NS.as_bytes(), 1_000_000_000),
            b"regs" => (b"reqs", 1),
            unit => (unit, 1),
        };
        let scaled = |word| Ok::<_, LineError>(figure(word)?.and_then(|n| n.checked_mul(scale)));
        let max = scaled(self.max)?;
        // No sum lies below the largest of its terms, unless it wrapped round or was cut off.
        let sum = scaled(self.sum)?.filter(|sum| max.is_none_or(|max| *sum >= max));
        let counter = Counter {
            name: scan::text(name),
            unit: (!unit.is_empty()).then(|| scan::text(unit)),
            count: Some(self.count),
            min: scaled(self.min)?,
            max,
            sum,
            squares: figure(self.squares)?.map(|n| n as f64 * (scale as f64).powi(2)),
            ..Counter::default()
        };
        if self.sum.is_some() && sum.is_none() {
            let name = &counter.name;
            let text = format_args!("the sum of {name} has overflowed, so its mean is unknown");
            cx.warn_at(cx.line, text);
        }
        Ok(counter)
    }
}

/// Lustre prints its sums signed, so one that overflowed is negative. That gives `None`, no error.
fn figure(word: Option<&[u8]>) -> Result<Option<u64>, LineError> {
    let Some(word) = word else { return Ok(None) };
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    match scan::whole(word) {
        Some(number) => Ok(Some(number)),
        None if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => Ok(None),
        None => Err("a figure is not a number"),
    }
}

/// Reads `name count samples [unit]`, which `min max sum` and then `sumsq` may follow.
pub fn stats_line(line: &[u8]) -> Result<(&[u8], PrintedCounter<'_>), LineError> {
    const SHAPE: LineError = "expected NAME COUNT samples [UNIT], then MIN MAX SUM or nothing";
    let (front, rest) = scan::split_at(line, b'[').ok_or(SHAPE)?;
    let (unit, rest) = scan::split_at(rest, b']').ok_or(SHAPE)?;
    let front = front
        .strip_suffix(b"samples")
        .ok_or(SHAPE)?
        .trim_ascii_end();
    let count = scan::words(front).next_back().ok_or(SHAPE)?;
    // Before 2.12, names such as `read but discarded` have spaces in them.
    let name = front[..front.len() - count.len()].trim_ascii_end();
    let mut rest = scan::words(rest);
    let figures = PrintedCounter {
        count: scan::whole(count).ok_or("the count is not a number")?,
        unit,
        min: rest.next(),
        max: rest.next(),
        sum: rest.next(),
        squares: rest.next(),
    };
    let is_whole = figures.min.is_some() == figures.sum.is_some() && rest.next().is_none();
    let is_named = !name.is_empty() && scan::words(name).all(scan::is_name);
    (is_whole && is_named)
        .then_some((name, figures))
        .ok_or(SHAPE)
}

/// The times above a stats file or a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeField {
    Snapshot,
    Start,
    Elapsed,
}

impl TimeField {
    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"snapshot_time" => Some(Self::Snapshot),
            b"start_time" => Some(Self::Start),
            b"elapsed_time" => Some(Self::Elapsed),
            _ => None,
        }
    }

    /// Notes `value`, such as `1750000060.25 secs.nsecs`, in `block`.
    pub fn set(self, block: &mut crate::counters::Block, value: &[u8]) -> Result<(), LineError> {
        let time = scan::words(value).next().and_then(scan::seconds_as_ns);
        let time = Some(time.ok_or("the time is not a number of seconds")?);
        match self {
            Self::Snapshot => block.read_ns = time,
            Self::Start => block.started_ns = time,
            Self::Elapsed => block.length_ns = time,
        }
        Ok(())
    }
}
