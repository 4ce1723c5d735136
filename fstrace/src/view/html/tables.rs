//! A page's tables. They have the columns of the text report, and so its very figures.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use serde::Serialize;

use super::{Jobs, text};
use crate::analysis::{Blocked, By, Caller, HostEvent, Line, Overview, Query, Report, alike};
use crate::counters::JOBS_LISTED;
use crate::model::{CounterRow, Layer};
use crate::units;
use crate::view::grid::magnitude;
use crate::view::table::{Align, Column, grid};
use crate::view::{calls, counters, label, native, rows};

/// Of a table, unless its text takes more than [`MOST_BYTES`].
const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 150_000;

#[derive(Serialize)]
pub struct Table {
    /// The part of the page that it stands in.
    section: &'static str,
    title: String,
    shown: Shown,
    headings: Vec<String>,
    rows: Vec<Row>,
    omitted: usize,
}

/// What choosing a job does to a table.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Shown {
    Always,
    /// It keeps that job's rows.
    Narrowed,
    /// It makes way for one that is shown [`Shown::ForOneJob`].
    ForAllJobs,
    ForOneJob,
}

#[derive(Serialize)]
struct Row {
    job: Option<usize>,
    layer: Option<Layer>,
    cells: Vec<Cell>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Name(String),
    /// With the amount to sort it by.
    Figure(String, Option<f32>),
}

