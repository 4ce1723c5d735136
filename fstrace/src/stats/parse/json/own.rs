//! Takes the rows of `stats --format json` one at a time, and gives blocks and series again.

use std::{collections::BTreeMap, num::NonZeroU64};

use crate::counters::job_table::JobTable;
use crate::counters::rows::AMBIGUOUS_UNIT;
use crate::counters::series::{MetricSeries, SeriesBucket};
use crate::counters::{Block, INPUT, JOBS_LISTED};
use crate::model::{Counter, CounterRow, Number, Subject, Value};
use crate::stats::parse::{DocumentText, ParseContext, scan};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OwnList {
    Rows,
    Summaries,
}

impl OwnList {
    /// The list whose name and opening bracket end `text`.
    pub fn opened_by(text: &[u8]) -> Option<Self> {
        let name = text.strip_suffix(b"[")?.trim_ascii_end();
        let name = name.strip_suffix(b":")?.trim_ascii_end();
        [Self::Rows, Self::Summaries].into_iter().find(|list| {
            let quoted = format!("\"{}\"", list.name());
            name.ends_with(quoted.as_bytes())
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Summaries => "summaries",
        }
    }
}

#[derive(Default)]
pub struct OwnRows {
    /// How many items each list has had.
    counts: [usize; 2],
    /// Some item had the fields that every row has, so the document is fstrace's.
    is_own: bool,
    /// The block that the next row may belong to.
    block: Option<Block>,
    tables: BTreeMap<Subject, ListedJobs>,
    /// The last row was damaged. It may have belonged to `block` or to the next block.
    lost_row: bool,
    has_lost_rows: bool,
}

struct ListedJobs {
    read_ns: Option<u64>,
    jobs: JobTable,
}

impl OwnRows {
    pub fn add(&mut self, list: OwnList, item: &DocumentText, cx: &mut ParseContext) {
        let index = self.counts[list as usize];
        self.counts[list as usize] += 1;
        let error = match serde_json::from_slice::<CounterRow>(&item.text) {
            Ok(row) => return self.add_row(list, row, cx),
            Err(error) => error,
        };
        let has = |field| scan::contains(&item.text, field);
        self.is_own |= (has("\"source\"") || has("\"labels\"")) && has("\"per_second\"");
        if !self.is_own && !has("\"source\"") {
            return self.lose_row();
        }
        // Tracking the field's path is slow, so only a bad row is read that way.
        let mut reader = serde_json::Deserializer::from_slice(&item.text);
        let field = serde_path_to_error::deserialize::<_, CounterRow>(&mut reader).err();
        let field = field.filter(|it| it.path().iter().len() > 0 && it.inner().is_data());
        let field = field.map_or(String::new(), |it| format!(".{}", it.path()));
        let cause = match super::without_position(&error) {
            cause if cause.contains("untagged enum") => "expected a number".to_owned(),
            cause => cause,
        };
        let line = item.line_number(error.line().saturating_sub(1) as u64);
        let text = format!(
            "{}[{index}]{field}: {cause}; the row is left out",
            list.name()
        );
        match self.has_lost_rows {
            true => cx.warn_at(line, text),
            false => cx.give_up(line, text),
        }
        self.is_own = true;
        self.lose_row();
    }

    /// Notes that a list holds something other than an object.
    pub fn reject_item(&mut self, cx: &mut ParseContext) {
        if self.is_own {
            cx.leave_out_line(cx.line, "expected a row");
        }
        self.lose_row();
    }

    fn lose_row(&mut self) {
        (self.lost_row, self.has_lost_rows) = (true, true);
        self.block.iter_mut().for_each(|block| block.partial = true);
    }

    fn add_row(&mut self, list: OwnList, row: CounterRow, cx: &mut ParseContext) {
        self.is_own = true;
        let mut block = block_of(&row, cx);
        let is_series = cx.settings.counter_rules.of(&row.source).series.is_some();
        if list == OwnList::Summaries {
            // A target without jobs has no rows. Its empty table shows that a later job is new.
            if row.name == JOBS_LISTED {
                self.table(block.subject, cx);
            }
        } else if let Some(end_ns) = row.time.filter(|_| is_series) {
            cx.add_series(series_of(row, block.subject, end_ns));
        } else if let Some(last) = (self.block.as_mut())
            .filter(|last| (&last.subject, last.time_ns) == (&block.subject, block.time_ns))
        {
            last.length_ns = last.length_ns.or(block.length_ns);
            last.add(&counter_of(row));
            cx.check_size(last);
        } else {
            self.end_block(cx);
            block.partial = self.lost_row;
            block.counters.push(counter_of(row));
            self.block = Some(block);
        }
        self.lost_row = false;
    }

