//! `mmperfmon query`: a legend, then tables that each hold the next few of its columns.

use std::{collections::BTreeMap, mem};

use jiff::{civil::DateTime, tz::TimeZone};

use super::{Context, Damage, LineParser, scan};
use crate::{
    model::{Counter, Number, Subject, Text, Value},
    stats::{Block, source},
};

const TIME: &str = "%Y-%m-%d-%H:%M:%S";
/// Each is 1024 times the one before.
const SIZES: [&str; 6] = ["B", "kB", "MB", "GB", "TB", "PB"];

pub fn begins(line: &[u8]) -> bool {
    line == b"Legend:"
}

struct Column {
    subject: Subject,
    metric: Text,
    /// Some cell had a unit of size.
    has_sizes: bool,
    /// By the end of the bucket. `None` is missing.
    cells: Vec<(u64, Option<Number>)>,
}

struct Row {
    line: u64,
    number: u64,
    time_ns: u64,
    cells: Vec<Cell>,
}

pub struct Parser {
    zone: TimeZone,
    /// By their number in the legend.
    columns: BTreeMap<u64, Column>,
    /// How many of them the earlier tables held.
    passed: u64,
    /// The line and width of the heading of the table at hand.
    heading: Option<(u64, usize)>,
    rows: Vec<Row>,
    /// The least time between two rows, which is a bucket's length.
    bucket_ns: Option<u64>,
}

impl Parser {
    pub fn new(cx: &Context) -> Self {
        Self {
            zone: cx.time_zone(),
            columns: BTreeMap::new(),
            passed: 0,
            heading: None,
            rows: Vec::new(),
            bucket_ns: None,
        }
    }

    /// When the clocks go back, an hour comes twice.
    fn time_ns(&self, word: &str) -> Option<u64> {
        let time = self
            .zone
            .to_ambiguous_timestamp(DateTime::strptime(TIME, word).ok()?);
        let ns = |time: Result<jiff::Timestamp, _>| u64::try_from(time.ok()?.as_nanosecond()).ok();
        let first = ns(time.compatible())?;
        match self.rows.last() {
            Some(last) if first <= last.time_ns => ns(time.later()),
            _ => Some(first),
        }
    }

    fn row(&mut self, number: u64, words: &[&str], cx: &mut Context) -> Result<(), Damage> {
        let (time, words) = words.split_first().ok_or("the row is cut short")?;
        let cells = cells(words).ok_or("a cell is neither a number nor null")?;
        // Rows are numbered afresh in each table, which shows where a heading was lost.
        if number == 1 && !self.rows.is_empty() {
            self.end_table(cx);
        }
        let time_ns = self
            .time_ns(time)
            .ok_or("the time is not YYYY-MM-DD-hh:mm:ss")?;
        if let Some(last) = (self.rows.last()).filter(|last| last.number == number.wrapping_sub(1))
        {
            let step = time_ns.checked_sub(last.time_ns).filter(|step| *step > 0);
            self.bucket_ns = self.bucket_ns.into_iter().chain(step).min();
        }
        self.rows.push(Row {
            line: cx.line,
            number,
            time_ns,
            cells,
        });
        Ok(())
    }

    /// The width that most lines have. A wrong one would move every later table's figures to
    /// other columns, so the heading decides only a tie.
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

    fn end_table(&mut self, cx: &mut Context) {
        let width = self.width();
        if let Some((line, _)) = self.heading.take().filter(|(_, own)| *own != width) {
            cx.warn_of_line(
                line,
                "the heading does not fit its rows; the line is left out",
            );
        }
        for row in mem::take(&mut self.rows) {
            if row.cells.len() != width {
                let text = "the row has more or fewer cells than its heading; the line is left out";
                cx.warn_of_line(row.line, text);
                continue;
            }
            for (number, cell) in (self.passed + 1..).zip(row.cells) {
                if let Some(column) = self.columns.get_mut(&number) {
                    column.has_sizes |= cell.is_size;
                    column.cells.push((row.time_ns, cell.number));
                }
            }
        }
        self.passed += width as u64;
    }

    fn end_query(&mut self, cx: &mut Context) {
        self.end_table(cx);
        for column in mem::take(&mut self.columns).into_values() {
            for &(time_ns, number) in &column.cells {
                cx.out.add(Block {
                    counters: vec![column.counter(number)],
                    time_ns: Some(time_ns),
                    length_ns: self.bucket_ns,
                    ..Block::new(column.subject.clone())
                });
            }
        }
        (self.passed, self.bucket_ns) = (0, None);
    }
}

impl LineParser for Parser {
    fn line(&mut self, line: &[u8], cx: &mut Context) -> Result<(), Damage> {
        const SHAPE: Damage = "expected a line of mmperfmon's legend or table";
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
                    let column = Column::new(&rest.join(" "), cx).ok_or(SHAPE)?;
                    self.columns.insert(number.parse().or(Err(SHAPE))?, column);
                }
                None => self.row(first.parse().or(Err(SHAPE))?, rest, cx)?,
            },
            [] => {}
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, cx: &mut Context) {
        self.end_query(cx);
    }
}

impl Column {
    /// `key` is `host|subsystem|…|device|metric`, or a bare metric where hosts were added up.
    fn new(key: &str, cx: &Context) -> Option<Self> {
        let parts: Vec<_> = key.split('|').collect();
        let (metric, parts) = parts
            .split_last()
            .filter(|(metric, _)| !metric.is_empty())?;
        let mut subject = cx.subject(source::MMPERFMON);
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
        Some(Self {
            subject,
            metric: (*metric).into(),
            has_sizes: false,
            cells: Vec::new(),
        })
    }

    /// What a bucket adds up, as against a level, is also a count or a sum, and so has a rate.
    fn counter(&self, number: Option<Number>) -> Counter {
        let name = self.metric.as_str();
        let moves_bytes = name.contains("bytes") || matches!(name, "net_r" | "net_s");
        let counts_calls = name.ends_with("_ops") || name.ends_with("_calls");
        let amount = number.and_then(|number| match number {
            Number::Whole(amount) => Some(amount),
            Number::Real(amount) => scan::rounded(amount),
        });
        Counter {
            value: number.map(Value::Number),
            sum: amount.filter(|_| moves_bytes),
            count: amount.filter(|_| counts_calls),
            ..Counter::new(
                name,
                (moves_bytes || self.has_sizes).then_some(Counter::BYTES),
            )
        }
    }
}

struct Cell {
    number: Option<Number>,
    is_size: bool,
}

fn cells(words: &[&str]) -> Option<Vec<Cell>> {
    let mut cells: Vec<Cell> = Vec::new();
    for word in words {
        if let Some(power) = SIZES
            .iter()
            .position(|unit| unit.eq_ignore_ascii_case(word))
        {
            let cell = cells.last_mut().filter(|cell| !cell.is_size)?;
            let scale = 1u64 << (10 * power);
            cell.number = Some(Number::Whole(match cell.number? {
                Number::Whole(number) => number.checked_mul(scale)?,
                Number::Real(number) => scan::rounded(number * scale as f64)?,
            }));
            cell.is_size = true;
            continue;
        }
        let number = match word.parse() {
            Ok(whole) => Some(Number::Whole(whole)),
            Err(_) if *word == "null" => None,
            Err(_) => Some(Number::Real(scan::real(word.as_bytes())?)),
        };
        cells.push(Cell {
            number,
            is_size: false,
        });
    }
    Some(cells)
}
