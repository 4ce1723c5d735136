//! The change between two reports as a table for each layer.

use std::io::{self, Write};

use super::label;
use super::table::{self, Column};
use crate::analysis::{By, Change, Diff, ENOUGH_CALLS, Figures};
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
    let key = |&by| {
        Column::left(label::heading(by), move |row: &Change| {
            label::part(&row.key, by)
        })
    };
    let figures = [
        Column::right("PER S", |row| {
            sides(row, |side| label::text(side.per_second.map(units::rate)))
        }),
        Column::left("CHANGE", |row: &Change| ratio(row.per_second_ratio)),
        Column::right("P50", |row| sides(row, |side| units::duration(side.p50_ns))),
        Column::left("CHANGE", |row: &Change| ratio(row.p50_ratio)),
        Column::right("P99", |row| sides(row, |side| units::duration(side.p99_ns))),
        Column::left("CHANGE", |row: &Change| ratio(row.p99_ratio)),
        Column::right("ERRORS", |row| sides(row, |side| units::count(side.errors))),
        Column::left("NOTE", note).optional(),
    ];
    let columns: Vec<_> = keys.iter().map(key).chain(figures).collect();
    for rows in diff.rows.chunk_by(|a, b| a.key.layer == b.key.layer) {
        writeln!(out, "\n{}", label::layer(rows[0].key.layer))?;
        table::write(out, &columns, rows)?;
    }
    if diff.rows.iter().any(|row| row.too_few) {
        writeln!(
            out,
            "\ntoo few: under {ENOUGH_CALLS} calls on a side, so the change may be chance"
        )?;
    }
    Ok(())
}

fn sides(row: &Change, show: fn(&Figures) -> String) -> String {
    let [before, after] =
        [&row.before, &row.after].map(|side| side.as_ref().map_or_else(|| "-".to_owned(), show));
    format!("{before} -> {after}")
}

fn ratio(ratio: Option<f64>) -> String {
    match ratio {
        None => String::new(),
        Some(times @ 2.0..) => format!("x{}", units::rate(times)),
        Some(0.995..1.005) => "same".to_owned(),
        Some(fall @ ..0.01) => format!("{:+.1}%", (fall - 1.0) * 100.0),
        Some(ratio) => format!("{:+.0}%", (ratio - 1.0) * 100.0),
    }
}

fn note(row: &Change) -> String {
    let notes = [
        (row.before.is_none(), "only after"),
        (row.after.is_none(), "only before"),
        (row.too_few, "too few"),
    ];
    let notes: Vec<_> = notes
        .iter()
        .filter_map(|(holds, note)| holds.then_some(*note))
        .collect();
    notes.join(", ")
}
