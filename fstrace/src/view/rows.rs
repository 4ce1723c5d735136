//! Takes a report's rows, and writes a table for each layer, and their histograms as bars.

use std::io::{self, Write};

use super::label;
use super::table::CellValue::{self, Count, Duration, Rate, Share, Size, Worded};
use super::table::{Accent, Columns};
use crate::analysis::{By, Doubling, Figures, Report, ReportRow, fuse_daemon};
use crate::escape::safe;
use crate::model::share;
use crate::units;

const BAR_WIDTH: usize = 40;

pub fn write(out: &mut dyn Write, report: &Report, keys: &[By]) -> io::Result<()> {
    let daemon = fuse_daemon(&report.captures);
    for lines in report.rows.chunk_by(|a, b| a.key.layer == b.key.layer) {
        writeln!(out, "\n{}", label::layer(lines[0].key.layer, daemon))?;
        columns(keys).write(out, lines)?;
        for line in lines {
            write_histogram(out, line, keys, &line.doublings(), Duration)?;
            write_histogram(out, line, keys, &line.size_doublings(), Size)?;
        }
    }
    Ok(())
}

pub fn columns(keys: &[By]) -> Columns<'static, ReportRow> {
    let if_any = |number: u64| (number > 0).then_some(number);
    Columns::<ReportRow>::keyed(keys, |it| &it.key)
        .right("CALLS", |it| Count(it.figures.count))
        .right("PER S", |it| it.figures.per_second.map(Rate))
        .dispensable(2)
        .right("BYTES", move |it| if_any(it.figures.bytes).map(Size))
        .optional()
        .right("TIME", |it| Duration(it.figures.total_ns))
        .right("SHARE", |it| Share(it.figures.time_share))
        .dispensable(4)
        .right("MEAN", |it| Duration(it.figures.mean_ns))
        .dispensable(3)
        .right("P50", |it| it.figures.p50_ns.map(Duration))
        .optional()
        .right("P99", |it| it.figures.p99_ns.map(Duration))
        .optional()
        .right("MAX", |it| Duration(it.figures.max_ns))
        .right("SEQUENTIAL", |it| {
            let sequential = it.accesses.as_ref()?.sequential?;
            Some(Share(share(sequential, it.figures.count)))
        })
        .optional()
        .right("MISSING", move |it| if_any(it.figures.missing).map(Count))
        .dispensable(1)
        .optional()
        .left("ERRORS", |it| errors(&it.figures))
}

fn errors(figures: &Figures) -> CellValue {
    let errnos: Vec<_> = (figures.errnos.iter())
        .map(|(errno, count)| format!("{} {errno}", units::count(*count)))
        .collect();
    match errnos.is_empty() {
        true => Count(0),
        false => Worded(figures.errors as f64, errnos.join(", ")),
    }
}

/// `unit` makes a cell of a bar's bounds.
pub fn histogram_columns(
    unit: fn(u64) -> CellValue,
    bar: fn(&Doubling) -> String,
) -> Columns<'static, Doubling> {
    Columns::<Doubling>::new()
        .right("FROM", move |it| unit(it.from))
        .right("BELOW", move |it| unit(it.below))
        .right("CALLS", |it| Count(it.count))
        .left("DISTRIBUTION", bar)
        .accent(Accent::Bars)
}

fn write_histogram(
    out: &mut dyn Write,
    line: &ReportRow,
    keys: &[By],
    doublings: &[Doubling],
    unit: fn(u64) -> CellValue,
) -> io::Result<()> {
    if doublings.is_empty() {
        return Ok(());
    }
    let part = |&by| {
        let name = label::heading(by).to_lowercase();
        format!("{name} = {}", label::part(&line.key, by))
    };
    let title = Vec::from_iter(keys.iter().map(part)).join(", ");
    writeln!(out, "\n{}", safe(&title))?;
    histogram_columns(unit, |it| {
        format!("|{:BAR_WIDTH$}|", "*".repeat(it.bar_length(BAR_WIDTH)))
    })
    .write(out, doublings)
}
