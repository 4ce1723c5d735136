//! Takes rows of native counters, and writes them as a table or CSV.

use std::io::{self, Write};

use jiff::tz::TimeZone;

use super::facts::DATE_AND_TIME;
use super::paragraph::write_paragraph;
use super::table::CellValue::{self, Count, Duration, Rate, Share, Size, Worded};
use super::table::{self, Columns};
use crate::analysis::{CounterListing, INPUT, MEMBERS, REMAINDER, UNATTRIBUTED};
use crate::model::{Counter, CounterRow, Number, Value};
use crate::units;

impl CounterListing<'_> {
    /// With `series`, each bucket of a series has a row. Otherwise only the series' totals are
    /// shown.
    pub fn write_table(
        &self,
        out: &mut dyn Write,
        series: bool,
        zone: &TimeZone,
    ) -> io::Result<()> {
        if let Some(time_ns) = self.time_ns() {
            writeln!(out, "{}", units::time(time_ns, zone, DATE_AND_TIME))?;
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
            write_paragraph(out, "", &text)?;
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
        csv_columns(series).write_csv(out, self.csv_rows(series))
    }
}

pub fn write_csv_heading(out: &mut dyn Write, series: bool) -> io::Result<()> {
    csv_columns(series).write_csv_heading(out)
}

fn csv_columns(series: bool) -> Columns<'static, CounterRow> {
    let number = |number| match number {
        Number::Whole(whole) => Count(whole),
        Number::Real(real) => Rate(real),
    };
    Columns::<CounterRow>::new()
        .left("time", |it| {
            Some(format!("{:.3}", units::timestamp(it.time?)))
        })
        .only_if(series)
        .left("source", |it| it.source.clone())
        .left("host", |it| it.host.clone())
        .left("target", |it| it.target.clone())
        .left("job", |it| it.job.clone())
        .left("name", |it| it.name.clone())
        .left("unit", |it| it.unit.clone())
        .right("count", |it| it.count.map(Count))
        .right("min", move |it| it.min.map(number))
        .right("max", move |it| it.max.map(number))
        .right("sum", |it| it.sum.map(Count))
        .right("mean", |it| it.mean.map(Rate))
        .right("stdev", |it| it.stdev.map(Rate))
        .right("value", move |it| match it.value.as_ref()? {
            Value::Number(value) => Some(number(*value)),
            Value::Text(text) => Some(text.clone().into()),
        })
        .left("window", |it| Some(it.window?.name().to_owned()))
        .right("length_ns", |it| it.length_ns.map(Duration))
        .right("per_second", |it| it.per_second.map(Rate))
        .right("bytes_per_second", |it| it.bytes_per_second.map(Rate))
        .right("time_share", |it| it.time_share.map(Share))
        .left("labels", |it| labels(it, &[]))
}

/// A table of rows from one source. Columns that none of them fills are left out.
pub fn write_rows(out: &mut dyn Write, rows: &[CounterRow], zone: &TimeZone) -> io::Result<()> {
    table::write_long(out, || labelled_columns(zone), || rows.iter())
}

fn labelled_columns(zone: &TimeZone) -> Columns<'_, CounterRow> {
    // A subject's labels are shown once, beside its first row.
    let last = std::cell::RefCell::new(None);
    let new_labels = move |row: &CounterRow| {
        let subject = Some((row.host.clone(), row.target.clone(), row.labels.clone()));
        let is_host = row.labels.get(INPUT) == row.host.as_deref();
        let hidden = [UNATTRIBUTED, REMAINDER, MEMBERS, "fsid", "fs", INPUT];
        let hidden = &hidden[..hidden.len() - usize::from(!is_host)];
        (last.replace(subject.clone()) != subject).then(|| labels(row, hidden))
    };
    columns(zone).left("LABELS", new_labels).optional()
}

pub fn columns(zone: &TimeZone) -> Columns<'_, CounterRow> {
    Columns::<CounterRow>::new()
        .left("TIME", |it| {
            Some(units::time(it.time?, zone, DATE_AND_TIME))
        })
        .left("HOST", |it| {
            it.host.clone().filter(|host| !names_host(it, host))
        })
        .left("TARGET", target)
        .left("WINDOW", |it| Some(it.window?.name().to_owned()))
        .left("JOB", job)
        .left("NAME", |it| it.name.clone())
        .right("COUNT", count)
        .right("PER SEC", |it| it.per_second.map(Rate))
        .right("SHARE", |it| it.time_share.map(Share))
        .right("MEAN", |it| Some(quantity(it, Number::Real(it.mean?))))
        .right("MIN", |it| Some(quantity(it, it.min?)))
        .right("MAX", |it| Some(quantity(it, it.max?)))
        .right("STDEV", |it| Some(quantity(it, Number::Real(it.stdev?))))
        .right("SUM", |it| {
            let sum = it
                .sum
                .filter(|_| it.unit.as_deref() != Some(Counter::RATIO));
            Some(quantity(it, Number::Whole(sum?)))
        })
        .right("BYTES/SEC", |it| {
            Some(Size(it.bytes_per_second?.round() as u64))
        })
        .right("VALUE", |it| match it.value.as_ref()? {
            Value::Number(number) => Some(quantity(it, *number)),
            Value::Text(text) => Some(text.clone().into()),
        })
        .all_optional()
}

/// Whether the target already shows the host, as a Gluster brick's `host:/path` does.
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

fn count(row: &CounterRow) -> Option<CellValue> {
    let inexact = |sign, count| Worded(count as f64, format!("{sign}{}", units::count(count)));
    match (row.count, row.count_error) {
        (count, 0) => count.map(Count),
        (Some(count), _) => Some(inexact("~", count)),
        (None, most) => Some(inexact("<=", most)),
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

fn quantity(row: &CounterRow, number: Number) -> CellValue {
    let rounded = number.as_f64().round() as u64;
    match (row.unit.as_deref(), number) {
        (Some(Counter::NS), _) => Duration(rounded),
        (Some(Counter::BYTES), _) => Size(rounded),
        (Some(Counter::RATIO), _) => Share(number.as_f64()),
        (_, Number::Whole(whole)) => Count(whole),
        (_, Number::Real(real)) if real < 0.0 => Worded(real, format!("-{}", units::rate(-real))),
        (_, Number::Real(real)) => Rate(real),
    }
}
