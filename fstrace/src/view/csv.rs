//! Takes a report's rows, and writes them as CSV. The columns are the fields of the rows' JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::table::Columns;
use crate::analysis::{By, Query, ReportRow, SeriesFrame};
use crate::units;

const FIGURES: [&str; 16] = [
    "count",
    "errors",
    "errnos",
    "missing",
    "bytes",
    "per_second",
    "bytes_per_second",
    "time_share",
    "total_ns",
    "min_ns",
    "mean_ns",
    "p50_ns",
    "p90_ns",
    "p99_ns",
    "p999_ns",
    "max_ns",
];

pub fn write(out: &mut dyn Write, lines: &[ReportRow], query: &Query) -> io::Result<()> {
    let columns = columns(&[], query);
    columns.write_csv_heading(out)?;
    columns.write_csv(out, lines.iter().map(|line| json!(line)))
}

/// Writes the rows of each frame. Each row begins with its frame's start in UTC and length.
pub fn write_series(
    out: &mut dyn Write,
    frames: impl Iterator<Item = SeriesFrame>,
    query: &Query,
) -> io::Result<()> {
    let columns = columns(&["time", "length_ns"], query);
    columns.write_csv_heading(out)?;
    let rows = frames.flat_map(|frame| {
        let start = format!("{:.3}", units::timestamp(frame.start_ns));
        frame.lines.into_iter().map(move |line| {
            let mut row = json!(line);
            (row["time"], row["length_ns"]) = (json!(start), json!(frame.length_ns));
            row
        })
    });
    columns.write_csv(out, rows)
}

fn columns(lead: &[&'static str], query: &Query) -> Columns<'static, Value> {
    let mut fields = [lead, &["layer"]].concat();
    for field in query.by.iter().flat_map(|by| key_fields(*by)) {
        if !fields.contains(field) {
            fields.push(field);
        }
    }
    fields.extend(FIGURES);
    fields.extend(query.histogram.then_some("buckets"));
    fields.extend(["sizes", "sequential"].iter().filter(|_| query.sizes));
    fields.into_iter().fold(Columns::new(), |columns, field| {
        columns.left(field, move |row| cell(&row[field]))
    })
}

fn key_fields(by: By) -> &'static [&'static str] {
    match by {
        By::Job => &["job", "unattributed"],
        By::Pid => &["host", "pid", "comm", "uid", "unattributed"],
        By::Comm => &["comm", "unattributed"],
        By::User => &["user", "uid", "unattributed"],
        By::Op => &["op"],
        By::Errno => &["errno"],
        By::Mount => &["mount"],
        By::Fs => &["fs"],
        By::Target => &["target"],
        By::Host => &["host"],
        By::File => &["file"],
        By::Dir => &["dir"],
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Object(counts) => {
            let counts = counts.iter().map(|(name, count)| format!("{name}={count}"));
            Vec::from_iter(counts).join(" ")
        }
        other => other.to_string(),
    }
}
