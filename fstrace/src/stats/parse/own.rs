//! The output of `stats --format json`, read back.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Context, scan};
use crate::{
    model::{Counter, CounterRow, Number, Subject},
    stats::{Block, JOBS_LISTED, job_table::JobTable, rows::AMBIGUOUS_UNIT},
};

/// The labels that describe a subject without naming it. A row does not tell them from the rest.
const DETAILS: [&str; 7] = [
    "address",
    "root",
    "mount_point",
    "kernel",
    "ranks",
    "unconfirmed",
    "volume",
];

#[derive(Deserialize)]
pub struct Document {
    rows: Vec<CounterRow>,
    #[serde(default)]
    summaries: Vec<CounterRow>,
}

pub fn parse(document: Document, cx: &mut Context) {
    cx.explain_emptiness("it has no rows");
    let mut blocks: Vec<Block> = Vec::new();
    for row in document.rows {
        let block = block_of(&row, cx);
        match blocks.last_mut() {
            Some(last) if (&last.subject, last.time_ns) == (&block.subject, block.time_ns) => {
                last.length_ns = last.length_ns.or(block.length_ns);
                last.add(&counter_of(row));
            }
            _ => blocks.push(Block {
                counters: vec![counter_of(row)],
                ..block
            }),
        }
    }
    // A target without jobs has no rows, yet a job that it lists later is known to be new.
    let targets = document
        .summaries
        .iter()
        .filter(|row| row.name == JOBS_LISTED);
    let new_table = |cx: &Context| (None, JobTable::new(cx.settings.top));
    let mut tables: BTreeMap<_, _> =
        (targets.map(|row| (block_of(row, cx).subject, new_table(cx)))).collect();
    let wanted = &cx.settings.jobs;
    for block in blocks {
        match block.subject.job_table() {
            Some(subject) => {
                let (read_ns, table) = tables.entry(subject).or_insert_with(|| new_table(cx));
                *read_ns = block.read_ns.max(*read_ns);
                if wanted.is_empty()
                    || block
                        .subject
                        .job
                        .as_ref()
                        .is_some_and(|j| wanted.contains(j))
                {
                    table.add(block);
                }
            }
            None => cx.out.add(block),
        }
    }
    for (subject, (read_ns, table)) in tables {
        let jobs = table.finish(&subject);
        cx.out.add_with_jobs(
            Block {
                read_ns,
                ..Block::new(subject)
            },
            jobs,
        );
    }
}

fn block_of(row: &CounterRow, cx: &Context) -> Block {
    let labels = |details| {
        let labels = row.labels.iter();
        (labels.filter(|(name, _)| DETAILS.contains(name) == details)).collect()
    };
    Block {
        subject: Subject {
            source: row.source.clone(),
            host: row.host.clone().or_else(|| cx.host.clone()),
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
    let whole = |number| match number {
        Number::Whole(number) => Some(number),
        Number::Real(number) => scan::rounded(number),
    };
    let mut counter = Counter {
        name: row.name,
        unit: (row.unitless_sum.map(|_| AMBIGUOUS_UNIT.into())).or(row.unit),
        count: row.count,
        min: row.min.and_then(whole),
        max: row.max.and_then(whole),
        sum: row.sum.or(row.unitless_sum),
        squares: None,
        sum_error: row.sum_error,
        value: row.value,
        histogram: row.histogram,
    };
    if let Some(stdev) = row.stdev {
        counter.set_stdev(stdev);
    }
    counter
}
