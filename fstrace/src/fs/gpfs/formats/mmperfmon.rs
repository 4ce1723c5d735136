//! Takes the output of `mmperfmon query`, and gives a series for each column. The output is a
//! legend, then tables that each hold the next few columns.

use std::{collections::BTreeMap, mem, num::NonZeroU64};

use jiff::{civil::DateTime, tz::TimeZone};

use crate::counters::series::{MetricSeries, SeriesBucket};
use crate::fs::gpfs::counters::MMPERFMON;
use crate::model::Number;
use crate::stats::parse::{LineError, LineParser, ParseContext, scan};

const TIME: &str = "%Y-%m-%d-%H:%M:%S";
/// Each unit is 1024 times the one before.
const SIZES: [&str; 6] = ["B", "kB", "MB", "GB", "TB", "PB"];

struct QueryRow {
    line: u64,
    number: u64,
    time_ns: u64,
    cells: Vec<QueryCell>,
}

#[derive(Default)]
pub struct MmperfmonParser {
    /// By their number in the legend.
    columns: BTreeMap<u64, MetricSeries>,
    /// How many columns the earlier tables held.
    passed: u64,
    /// The line and width of the current table's heading.
    heading: Option<(u64, usize)>,
    rows: Vec<QueryRow>,
    /// The least time between two rows, which is a bucket's length.
    bucket_ns: Option<u64>,
}

impl MmperfmonParser {
    /// When the clocks go back, an hour comes twice; the previous row's time tells which is meant.
    fn time_ns(&self, word: &str, zone: &TimeZone) -> Option<u64> {
        let time = zone.to_ambiguous_timestamp(DateTime::strptime(TIME, word).ok()?);
        let ns = |time: Result<_, _>| scan::since_epoch_ns(time.ok()?);
        let first = ns(time.compatible())?;
        match self.rows.last() {
            Some(last) if first <= last.time_ns => ns(time.later()),
            _ => Some(first),
        }
    }

    fn row(&mut self, number: u64, words: &[&str], cx: &mut ParseContext) -> Result<(), LineError> {
        let (time, words) = words.split_first().ok_or("the row is cut short")?;
        let cells = cells(words).ok_or("a cell is neither a number nor null")?;
        // Rows are numbered afresh in each table, which shows where a heading was lost.
        if number == 1 && !self.rows.is_empty() {
            self.end_table(cx);
        }
        let time_ns = self.time_ns(time, &cx.time_zone());
        let time_ns = time_ns.ok_or("the time is not YYYY-MM-DD-hh:mm:ss")?;
        if let Some(last) = (self.rows.last()).filter(|last| last.number == number.wrapping_sub(1))
        {
            let step = time_ns.checked_sub(last.time_ns).filter(|step| *step > 0);
            self.bucket_ns = self.bucket_ns.into_iter().chain(step).min();
        }
        self.rows.push(QueryRow {
            line: cx.line,
            number,
            time_ns,
            cells,
        });
        Ok(())
    }

    /// The number of cells that most lines have; the heading decides only a tie. A wrong width
    /// would move every later table's figures to other columns.
    fn width(&self) -> usize {
        let heading = self.heading.map(|(_, width)| width);
        let mut votes = BTreeMap::<usize, usize>::new();
        for width in self.rows.iter().map(|row| row.cells.len()).chain(heading) {
            *votes.entry(width).or_default() += 1;
        }
        let best =
            (votes.into_iter()).max_by_key(|&(width, votes)| (votes, Some(width) == heading));
        best.map_or(0, |(width, _)| width)
    }

    fn end_table(&mut self, cx: &mut ParseContext) {
        let width = self.width();
        if let Some((line, _)) = self.heading.take().filter(|(_, own)| *own != width) {
            cx.leave_out_line(line, "the heading does not fit its rows");
        }
        let numbers = self.passed + 1..=self.passed + width as u64;
        let listed = numbers.clone().filter(|it| self.columns.contains_key(it));
        if let Some(row) = self.rows.first().filter(|_| listed.count() < width) {
            cx.warn_at(
                row.line,
                "columns that the legend does not list are left out",
            );
        }
        let bytes = self
            .rows
            .len()
            .saturating_mul(width * size_of::<SeriesBucket>());
        if let Err(error) = cx.out.guard.ensure_room(bytes as u64) {
            self.rows.clear();
            cx.exceed(error);
        }
        for (_, column) in self.columns.range_mut(self.passed + 1..).take(width) {
            column.buckets.reserve_exact(self.rows.len());
        }
        for row in mem::take(&mut self.rows) {
            if row.cells.len() != width {
                cx.leave_out_line(row.line, "the row has more or fewer cells than its heading");
                continue;
            }
            for (number, cell) in numbers.clone().zip(row.cells) {
                if let Some(column) = self.columns.get_mut(&number) {
                    column.has_sizes |= matches!(cell, QueryCell::Size(_));
                    let number = match cell {
                        QueryCell::Missing => None,
                        QueryCell::Plain(number) => Some(number),
                        QueryCell::Size(bytes) => Some(Number::Whole(bytes)),
                    };
                    column.buckets.push(SeriesBucket {
                        end_ns: row.time_ns,
                        length_ns: None,
                        number,
                    });
                }
            }
        }
        self.passed += width as u64;
    }

