//! Takes rows of native counters, and writes them as a table or CSV.

use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::csv::{text_cell, to_io};
use super::label;
use super::table::{self, Column};
use crate::analysis::{CounterListing, INPUT, MEMBERS, REMAINDER, UNATTRIBUTED};
use crate::model::{Counter, CounterRow, Number, Text, Value, Window};
use crate::units;

const TIME: &str = "%Y-%m-%d %H:%M:%S";

type CsvCell = fn(&CounterRow) -> String;

const CSV_COLUMNS: [(&str, CsvCell); 20] = [
    ("time", csv_time),
    ("source", |row| text_cell(&row.source)),
    ("host", |row| csv_text(&row.host)),
    ("target", |row| csv_text(&row.target)),
    ("job", |row| csv_text(&row.job)),
    ("name", |row| text_cell(&row.name)),
    ("unit", |row| csv_text(&row.unit)),
    ("count", |row| label::text(row.count)),
    ("min", |row| label::text(row.min)),
    ("max", |row| label::text(row.max)),
    ("sum", |row| label::text(row.sum)),
    ("mean", |row| label::text(row.mean)),
    ("stdev", |row| label::text(row.stdev)),
    ("value", csv_value),
    ("window", |row| label::text(row.window.map(Window::name))),
    ("length_ns", |row| label::text(row.length_ns)),
    ("per_second", |row| label::text(row.per_second)),
    ("bytes_per_second", |row| label::text(row.bytes_per_second)),
    ("time_share", |row| label::text(row.time_share)),
    ("labels", |row| text_cell(&labels(row, &[]))),
];

pub use crate::analysis::CounterListing as Counters; // SHIM

impl CounterListing<'_> {
    /// With `series`, each bucket of a series has a row. Without, only its totals have.
    pub fn write_table(
        &self,
        out: &mut dyn Write,
        series: bool,
        zone: &TimeZone,
    ) -> io::Result<()> {
        if let Some(time_ns) = self.time_ns() {
            writeln!(out, "{}", units::time(time_ns, zone, TIME))?;
        }
        let mut gap = "";
        for source in self.sources() {
            let rows = || self.table_rows(source, series);
            if rows().next().is_some() {
                writeln!(out, "{gap}{}", crate::escape::safe(source))?;
                table::write_long(out, || labelled_columns(zone), rows)?;
                gap = "\n";
            }
        }
        if gap.is_empty() {
            writeln!(out, "Nothing was counted.")?;
        }
        let idle = self.targets_without_jobs();
        if !idle.is_empty() {
            let text = format!("No jobs to show on {}.", units::listed(&idle, 4));
            table::write_paragraph(out, "", &text)?;
        }
        if !self.skipped.is_empty() {
            let files = units::counted(self.skipped.len() as u64, "file");
            writeln!(
                out,
                "Skipped {files} without counters; --format json tells which and why."
            )?;
        }
        self.time_ns().map_or(Ok(()), |_| writeln!(out))
    }

    /// With `series`, the time comes first. Without, each series is one row of totals.
    pub fn write_csv(&self, out: &mut dyn Write, series: bool) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        for row in self.csv_rows(series) {
            let cells = csv_columns(series).iter().map(|(_, cell)| cell(&row));
            writer.write_record(cells).map_err(to_io)?;
        }
        writer.flush()
    }
}

pub fn write_csv_heading(out: &mut dyn Write, series: bool) -> io::Result<()> {
    let headings = Vec::from_iter(csv_columns(series).iter().map(|(heading, _)| *heading));
    writeln!(out, "{}", headings.join(","))
}

fn csv_columns(series: bool) -> &'static [(&'static str, CsvCell)] {
    &CSV_COLUMNS[usize::from(!series)..]
}

fn csv_time(row: &CounterRow) -> String {
    label::text(row.time.map(|it| format!("{:.3}", units::timestamp(it))))
}

fn csv_text(text: &Option<Text>) -> String {
    text_cell(text.as_deref().unwrap_or_default())
}

fn csv_value(row: &CounterRow) -> String {
    match &row.value {
        Some(Value::Text(text)) => text_cell(text),
        value => label::text(value.as_ref().and_then(Value::number)),
    }
}

/// A table of rows from one source. Columns that none of them fills are left out.
pub fn write_rows(out: &mut dyn Write, rows: &[CounterRow], zone: &TimeZone) -> io::Result<()> {
    table::write_long(out, || labelled_columns(zone), || rows.iter())
}

fn left<'a>(
    heading: &'a str,
    cell: impl Fn(&CounterRow) -> Option<String> + 'a,
) -> Column<'a, CounterRow> {
    Column::left(heading, move |row| cell(row).unwrap_or_default()).optional()
}

