//! Takes the differences between two reports, and writes a table for each layer.

use std::io::{self, Write};

use super::label;
use super::table::CellValue::{self, Count, Duration, Rate};
use super::table::Columns;
use crate::analysis::{By, Diff, DiffRow, ENOUGH_CALLS, Figures};
use crate::units;

pub fn write(out: &mut dyn Write, diff: &Diff, keys: &[By]) -> io::Result<()> {
    let [before, after] = [diff.before_duration_ns, diff.after_duration_ns].map(units::duration);
    writeln!(
        out,
        "Before ({before}) -> after ({after}), the largest effect first"
    )?;
    if diff.rows.is_empty() {
        writeln!(out, "\nNothing was seen on either side.")?;
    }
    let columns = Columns::<DiffRow>::keyed(keys, |it| &it.key)
        .right("PER S", |it| {
            sides(it, |side| side.per_second.map(Rate).into())
        })
        .left("CHANGE", |it| it.per_second_ratio.map(ratio))
        .right("P50", |it| {
            sides(it, |side| side.p50_ns.map(Duration).into())
        })
        .left("CHANGE", |it| it.p50_ratio.map(ratio))
        .right("P99", |it| {
            sides(it, |side| side.p99_ns.map(Duration).into())
        })
        .left("CHANGE", |it| it.p99_ratio.map(ratio))
        .right("ERRORS", |it| sides(it, |side| Count(side.errors)))
        .left("NOTE", note)
        .optional();
    for rows in diff.rows.chunk_by(|a, b| a.key.layer == b.key.layer) {
        writeln!(out, "\n{}", label::layer(rows[0].key.layer))?;
        columns.write(out, rows)?;
    }
    if diff.rows.iter().any(|row| row.too_few) {
        writeln!(
            out,
            "\ntoo few: under {ENOUGH_CALLS} calls on a side, so the change may be chance"
        )?;
    }
    Ok(())
}

fn sides(row: &DiffRow, figure: fn(&Figures) -> CellValue) -> String {
    let show = |side: &Option<Figures>| match side {
        Some(side) => figure(side).text_or_dash().into_owned(),
        None => "-".to_owned(),
    };
    format!("{} -> {}", show(&row.before), show(&row.after))
}

fn ratio(ratio: f64) -> String {
    match ratio {
        2.0.. => format!("x{}", units::rate(ratio)),
        0.995..1.005 => "same".to_owned(),
        ..0.01 => format!("{:+.1}%", (ratio - 1.0) * 100.0),
        _ => format!("{:+.0}%", (ratio - 1.0) * 100.0),
    }
}

fn note(row: &DiffRow) -> String {
    label::notes(&[
        (row.before.is_none(), "only after"),
        (row.after.is_none(), "only before"),
        (row.too_few, "too few"),
    ])
}