    fn end_query(&mut self, cx: &mut ParseContext) {
        self.end_table(cx);
        if self.passed > 0 && self.columns.keys().any(|number| *number > self.passed) {
            cx.warn("the legend lists columns that no table holds, as where a file is cut short");
        }
        let length_ns = self.bucket_ns.and_then(NonZeroU64::new);
        for mut column in mem::take(&mut self.columns).into_values() {
            (column.buckets.iter_mut()).for_each(|bucket| bucket.length_ns = length_ns);
            if !column.buckets.is_empty() {
                cx.add_series(column);
            }
        }
        (self.passed, self.bucket_ns) = (0, None);
    }
}

impl LineParser for MmperfmonParser {
    fn line(&mut self, line: &[u8], cx: &mut ParseContext) -> Result<(), LineError> {
        const SHAPE: LineError = "expected a line of mmperfmon's legend or table";
        let line = String::from_utf8_lossy(line);
        let words: Vec<_> = line.split_whitespace().collect();
        match &words[..] {
            ["Legend:"] => {
                self.end_query(cx);
                cx.explain_emptiness("mmperfmon's query has no rows");
            }
            ["Row", "Timestamp", metrics @ ..] => {
                self.end_table(cx);
                self.heading = Some((cx.line, metrics.len()));
            }
            [first, rest @ ..] => match first.strip_suffix(':') {
                Some(number) => {
                    let number = number.parse().or(Err(SHAPE))?;
                    let column = column(&rest.join(" "), cx).ok_or(SHAPE)?;
                    // A number that comes again belongs to the next query, whose first line was lost.
                    if self.columns.contains_key(&number) {
                        self.end_query(cx);
                    }
                    self.columns.insert(number, column);
                }
                None => self.row(first.parse().or(Err(SHAPE))?, rest, cx)?,
            },
            [] => {}
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, cx: &mut ParseContext) {
        self.end_query(cx);
    }
}

/// `key` is `host|subsystem|…|device|metric`, or a bare metric where hosts were added up.
fn column(key: &str, cx: &ParseContext) -> Option<MetricSeries> {
    let parts: Vec<_> = key.split('|').collect();
    let (metric, parts) = parts
        .split_last()
        .filter(|(metric, _)| !metric.is_empty())?;
    let mut subject = cx.subject(MMPERFMON);
    if let [host, subsystem, path @ ..] = parts {
        subject.host = Some((*host).into());
        subject.labels.set("subsystem", subsystem);
        subject.target = path.last().map(|device| (*device).into());
        match path {
            [] | [_] => {}
            [cluster, fs, rest @ ..] if subsystem.starts_with("GPFS") && rest.len() < 2 => {
                subject.labels.set("cluster", cluster);
                subject.labels.set("fs", fs);
            }
            [above @ .., _] => subject.labels.set("path", &above.join("|")),
        }
    } else if let [host] = parts {
        subject.host = Some((*host).into());
    }
    Some(MetricSeries {
        subject,
        metric: (*metric).into(),
        has_sizes: false,
        buckets: Vec::new(),
    })
}

#[derive(Clone, Copy)]
enum QueryCell {
    Missing,
    Plain(Number),
    /// In bytes.
    Size(u64),
}

fn cells(words: &[&str]) -> Option<Vec<QueryCell>> {
    let mut cells = Vec::with_capacity(words.len());
    for word in words {
        if let Ok(whole) = word.parse() {
            cells.push(QueryCell::Plain(Number::Whole(whole)));
        } else if *word == "null" {
            cells.push(QueryCell::Missing);
        } else if let Some(power) = SIZES.iter().position(|it| it.eq_ignore_ascii_case(word)) {
            let scale = 1u64 << (10 * power);
            let bytes = match cells.pop()? {
                QueryCell::Plain(Number::Whole(number)) => number.checked_mul(scale)?,
                QueryCell::Plain(Number::Real(number)) => scan::rounded(number * scale as f64)?,
                QueryCell::Missing | QueryCell::Size(_) => return None,
            };
            cells.push(QueryCell::Size(bytes));
        } else {
            cells.push(QueryCell::Plain(Number::Real(scan::real(word)?)));
        }
    }
    cells.shrink_to_fit();
    Some(cells)
}
