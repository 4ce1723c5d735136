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
    let mut sheet = Sheet::new(out, &[], query)?;
    lines.iter().try_for_each(|line| sheet.write(&[], line))?;
    sheet.writer.flush()
}

/// The rows of each frame, after its start in UTC and its length.
pub fn write_series(
    out: &mut dyn Write,
    frames: impl Iterator<Item = Frame>,
    query: &Query,
) -> io::Result<()> {
    let mut sheet = Sheet::new(out, &["time", "length_ns"], query)?;
    for frame in frames {
        let lead = [
            format!("{:.3}", units::timestamp(frame.start_ns)),
            frame.length_ns.to_string(),
        ];
        frame
            .lines
            .iter()
            .try_for_each(|line| sheet.write(&lead, line))?;
    }
    sheet.writer.flush()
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

struct Sheet<'a> {
    writer: csv::Writer<&'a mut dyn Write>,
    fields: Vec<&'static str>,
}

impl<'a> Sheet<'a> {
    fn new(out: &'a mut dyn Write, lead: &[&str], query: &Query) -> io::Result<Self> {
        let mut fields = vec!["layer"];
        let keys = query.by.iter().flat_map(|by| key_fields(*by));
        for field in keys
            .chain(&FIGURES)
            .chain(query.histogram.then_some(&"buckets"))
        {
            if !fields.contains(field) {
                fields.push(field);
            }
        }
        let mut writer = csv::Writer::from_writer(out);
        writer
            .write_record(lead.iter().chain(&fields))
            .map_err(to_io)?;
        Ok(Self { writer, fields })
    }

    fn write(&mut self, lead: &[String], line: &Line) -> io::Result<()> {
        let line = serde_json::to_value(line)?;
        let cells = self.fields.iter().map(|field| cell(&line[field]));
        self.writer
            .write_record(lead.iter().cloned().chain(cells))
            .map_err(to_io)
    }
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
            let counts: Vec<_> = counts
                .iter()
                .map(|(name, count)| format!("{name}={count}"))
                .collect();
            text_cell(&counts.join(" "))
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
