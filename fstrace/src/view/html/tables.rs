//! Takes a report, and gives the tables that the page cannot work out from its timeline. They share
//! their columns with the text report. `page/data.d.ts` describes their JSON.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::tags::{Tags, named};
use super::text;
use crate::analysis::{
    By, HostEvent, JobJoin, Overview, Query, REAL_ERRORS, Report, ReportRow, Slow,
};
use crate::model::{Counter, CounterRow, Outcome, Span, Text};
use crate::units;
use crate::view::table::{Align, CellValue, Columns};
use crate::view::{calls, counters, facts, label, native, rows};

/// The most rows of one table, and the most text in them.
const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 150_000;

#[derive(Serialize)]
pub struct PageTable {
    /// The section of the page that holds the table.
    section: &'static str,
    title: String,
    shown: Visibility,
    follows: Vec<SelectionPart>,
    headings: Vec<String>,
    aligns: Vec<Align>,
    rows: Vec<PageRow>,
    omitted: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Visibility {
    Always,
    /// Once a job is selected, a table that is [`Visibility::ForOneJob`] takes its place.
    ForAllJobs,
    ForOneJob,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum SelectionPart {
    Time,
    Job,
    Node,
    Op,
    Server,
}

#[derive(Default, Serialize)]
struct PageRow {
    tags: Tags,
    cells: Vec<String>,
    /// For each cell, the amount to sort it by.
    values: Vec<Option<f64>>,
    /// The headings of the cells that tell of trouble.
    alarms: Vec<&'static str>,
}

impl PageRow {
    fn tagged(tags: Tags) -> Self {
        Self {
            tags,
            ..Self::default()
        }
    }

    fn alarming<'a>(
        mut self,
        heading: &'static str,
        errnos: impl IntoIterator<Item = &'a Text>,
    ) -> Self {
        let is_real = errnos
            .into_iter()
            .any(|it| REAL_ERRORS.contains(&it.as_str()));
        self.alarms.extend(is_real.then_some(heading));
        self
    }
}

impl PageTable {
    fn new(section: &'static str, title: &str, follows: &[SelectionPart]) -> Self {
        Self {
            section,
            title: text(title),
            shown: Visibility::Always,
            follows: follows.to_vec(),
            headings: Vec::new(),
            aligns: Vec::new(),
            rows: Vec::new(),
            omitted: 0,
        }
    }

