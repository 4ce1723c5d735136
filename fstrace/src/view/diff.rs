//! Takes the differences between two reports, and writes a table for each layer.

use std::io::{self, Write};

use super::label;
use super::paragraph::write_paragraph;
use super::table::CellValue::{self, Count, Duration, Rate};
use super::table::{Columns, terminal_width};
use crate::analysis::{By, Diff, DiffRow, ENOUGH_CALLS, Figures};
use crate::model::share;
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
    for total in &diff.totals {
        let change = |sides: [u64; 2]| {
            label::text((sides[0] > 0).then(|| format!(" ({})", ratio(share(sides[1], sides[0])))))
        };
        let ([calls_before, calls], [ns_before, ns]) = (
            total.count.map(units::count),
            total.total_ns.map(units::duration),
        );
        let text = format!(
            "calls {calls_before} -> {calls}{}, their time {ns_before} -> {ns}{}",
            change(total.count),
            change(total.total_ns)
        );
        write_paragraph(out, &format!("All of layer {}: ", total.layer), &text)?;
    }
    // Scripts read the columns by their places, so only a terminal gets these two.
    let columns = Columns::<DiffRow>::keyed(keys, |it| &it.key)
        .right("CALLS", |it| sides(it, |side| Count(side.count)))
        .only_if(terminal_width().is_some())
        .right("TIME", |it| sides(it, |side| Duration(side.total_ns)))
        .only_if(terminal_width().is_some())
        .right("PER S", |it| {
            sides(it, |side| side.per_second.map(Rate).into())
        })
        .dispensable(3)
        .left("CHANGE", |it| it.per_second_ratio.map(ratio))
        .dispensable(4)
        .right("P50", |it| {
            sides(it, |side| side.p50_ns.map(Duration).into())
        })
        .left("CHANGE", |it| it.p50_ratio.map(ratio))
        .right("P99", |it| {
            sides(it, |side| side.p99_ns.map(Duration).into())
        })
        .dispensable(1)
        .left("CHANGE", |it| it.p99_ratio.map(ratio))
        .dispensable(2)
        .right("ERRORS", |it| sides(it, |side| Count(side.errors)))
        .left("NOTE", note)
        .optional();
    for rows in diff.rows.chunk_by(|a, b| a.key.layer == b.key.layer) {
        let heading = label::layer(rows[0].key.layer, diff.fuse_daemon);
        writeln!(out, "\n{heading}")?;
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