fn right<'a>(
    heading: &'a str,
    cell: impl Fn(&CounterRow) -> Option<String> + 'a,
) -> Column<'a, CounterRow> {
    Column::right(heading, move |row| cell(row).unwrap_or_default()).optional()
}

fn labelled_columns(zone: &TimeZone) -> Vec<Column<'_, CounterRow>> {
    // What is the same for a whole subject stands once, beside its first row.
    let last = std::cell::RefCell::new(None);
    let mut columns = columns(zone);
    columns.push(left("LABELS", move |row| {
        let subject = Some((row.host.clone(), row.target.clone(), row.labels.clone()));
        let is_host = row.labels.get(INPUT) == row.host.as_deref();
        let hidden = [UNATTRIBUTED, REMAINDER, MEMBERS, "fsid", "fs", INPUT];
        let hidden = &hidden[..hidden.len() - usize::from(!is_host)];
        (last.replace(subject.clone()) != subject).then(|| labels(row, hidden))
    }));
    columns
}

pub fn columns(zone: &TimeZone) -> Vec<Column<'_, CounterRow>> {
    let whole = |number: Option<u64>| number.map(Number::Whole);
    let real = |number: Option<f64>| number.map(Number::Real);
    vec![
        left("TIME", |row| Some(units::time(row.time?, zone, TIME))),
        left("HOST", |row| {
            row.host
                .as_deref()
                .filter(|host| !names_host(row, host))
                .map(Into::into)
        }),
        left("TARGET", target),
        left("WINDOW", |row| Some(row.window?.name().into())),
        left("JOB", job),
        left("NAME", |row| Some(row.name.to_string())),
        right("COUNT", count),
        right("PER SEC", |row| row.per_second.map(units::rate)),
        right("SHARE", |row| row.time_share.map(units::percent)),
        right("MEAN", move |row| quantity(row, real(row.mean))),
        right("MIN", |row| quantity(row, row.min)),
        right("MAX", |row| quantity(row, row.max)),
        right("STDEV", move |row| quantity(row, real(row.stdev))),
        right("SUM", move |row| {
            quantity(row, whole(row.sum).filter(|_| !is_ratio(row)))
        }),
        right("BYTES/SEC", |row| {
            Some(units::size(row.bytes_per_second?.round() as u64))
        }),
        right("VALUE", |row| match row.value.as_ref()? {
            Value::Number(number) => quantity(row, Some(*number)),
            Value::Text(text) => Some(text.to_string()),
        }),
    ]
}

/// A brick's name begins with its host.
fn names_host(row: &CounterRow, host: &str) -> bool {
    let rest = row
        .target
        .as_ref()
        .and_then(|target| target.strip_prefix(host));
    rest.is_some_and(|rest| rest.starts_with(":/"))
}

fn target(row: &CounterRow) -> Option<String> {
    let name = row.target.as_deref();
    match row.labels.get(MEMBERS) {
        Some(bricks) => {
            let bricks = units::counted(bricks.parse().ok()?, "brick");
            Some(format!("{} ({bricks})", name.unwrap_or("volume")))
        }
        None => name.map(Into::into),
    }
}

fn count(row: &CounterRow) -> Option<String> {
    match (row.count, row.count_error) {
        (count, 0) => count.map(units::count),
        (Some(count), _) => Some(format!("~{}", units::count(count))),
        (None, most) => Some(format!("<={}", units::count(most))),
    }
}

fn job(row: &CounterRow) -> Option<String> {
    match (&row.job, row.labels.get(REMAINDER)) {
        (Some(job), _) => Some(job.to_string()),
        (None, Some(jobs)) => Some(format!("({jobs} others)")),
        (None, None) => row
            .labels
            .get(UNATTRIBUTED)
            .map(|_| "(unattributed)".into()),
    }
}

fn labels(row: &CounterRow, but: &[&str]) -> String {
    let labels = row.labels.iter().filter(|(name, _)| !but.contains(name));
    let labels: Vec<_> = labels
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    labels.join(" ")
}

fn is_ratio(row: &CounterRow) -> bool {
    row.unit.as_deref() == Some(Counter::RATIO)
}

fn quantity(row: &CounterRow, number: Option<Number>) -> Option<String> {
    let number = number?;
    let rounded = number.as_f64().round() as u64;
    Some(match (row.unit.as_deref(), number) {
        (Some(Counter::NS), _) => units::duration(rounded),
        (Some(Counter::BYTES), _) => units::size(rounded),
        (Some(Counter::RATIO), _) => units::percent(number.as_f64()),
        (_, Number::Whole(whole)) => units::count(whole),
        (_, Number::Real(real)) if real < 0.0 => format!("-{}", units::rate(-real)),
        (_, Number::Real(real)) => units::rate(real),
    })
}
