//! A report's rows for a spreadsheet or a data frame. Columns are named as the JSON's fields are.

use std::io::{self, Write};

use serde_json::Value;

use crate::analysis::{By, Frame, Line, Query};
use crate::escape::safe;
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

pub fn write(out: &mut dyn Write, lines: &[Line], query: &Query) -> io::Result<()> {
    let fields = fields(query);
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(&fields).map_err(to_io)?;
    for line in lines {
        writer.write_record(cells(line, &fields)?).map_err(to_io)?;
    }
    writer.flush()
}

/// The rows of each frame, after its start in UTC and its length.
pub fn write_series(
    out: &mut dyn Write,
    frames: impl Iterator<Item = Frame>,
    query: &Query,
) -> io::Result<()> {
    let fields = fields(query);
    let mut writer = csv::Writer::from_writer(out);
    let headings = ["time", "length_ns"].iter().chain(&fields);
    writer.write_record(headings).map_err(to_io)?;
    for frame in frames {
        let start = format!("{:.3}", units::timestamp(frame.start_ns));
        let lead = [start, frame.length_ns.to_string()];
        for line in &frame.lines {
            let cells = lead.iter().cloned().chain(cells(line, &fields)?);
            writer.write_record(cells).map_err(to_io)?;
        }
    }
    writer.flush()
}

/// Users' text, such that a spreadsheet does not run it as a formula.
pub fn text_cell(text: &str) -> String {
    let text = safe(text);
    let is_formula = text
        .trim_start()
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    // Where `;` separates cells, a formula can begin after one.
    let text = ['=', '+', '-', '@']
        .iter()
        .fold(text.into_owned(), |text, sign| {
            text.replace(&format!(";{sign}"), &format!(";'{sign}"))
        });
    if is_formula { format!("'{text}") } else { text }
}

fn fields(query: &Query) -> Vec<&'static str> {
    let mut fields = vec!["layer"];
    for field in query.by.iter().flat_map(|by| key_fields(*by)) {
        if !fields.contains(field) {
            fields.push(field);
        }
    }
    fields.extend(FIGURES);
    fields.extend(query.histogram.then_some("buckets"));
    fields
}

fn cells(line: &Line, fields: &[&str]) -> io::Result<impl Iterator<Item = String>> {
    let line = serde_json::to_value(line)?;
    Ok(fields.iter().map(move |field| cell(&line[field])))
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
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text_cell(text),
        Value::Object(counts) => {
            let counts = counts.iter().map(|(name, count)| format!("{name}={count}"));
            text_cell(&Vec::from_iter(counts).join(" "))
        }
        other => other.to_string(),
    }
}

/// The crate's own conversion would hide that a pipe was closed.
pub fn to_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::text_cell;

    #[test]
    fn formulas_become_text() {
        assert_eq!(text_cell("1001.a-b"), "1001.a-b");
        assert_eq!(text_cell("=cmd()"), "'=cmd()");
        assert_eq!(text_cell(" @x;=y"), "' @x;'=y");
        assert_eq!(text_cell("\t=1\n"), r"\t=1\n");
    }
}
