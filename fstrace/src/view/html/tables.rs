//! Takes a report, and gives a page's tables. They share their columns with the text report, so the
//! figures are the same. `page/data.d.ts` describes their JSON.

use jiff::tz::TimeZone;
use serde::Serialize;

use super::{JobNumbers, text};
use crate::analysis::{By, Caller, HostEvent, JobJoin, Overview, Query, Report, ReportRow, alike};
use crate::model::Layer;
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
    headings: Vec<String>,
    aligns: Vec<Align>,
    rows: Vec<PageRow>,
    omitted: usize,
}

/// What choosing a job does to a table.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Visibility {
    Always,
    /// The table keeps only that job's rows.
    Narrowed,
    /// The table is hidden, and one that is [`Visibility::ForOneJob`] takes its place.
    ForAllJobs,
    ForOneJob,
}

#[derive(Serialize)]
struct PageRow {
    job: Option<usize>,
    layer: Option<Layer>,
    cells: Vec<String>,
    /// For each cell, the amount to sort it by.
    values: Vec<Option<f32>>,
}

impl PageTable {
    fn new(section: &'static str, title: &str, shown: Visibility) -> Self {
        Self {
            section,
            title: text(title),
            shown,
            headings: Vec::new(),
            aligns: Vec::new(),
            rows: Vec::new(),
            omitted: 0,
        }
    }

    /// Adds as many of `items` as fit. `job` gives the number of an item's job.
    fn with<T>(
        mut self,
        columns: Columns<T>,
        items: &[T],
        job: impl Fn(&T) -> Option<usize>,
    ) -> Self {
        let table = columns.table(&items[..items.len().min(MOST_ROWS)]);
        let amount = |value: &CellValue| Some(value.amount()? as f32);
        let mut bytes = 0;
        for row in table.rows {
            let cells: Vec<String> = row.cells.iter().map(|it| it.text().into()).collect();
            bytes += cells.iter().map(String::len).sum::<usize>();
            if bytes > MOST_BYTES {
                break;
            }
            self.rows.push(PageRow {
                job: job(&items[row.item]),
                layer: None,
                cells,
                values: row.cells.iter().map(amount).collect(),
            });
        }
        self.aligns = table.headings.iter().map(|it| it.align).collect();
        self.headings = table.headings.into_iter().map(|it| it.name).collect();
        self.omitted = items.len() - self.rows.len();
        self
    }
}

pub fn all(
    report: &Report,
    overview: &Overview,
    jobs: &JobNumbers,
    query: &Query,
    zone: &TimeZone,
) -> Vec<PageTable> {
    let mut tables = of_rows(report, overview, jobs, query);
    tables.extend(of_single_calls(report, jobs, zone));

    let always = |section, title: &str| PageTable::new(section, title, Visibility::Always);
    let join: Vec<_> = report.native.join.iter().flat_map(JobJoin::lines).collect();
    let title = "Jobs on the Lustre clients | on the servers, which count all of a job's nodes";
    tables.push(always("native", title).with(native::join_columns(), &join, |_| None));
    for (source, rows) in report.native.counters_by_source() {
        tables.push(always("native", source).with(counters::columns(zone), &rows, |_| None));
    }
    let events = Columns::<HostEvent>::new()
        .left("TIME", |it| {
            units::time(it.time_ns, zone, facts::DATE_AND_TIME)
        })
        .left("HOST", |it| it.host.clone())
        .left("EVENT", |it| it.text.clone());
    tables.push(always("events", "Events").with(events, &report.events, |_| None));
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// The tables of sums, with one for each layer.
fn of_rows(
    report: &Report,
    overview: &Overview,
    jobs: &JobNumbers,
    query: &Query,
) -> Vec<PageTable> {
    use By::{Dir, File, Job, Op, Pid, Target};
    use Visibility::{Always, ForAllJobs, ForOneJob, Narrowed};
    let job = |line: &ReportRow| jobs.number(&(line.key.job.clone()?, line.key.unattributed));
    let columns = |by: &[By]| rows::columns(&label::shown(by, report.has_several_hosts()));
    let mut tables = Vec::new();
    let mut add = |section, title: &str, shown, by: &[By], lines: &[ReportRow]| {
        for lines in lines.chunk_by(|a, b| a.key.layer == b.key.layer) {
            let mut table = PageTable::new(section, title, shown).with(columns(by), lines, job);
            // Requests to servers stay on the page whichever layer is chosen.
            let layer = Some(lines[0].key.layer).filter(|_| section != "servers");
            table.rows.iter_mut().for_each(|row| row.layer = layer);
            tables.push(table);
        }
    };
    for (section, title, shown, by) in [
        ("jobs", "Jobs", Always, &[Job][..]),
        ("operations", "Operations", ForAllJobs, &[Op]),
        ("operations", "Operations", ForOneJob, &[Job, Op]),
        ("files", "Files", ForAllJobs, &[File]),
        ("files", "Files", ForOneJob, &[Job, File]),
        ("files", "Directories", ForAllJobs, &[Dir]),
        ("files", "Directories", ForOneJob, &[Job, Dir]),
        ("processes", "Processes", Narrowed, &[Job, Pid]),
        ("servers", "Requests to servers", ForAllJobs, &[Target]),
        ("servers", "Requests to servers", ForOneJob, &[Job, Target]),
    ] {
        // A table of one job needs no column for the job.
        let keys = if shown == ForOneJob { &by[1..] } else { by };
        let lines = overview.lines(by, report);
        let names_place = |it: &ReportRow| {
            matches!(
                (&it.key.file, &it.key.dir),
                (Some(Some(_)), _) | (_, Some(Some(_)))
            )
        };
        if section != "files" || lines.iter().any(names_place) {
            add(section, title, shown, keys, &lines);
        }
    }
    let keys = query.by.iter().map(|by| label::heading(*by).to_lowercase());
    let title = format!("Calls by {}", units::listed(&Vec::from_iter(keys), 10));
    let shown = if query.by.contains(&Job) {
        Narrowed
    } else {
        Always
    };
    add("rows", &title, shown, &query.by, &report.rows);
    let waits = PageTable::new("jobs", "Waits outside those calls", shown);
    tables.push(waits.with(columns(&query.by), &report.waits, job));
    tables
}

fn of_single_calls(report: &Report, jobs: &JobNumbers, zone: &TimeZone) -> [PageTable; 2] {
    let table = |title: &str| PageTable::new("calls", title, Visibility::Narrowed);
    let job = |caller: &Caller| jobs.number(&(caller.job.clone(), caller.unattributed));
    let several_hosts = report.has_several_hosts();
    let blocked = table("In flight at the end").with(
        calls::in_flight_columns(several_hosts),
        &alike(&report.in_flight),
        |group| job(&group[0].caller),
    );
    let threshold = units::duration(report.slow_threshold_ns());
    let mut slow = table(&format!("Slow calls, of {threshold} or more")).with(
        calls::slow_columns(&report.slow, zone, several_hosts),
        &report.slow,
        |call| job(&call.caller),
    );
    slow.omitted = slow.omitted.saturating_add(report.slow_omitted as usize);
    [blocked, slow]
}