impl Table {
    fn new<T>(
        (section, title, shown): (&'static str, &str, Shown),
        columns: &[Column<T>],
        items: &[T],
        scope: impl Fn(&T) -> (Option<usize>, Option<Layer>),
    ) -> Self {
        let grid = grid(columns, &items[..items.len().min(MOST_ROWS)]);
        let mut bytes = 0;
        let rows = grid.rows.into_iter().take_while(|cells| {
            bytes += cells.iter().map(String::len).sum::<usize>();
            bytes <= MOST_BYTES
        });
        let cell = |(cell, (_, align)): (String, &(String, Align))| match (align, magnitude(&cell))
        {
            (Align::Left, _) => Cell::Name(cell),
            (Align::Right, amount) => Cell::Figure(cell, amount.map(|amount| amount as f32)),
        };
        let rows = rows.zip(items).map(|(cells, item)| {
            let (job, layer) = scope(item);
            let cells = cells.into_iter().zip(&grid.headings).map(cell).collect();
            Row { job, layer, cells }
        });
        let rows: Vec<_> = rows.collect();
        Self {
            section,
            title: text(title),
            shown,
            omitted: items.len() - rows.len(),
            headings: grid
                .headings
                .into_iter()
                .map(|(heading, _)| heading)
                .collect(),
            rows,
        }
    }
}

pub fn all(
    report: &Report,
    overview: &Overview,
    jobs: &Jobs,
    query: &Query,
    zone: &TimeZone,
) -> Vec<Table> {
    let hosts: BTreeSet<_> = report.captures.iter().map(|it| &it.host).collect();
    let several_hosts = hosts.len() > 1;
    let job_of = |line: &Line| jobs.number(&(line.key.job.clone()?, line.key.unattributed));
    let mut tables = Vec::new();
    let mut add = |what: (&'static str, &str, Shown), by: &[By], lines: &[Line]| {
        let keys = by
            .iter()
            .copied()
            .filter(|key| what.2 != Shown::ForOneJob || *key != By::Job);
        let columns = rows::columns(&label::shown(&Vec::from_iter(keys), several_hosts));
        for lines in lines.chunk_by(|a, b| a.key.layer == b.key.layer) {
            tables.push(Table::new(what, &columns, lines, |line| {
                (
                    job_of(line),
                    Some(line.key.layer).filter(|_| what.0 != "servers"),
                )
            }));
        }
    };
    let of_overview: [(_, &[By]); 6] = [
        (("jobs", "Jobs", Shown::Always), &[By::Job]),
        (("operations", "Operations", Shown::ForAllJobs), &[By::Op]),
        (
            ("operations", "Operations", Shown::ForOneJob),
            &[By::Job, By::Op],
        ),
        (
            ("processes", "Processes", Shown::Narrowed),
            &[By::Job, By::Pid],
        ),
        (
            ("servers", "Requests to servers", Shown::ForAllJobs),
            &[By::Target],
        ),
        (
            ("servers", "Requests to servers", Shown::ForOneJob),
            &[By::Job, By::Target],
        ),
    ];
    for (what, by) in of_overview {
        add(what, by, &overview.lines(by, report));
    }
    let keys: Vec<_> = query
        .by
        .iter()
        .map(|by| label::heading(*by).to_lowercase())
        .collect();
    let shown = if query.by.contains(&By::Job) {
        Shown::Narrowed
    } else {
        Shown::Always
    };
    add(
        (
            "rows",
            &format!("Calls by {}", units::listed(&keys, 10)),
            shown,
        ),
        &query.by,
        &report.rows,
    );

    tables.push(Table::new(
        ("jobs", "Waits outside those calls", shown),
        &rows::columns(&label::shown(&query.by, several_hosts)),
        &report.waits,
        |line| (job_of(line), None),
    ));
    tables.extend(single_calls(report, jobs, zone, several_hosts));
    tables.extend(counters(report, zone));
    let events = [
        Column::left("TIME", |it: &HostEvent| {
            units::time(it.time_ns, zone, "%Y-%m-%d %H:%M:%S")
        }),
        Column::left("HOST", |it: &HostEvent| it.host.to_string()),
        Column::left("EVENT", |it: &HostEvent| it.text.clone()),
    ];
    tables.push(Table::new(
        ("events", "Events", Shown::Always),
        &events,
        &report.events,
        |_| (None, None),
    ));
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn single_calls(report: &Report, jobs: &Jobs, zone: &TimeZone, several_hosts: bool) -> [Table; 2] {
    let scope = |caller: &Caller| {
        (
            jobs.number(&(caller.job.clone(), caller.unattributed)),
            None,
        )
    };
    let blocked = Table::new(
        ("calls", "In flight at the end", Shown::Narrowed),
        &calls::in_flight_columns(several_hosts),
        &alike(&report.in_flight),
        |group: &Vec<&Blocked>| scope(&group[0].caller),
    );
    let threshold = report
        .captures
        .iter()
        .map(|it| it.slow_ns)
        .min()
        .unwrap_or(0);
    let title = format!("Slow calls, of {} or more", units::duration(threshold));
    let mut slow = Table::new(
        ("calls", &title, Shown::Narrowed),
        &calls::slow_columns(&report.slow, zone, several_hosts),
        &report.slow,
        |call| scope(&call.caller),
    );
    slow.omitted = slow.omitted.saturating_add(report.slow_omitted as usize);
    [blocked, slow]
}

fn counters(report: &Report, zone: &TimeZone) -> Vec<Table> {
    let unscoped = (None, None);
    let join: Vec<_> = report
        .native
        .join
        .iter()
        .flat_map(native::join_lines)
        .collect();
    let title = "Jobs on the Lustre clients | on the servers, which count all of a job's nodes";
    let mut tables = vec![Table::new(
        ("native", title, Shown::Always),
        &native::join_columns(),
        &join,
        |_| unscoped,
    )];
    let mut sources = BTreeMap::<_, Vec<CounterRow>>::new();
    for row in report
        .native
        .stats_summaries
        .iter()
        .chain(&report.native.stats)
    {
        if row.time.is_none() && row.name != JOBS_LISTED {
            sources.entry(&row.source).or_default().push(row.clone());
        }
    }
    for (source, mut rows) in sources {
        let time = |row: &CounterRow| row.sum.filter(|_| row.unit.as_deref() == Some("ns"));
        rows.sort_by_key(|row| std::cmp::Reverse((time(row), row.count)));
        let what = ("native", source.as_str(), Shown::Always);
        tables.push(Table::new(what, &counters::columns(zone), &rows, |_| {
            unscoped
        }));
    }
    tables
}