    fn table(&mut self, subject: Subject, cx: &ParseContext) -> &mut ListedJobs {
        let rules = cx.settings.counter_rules.of(&subject.source);
        self.tables.entry(subject).or_insert_with(|| ListedJobs {
            read_ns: None,
            jobs: JobTable::with_rules(cx.settings.top, rules),
        })
    }

    fn end_block(&mut self, cx: &mut ParseContext) {
        let Some(block) = self.block.take() else {
            return;
        };
        let Some(subject) = block.subject.job_table() else {
            return cx.add(block);
        };
        let table = self.table(subject, cx);
        table.read_ns = block.read_ns.max(table.read_ns);
        if cx.settings.admits_job(block.subject.job.as_ref()) {
            table.jobs.add(block);
        }
    }

    /// `line` is the document's first. `is_whole` is false if the document was cut short.
    pub fn finish(mut self, line: u64, is_whole: bool, cx: &mut ParseContext) {
        if !self.is_own && self.has_lost_rows {
            return cx.refuse(
                line,
                "its rows are not those of `fstrace stats --format json`",
            );
        }
        if !is_whole {
            self.lose_row();
            cx.give_up(
                cx.line,
                "the JSON breaks off; only the rows before this are read",
            );
        } else if !self.has_lost_rows {
            cx.explain_emptiness("it has no rows");
        }
        self.end_block(cx);
        for (subject, table) in self.tables {
            let jobs = table.jobs.finish(&subject);
            let file = Block {
                read_ns: table.read_ns,
                partial: self.has_lost_rows,
                ..Block::new(subject)
            };
            cx.add_with_jobs(file, jobs);
        }
    }
}

fn series_of(row: CounterRow, subject: Subject, end_ns: u64) -> MetricSeries {
    let bucket = SeriesBucket {
        end_ns,
        length_ns: row.length_ns.and_then(NonZeroU64::new),
        number: match row.value {
            Some(Value::Number(number)) => Some(number),
            _ => None,
        },
    };
    MetricSeries {
        subject,
        has_sizes: row.unit.as_deref() == Some(Counter::BYTES),
        metric: row.name,
        buckets: vec![bucket],
    }
}

fn block_of(row: &CounterRow, cx: &ParseContext) -> Block {
    let is_detail = |name, value| {
        cx.settings.all(|fs| fs.detail_labels).any(|it| *it == name)
            || (name == INPUT && row.host.as_deref() == Some(value))
    };
    let labels = |details| {
        let labels = row.labels.iter();
        (labels.filter(|(name, value)| is_detail(*name, *value) == details)).collect()
    };
    Block {
        subject: Subject {
            source: row.source.clone(),
            host: row.host.clone().or_else(|| cx.host()),
            target: row.target.clone(),
            job: row.job.clone(),
            window: row.window,
            labels: labels(false),
        },
        details: labels(true),
        time_ns: row.time,
        length_ns: row.length_ns,
        started_ns: row.clock_start_ns,
        read_ns: row.clock_read_ns,
        ..Block::default()
    }
}

fn counter_of(row: CounterRow) -> Counter {
    let mut counter = Counter {
        name: row.name,
        unit: (row.unitless_sum.map(|_| AMBIGUOUS_UNIT.into())).or(row.unit),
        count: row.count,
        count_error: row.count_error,
        min: row.min.and_then(Number::rounded),
        max: row.max.and_then(Number::rounded),
        sum: row.sum.or(row.unitless_sum),
        squares: None,
        sum_error: row.sum_error,
        value: row.value,
        histogram: row.histogram,
    };
    if row.count.is_none() && row.count_error > 0 {
        counter.set_count_at_most(row.count_error);
        row.mean.inspect(|mean| counter.set_mean(*mean, 0.0));
    }
    if let Some(stdev) = row.stdev {
        counter.set_stdev(stdev);
    }
    counter
}
