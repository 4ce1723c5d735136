//! Takes two reports, and gives what changed between them.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use serde::Serialize;

use crate::analysis::totals::group::keep_top;
use crate::analysis::{Figures, GroupKey, Report, fuse_daemon};
use crate::model::{Layer, grow};

/// With fewer calls on a side, a change in a quantile may well be chance.
pub const ENOUGH_CALLS: u64 = 30;

/// Serialised, it is `diff --format json`.
#[derive(Debug, Serialize)]
pub struct Diff {
    pub before_duration_ns: u64,
    pub after_duration_ns: u64,
    /// Of all rows, before `--top`.
    pub totals: Vec<DiffTotal>,
    /// By layer, the largest effect first.
    pub rows: Vec<DiffRow>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub fuse_daemon: Option<&'static str>,
}

/// The calls of one layer, before and after. A job that got faster makes the same calls in less time,
/// and so more in a second.
#[derive(Debug, Default, Serialize)]
pub struct DiffTotal {
    pub layer: Layer,
    pub count: [u64; 2],
    pub total_ns: [u64; 2],
}

#[derive(Debug, Serialize)]
pub struct DiffRow {
    #[serde(flatten)]
    pub key: GroupKey,
    /// None where that side has no such call, or did not trace it.
    pub before: Option<Figures>,
    pub after: Option<Figures>,
    /// After over before.
    pub per_second_ratio: Option<f64>,
    pub p50_ratio: Option<f64>,
    pub p99_ratio: Option<f64>,
    /// Seconds of waiting in each second that the change adds, or saves if negative.
    pub effect: f64,
    pub too_few: bool,
}

impl Diff {
    /// Both reports must be of the same query, and hold all their rows.
    pub fn new(before: &Report, after: &Report, top: Option<usize>) -> Self {
        let mut sides = BTreeMap::<&GroupKey, [Option<&Figures>; 2]>::new();
        let mut totals = BTreeMap::<Layer, DiffTotal>::new();
        for (side, report) in [before, after].into_iter().enumerate() {
            for line in &report.rows {
                sides.entry(&line.key).or_default()[side] = Some(&line.figures);
                let total = totals.entry(line.key.layer).or_default();
                total.layer = line.key.layer;
                grow(&mut total.count[side], line.figures.count);
                grow(&mut total.total_ns[side], line.figures.total_ns);
            }
        }
        let mut rows = sides.into_iter().map(DiffRow::new).collect_vec();
        let mut warnings = Vec::new();
        let is_one_sided = |row: &DiffRow| row.before.is_none() || row.after.is_none();
        if !before.rows.is_empty() && !after.rows.is_empty() && rows.iter().all(is_one_sided) {
            let advice = "if the jobs or processes differ, compare --by op";
            warnings.push(format!("no row is on both sides; {advice}"));
        }
        rows.sort_by(|a, b| b.effect.abs().total_cmp(&a.effect.abs()));
        rows.sort_by_key(|row| (row.key.layer, row.is_chance()));
        keep_top(&mut rows, top, |row| row.key.layer);
        Self {
            before_duration_ns: before.duration_ns,
            after_duration_ns: after.duration_ns,
            totals: totals.into_values().collect(),
            rows,
            warnings,
            fuse_daemon: fuse_daemon(chain(&before.captures, &after.captures)),
        }
    }
}

impl DiffRow {
    fn new((key, [before, after]): (&GroupKey, [Option<&Figures>; 2])) -> Self {
        let ratio = |figure: fn(&Figures) -> Option<f64>| {
            Some(figure(after?)? / figure(before?)?).filter(|ratio| ratio.is_finite())
        };
        Self {
            key: key.clone(),
            before: before.cloned(),
            after: after.cloned(),
            per_second_ratio: ratio(|figures| Some(rate(figures))),
            p50_ratio: ratio(|figures| Some(figures.p50_ns? as f64)),
            p99_ratio: ratio(|figures| Some(figures.p99_ns? as f64)),
            effect: effect(before, after),
            too_few: chain(before, after).any(|side| side.count < ENOUGH_CALLS),
        }
    }

    /// Many calls on one side tell of a change in load, however few there are on the other.
    fn is_chance(&self) -> bool {
        chain(&self.before, &self.after).all(|side| side.count < ENOUGH_CALLS)
    }
}

fn rate(figures: &Figures) -> f64 {
    figures.per_second.unwrap_or(0.0)
}

/// The greater of the change in waiting, and what the change in latency would cost at the higher
/// rate. The first is not enough: a program that calls in a loop waits all the time in any case.
fn effect(before: Option<&Figures>, after: Option<&Figures>) -> f64 {
    let mean = |figures: &Figures| figures.mean_ns as f64 / 1e9;
    let waiting = |side: Option<&Figures>| side.map_or(0.0, |side| mean(side) * rate(side));
    let of_load = waiting(after) - waiting(before);
    let has_mean = |side: &&Figures| side.count >= ENOUGH_CALLS;
    let both = before.filter(has_mean).zip(after.filter(has_mean));
    let of_latency = both.map_or(0.0, |(before, after)| {
        (mean(after) - mean(before)) * rate(before).max(rate(after))
    });
    if of_latency.abs() > of_load.abs() {
        of_latency
    } else {
        of_load
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{By, Query, Reporter};
    use crate::model::example::*;
    use crate::model::{Record, Row};

    fn report(rows: Vec<Row>) -> Report {
        let mut reporter = Reporter::new(Query {
            by: vec![By::Op],
            ..Query::default()
        });
        reporter.begin("run.json", &header("node1"));
        reporter.push(Record::Interval(interval(0, rows)));
        reporter.report()
    }

    #[test]
    fn the_largest_effect_comes_first_and_chance_last() {
        let ms = |op, count, each| row(1, op, &vec![each * MILLISECOND; count]);
        let before = report(vec![
            ms("read", 1000, 1),
            ms("write", 50, 2),
            ms("fsync", 2, 1),
            ms("open", 40, 5),
        ]);
        let after = report(vec![
            ms("read", 50, 20),
            ms("write", 100, 2),
            ms("fsync", 2, 900),
        ]);
        let rows = Diff::new(&before, &after, None).rows;
        let summary = |row: &DiffRow| {
            (
                row.key.op.clone().unwrap().to_string(),
                row.per_second_ratio,
                row.p50_ratio,
                row.too_few,
            )
        };
        let expected = [
            ("read".to_owned(), Some(0.05), Some(20.0), false),
            ("open".to_owned(), None, None, false),
            ("write".to_owned(), Some(2.0), Some(1.0), false),
            ("fsync".to_owned(), Some(1.0), Some(900.0), true),
        ];
        assert_eq!(rows.iter().map(summary).collect::<Vec<_>>(), expected);
        assert_eq!((rows[0].effect, rows[1].effect), (19.0, -0.2));
    }

    #[test]
    fn a_storm_that_was_a_trickle_adds_waiting_and_comes_first() {
        let steady = || row(1, "read", &[1000; 40]);
        let before = report(vec![row(1, "lookup", &[9 * MILLISECOND; 2]), steady()]);
        let after = report(vec![row(1, "lookup", &[MILLISECOND; 518]), steady()]);
        let first = &Diff::new(&before, &after, None).rows[0];
        assert!(
            first.too_few && (first.effect - 0.5).abs() < 1e-9,
            "{first:?}"
        );
    }
}