    /// Adds as many of `items` as fit. `describe` gives all of a row but its cells.
    fn with<T>(
        mut self,
        columns: Columns<T>,
        items: &[T],
        describe: impl Fn(&T) -> PageRow,
    ) -> Self {
        let table = columns.table(&items[..items.len().min(MOST_ROWS)]);
        let mut bytes = 0;
        for row in table.rows {
            let cells: Vec<String> = row.cells.iter().map(|it| it.text().into()).collect();
            bytes += cells.iter().map(String::len).sum::<usize>();
            if bytes > MOST_BYTES {
                break;
            }
            self.rows.push(PageRow {
                cells,
                values: row.cells.iter().map(CellValue::amount).collect(),
                ..describe(&items[row.item])
            });
        }
        self.aligns = table.headings.iter().map(|it| it.align).collect();
        self.headings = table.headings.into_iter().map(|it| it.name).collect();
        self.omitted = items.len() - self.rows.len();
        self
    }
}

pub fn all(report: &Report, overview: &Overview, query: &Query, zone: &TimeZone) -> Vec<PageTable> {
    use SelectionPart::{Node, Time};
    let mut tables = of_rows(report, overview, query);
    tables.push(of_slow_calls(report, zone));
    tables.extend(of_counters(report, zone));
    let events = Columns::<HostEvent>::new()
        .left("TIME", |it| {
            units::time(it.time_ns, zone, facts::DATE_AND_TIME)
        })
        .left("HOST", |it| it.host.clone())
        .left("EVENT", |it| it.text.clone());
    let event = |it: &HostEvent| {
        let tags = Tags {
            node: named(Some(&it.host)),
            ..Tags::default()
        };
        PageRow::tagged(tags.during(Span::new(it.time_ns, 0)))
    };
    tables.push(PageTable::new("events", "Events", &[Time, Node]).with(
        events,
        &report.events,
        event,
    ));
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// The tables of sums, with one for each layer.
fn of_rows(report: &Report, overview: &Overview, query: &Query) -> Vec<PageTable> {
    use By::{Dir, File, Job, Pid};
    use Visibility::{Always, ForAllJobs, ForOneJob};
    let mut tables = Vec::new();
    let mut add = |section, title: &str, shown, by: &[By], lines: &[ReportRow]| {
        let follows = by.iter().filter_map(|by| match by {
            Job => Some(SelectionPart::Job),
            By::Host | Pid => Some(SelectionPart::Node),
            By::Op => Some(SelectionPart::Op),
            By::Target => Some(SelectionPart::Server),
            _ => None,
        });
        let follows = Vec::from_iter(follows);
        // A table of one job needs no column for the job.
        let keys = label::shown(
            &by[usize::from(shown == ForOneJob)..],
            report.has_several_hosts(),
        );
        let row = |it: &ReportRow| {
            PageRow::tagged(Tags::of_group(&it.key)).alarming("ERRORS", it.figures.errnos.keys())
        };
        let layers = Vec::from_iter(lines.chunk_by(|a, b| a.key.layer == b.key.layer));
        for lines in &layers {
            let layer = (layers.len() > 1).then(|| format!(", layer {}", lines[0].key.layer));
            let table =
                PageTable::new(section, &format!("{title}{}", label::text(layer)), &follows);
            tables.push(PageTable { shown, ..table }.with(rows::columns(&keys), lines, row));
        }
    };
    for (section, title, shown, by) in [
        ("files", "Files", ForAllJobs, &[File][..]),
        ("files", "Files", ForOneJob, &[Job, File]),
        ("files", "Directories", ForAllJobs, &[Dir]),
        ("files", "Directories", ForOneJob, &[Job, Dir]),
        ("processes", "Processes", Always, &[Job, Pid]),
    ] {
        let lines = overview.lines(by, report);
        let names_any = |it: &ReportRow| {
            let key = &it.key;
            matches!(
                (&key.file, &key.dir, key.pid),
                (Some(Some(_)), ..) | (_, Some(Some(_)), _) | (.., Some(Some(_)))
            )
        };
        if lines.iter().any(names_any) {
            add(section, title, shown, by, &lines);
        }
    }
    let keys = query.by.iter().map(|by| label::heading(*by).to_lowercase());
    let title = format!("Calls by {}", units::listed(&Vec::from_iter(keys), 10));
    add("rows", &title, Always, &query.by, &report.rows);
    add(
        "jobs",
        "Waits outside those calls",
        Always,
        &query.by,
        &report.waits,
    );
    tables
}

fn of_slow_calls(report: &Report, zone: &TimeZone) -> PageTable {
    use SelectionPart::{Job, Node, Op, Time};
    let row = |call: &Slow| {
        let tags = Tags {
            op: Some(text(call.op.as_str())),
            ..Tags::of_caller(&call.caller)
        };
        let errno = match &call.outcome {
            Outcome::Error(errno) => Some(errno),
            _ => None,
        };
        PageRow::tagged(tags.during(Span::new(call.start_ns, call.duration_ns)))
            .alarming("RESULT", errno)
    };
    let title = format!(
        "Slow calls, of {} or more",
        units::duration(report.slow_threshold_ns())
    );
    let columns = calls::slow_columns(&report.slow, zone, report.has_several_hosts());
    let mut table =
        PageTable::new("calls", &title, &[Time, Job, Node, Op]).with(columns, &report.slow, row);
    table.omitted = table.omitted.saturating_add(report.slow_omitted as usize);
    table
}

/// Each table has one source, one window and one unit, so that a column's figures can be compared.
fn of_counters(report: &Report, zone: &TimeZone) -> Vec<PageTable> {
    let join: Vec<_> = report.native.join.iter().flat_map(JobJoin::lines).collect();
    let title = "Jobs on the Lustre clients | on the servers, which count all of a job's nodes";
    let of_job = |job: Option<&Text>| {
        PageRow::tagged(Tags {
            job: named(job),
            ..Tags::default()
        })
    };
    let joined = PageTable::new("native", title, &[SelectionPart::Job]);
    let mut tables = vec![joined.with(native::join_columns(), &join, |it| {
        of_job(it.job.job.as_ref())
    })];
    for (source, rows) in report.native.counters_by_source() {
        let mut alike = BTreeMap::<_, Vec<CounterRow>>::new();
        for row in rows {
            let rank = [Some(Counter::NS), Some(Counter::BYTES)]
                .iter()
                .position(|it| *it == row.unit.as_deref());
            let key = (
                row.value.is_some(),
                rank.unwrap_or(2),
                row.unit.clone(),
                row.window,
            );
            alike.entry(key).or_default().push(row);
        }
        for ((is_gauge, _, unit, window), rows) in alike {
            let unit = match unit.as_deref() {
                Some(Counter::NS) => "times",
                Some(Counter::BYTES) => "sizes",
                unit => unit.unwrap_or(if is_gauge { "" } else { "counts" }),
            };
            let window = window.map_or("", |it| it.name());
            let kind = label::notes(&[
                (is_gauge, "gauges"),
                (!unit.is_empty(), unit),
                (!window.is_empty(), window),
            ]);
            let table = PageTable::new("native", &format!("{source}: {kind}"), &[]);
            tables.push(table.with(counters::columns(zone), &rows, |_| PageRow::default()));
        }
    }
    tables
}
