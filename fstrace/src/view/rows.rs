//! A report's rows as a table for each layer, and their histograms as bars.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::label;
use super::table::{self, Column};
use crate::analysis::{By, Line};
use crate::escape::safe;
use crate::units;

const BAR_WIDTH: u128 = 40;

pub fn write(out: &mut dyn Write, lines: &[Line], keys: &[By]) -> io::Result<()> {
    for lines in lines.chunk_by(|a, b| a.key.layer == b.key.layer) {
        writeln!(out, "\n{}", label::layer(lines[0].key.layer))?;
        table::write(out, &columns(keys), lines)?;
        lines
            .iter()
            .try_for_each(|line| write_histogram(out, line, keys))?;
    }
    Ok(())
}

pub fn columns(keys: &[By]) -> Vec<Column<'static, Line>> {
    let key = |&by| {
        Column::left(label::heading(by), move |line: &Line| {
            label::part(&line.key, by)
        })
    };
    let if_any =
        |number: u64, show: fn(u64) -> String| label::text((number > 0).then(|| show(number)));
    let figures: [Column<Line>; 11] = [
        Column::right("CALLS", |line: &Line| units::count(line.figures.count)),
        Column::right("PER S", |line: &Line| {
            label::text(line.figures.per_second.map(units::rate))
        }),
        Column::right("BYTES", move |line: &Line| {
            if_any(line.figures.bytes, units::size)
        })
        .optional(),
        Column::right("TIME", |line: &Line| units::duration(line.figures.total_ns)),
        Column::right("SHARE", |line: &Line| {
            units::percent(line.figures.time_share)
        }),
        Column::right("MEAN", |line: &Line| units::duration(line.figures.mean_ns)),
        Column::right("P50", |line: &Line| units::duration(line.figures.p50_ns)),
        Column::right("P99", |line: &Line| units::duration(line.figures.p99_ns)),
        Column::right("MAX", |line: &Line| units::duration(line.figures.max_ns)),
        Column::right("MISSING", move |line: &Line| {
            if_any(line.figures.missing, units::count)
        })
        .optional(),
        Column::left("ERRORS", errors),
    ];
    keys.iter().map(key).chain(figures).collect()
}

fn errors(line: &Line) -> String {
    let errnos = line.figures.errnos.iter();
    let errnos: Vec<_> = errnos
        .map(|(errno, count)| format!("{} {errno}", units::count(*count)))
        .collect();
    if errnos.is_empty() {
        "0".to_owned()
    } else {
        errnos.join(", ")
    }
}

pub struct Doubling {
    pub from_ns: u64,
    pub below_ns: u64,
    pub count: u64,
}

/// The bars of a line's histogram, with the empty ones between.
pub fn doublings(line: &Line) -> Vec<Doubling> {
    let mut counts = BTreeMap::<u32, u64>::new();
    for &[low_ns, _, count] in line.buckets.iter().flatten() {
        let sum = counts.entry(low_ns.max(1).ilog2()).or_default();
        *sum = sum.saturating_add(count);
    }
    let (Some(&first), Some(&last)) = (counts.keys().next(), counts.keys().next_back()) else {
        return Vec::new();
    };
    let doubling = |power: u32| Doubling {
        from_ns: (1 << power) & !1,
        below_ns: (1_u64 << power).saturating_mul(2),
        count: counts.get(&power).copied().unwrap_or(0),
    };
    (first..=last).map(doubling).collect()
}

fn write_histogram(out: &mut dyn Write, line: &Line, keys: &[By]) -> io::Result<()> {
    let doublings = doublings(line);
    let Some(most) = doublings.iter().map(|it| it.count.max(1)).max() else {
        return Ok(());
    };
    let bar = |doubling: &Doubling| {
        let stars = (u128::from(doubling.count) * BAR_WIDTH).div_ceil(most.into());
        format!("|{:1$}|", "*".repeat(stars as usize), BAR_WIDTH as usize)
    };
    let part = |&by| {
        format!(
            "{} = {}",
            label::heading(by).to_lowercase(),
            label::part(&line.key, by)
        )
    };
    writeln!(
        out,
        "\n{}",
        safe(&keys.iter().map(part).collect::<Vec<_>>().join(", "))
    )?;
    let columns = [
        Column::right("FROM", |it: &Doubling| units::duration(it.from_ns)),
        Column::right("BELOW", |it: &Doubling| units::duration(it.below_ns)),
        Column::right("CALLS", |it: &Doubling| units::count(it.count)),
        Column::left("DISTRIBUTION", bar),
    ];
    table::write(out, &columns, &doublings)
}
