//! Takes the curves of native counters, or of a slowdown, and gives the data of their charts.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::text;
use crate::analysis::{self, Curves, MOST_CURVES, Measure, SlowdownFacts, Workload};
use crate::model::Counter;
use crate::units;

/// The most points of all native charts together, at some six bytes each.
const MOST_NATIVE_POINTS: usize = 300_000;

/// The report's time zone, which charts use wherever the page is opened.
#[derive(Serialize)]
pub struct PageZone {
    name: String,
    offset_seconds: i32,
}

impl PageZone {
    pub fn new(zone: &TimeZone, at_ns: u64) -> Self {
        Self {
            name: units::time(at_ns, zone, "%Z"),
            offset_seconds: zone.to_offset(units::timestamp(at_ns)).seconds(),
        }
    }
}

/// Rounds to five significant digits, to keep the JSON short.
fn rounded(figure: f64) -> f32 {
    format!("{figure:.4e}").parse().unwrap_or(figure as f32)
}

/// The charts of a volume, a brick, a device or a subsystem.
#[derive(Serialize)]
pub struct ChartGroup {
    source: String,
    name: String,
    is_merged: bool,
    seconds: Vec<f64>,
    charts: Vec<PageChart>,
}

#[derive(Serialize)]
struct PageChart {
    title: String,
    unit: ChartUnit,
    curves: Vec<(String, Vec<Option<f32>>)>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum ChartUnit {
    Ns,
    Bytes,
    BytesPerSecond,
    Share,
    Times,
    Plain,
}

impl ChartGroup {
    /// The victim's slowness above its neighbour's work.
    pub fn of_slowdown(slowdown: &SlowdownFacts, victim: &Workload) -> Self {
        let course = &slowdown.course;
        let chart = |title: String, unit, name: &str, values: Vec<Option<f32>>| PageChart {
            title: text(&title),
            unit,
            curves: vec![(name.to_owned(), values)],
        };
        let title = format!("How many times slower than usual the calls of {victim} were");
        let mut charts = vec![chart(
            title,
            ChartUnit::Times,
            "times slower",
            course.times_slower.clone(),
        )];
        let whose = slowdown.culprit.as_deref().unwrap_or("the others");
        let (what, unit, rates) = match course.is_of_data {
            true => (
                "Throughput",
                ChartUnit::BytesPerSecond,
                &course.bytes_per_second,
            ),
            false => ("Calls a second", ChartUnit::Plain, &course.calls_per_second),
        };
        if !rates.is_empty() {
            let values = rates.iter().copied().map(Some).collect();
            charts.push(chart(
                format!("{what} of {whose} on that server"),
                unit,
                "work",
                values,
            ));
        }
        let middle =
            |at: usize| (course.start_ns as f64 + (at as f64 + 0.5) * course.slot_ns as f64) / 1e9;
        Self {
            source: String::new(),
            name: String::new(),
            is_merged: false,
            seconds: (0..course.times_slower.len()).map(middle).collect(),
            charts,
        }
    }

    pub fn start_ns(&self) -> Option<u64> {
        self.seconds.first().map(|seconds| (seconds * 1e9) as u64)
    }
}

pub fn native(curves: Curves, caveats: &mut Vec<String>) -> Vec<ChartGroup> {
    let mut places = Vec::new();
    let (mut room, mut omitted) = (MOST_NATIVE_POINTS, 0);
    for (source, readings) in curves.0 {
        for ((_, name), charts) in readings.places {
            let chart = |(measure, chart)| PageChart::new(&measure, chart, &readings.times);
            let charts: Vec<_> = charts
                .into_iter()
                .map(chart)
                .filter(|it| !it.curves.is_empty())
                .collect();
            if charts.is_empty() {
                continue;
            }
            let curves: usize = charts.iter().map(|it| it.curves.len() + 2).sum();
            let Some(left) = room.checked_sub(curves * (readings.times.len() + 8)) else {
                omitted += 1;
                continue;
            };
            room = left;
            let seconds = |ns: &u64| (ns / 1_000_000) as f64 / 1e3;
            places.push(ChartGroup {
                source: text(&source),
                name: text(&name),
                is_merged: readings.is_merged,
                seconds: readings.times.values().map(seconds).collect(),
                charts,
            });
        }
    }
    if omitted > 0 {
        caveats.push(format!(
            "the native counters of {} have no charts, to keep the page small; choose them with --host or --target",
            units::counted(omitted, "more target")
        ));
    }
    places
}

impl PageChart {
    fn new(
        measure: &Measure,
        mut chart: analysis::CounterChart,
        times: &BTreeMap<u64, u64>,
    ) -> Self {
        let (title, unit) = match measure {
            Measure::Throughput => ("Throughput", ChartUnit::BytesPerSecond),
            Measure::Rate => ("Calls a second", ChartUnit::Plain),
            Measure::Share => ("Share of latency", ChartUnit::Share),
            Measure::Mean => ("Mean latency", ChartUnit::Ns),
            Measure::Min => ("Minimum latency", ChartUnit::Ns),
            Measure::Max => ("Maximum latency", ChartUnit::Ns),
            Measure::Value(name, unit) => (
                name.as_str(),
                match unit.as_deref() {
                    Some(Counter::NS) => ChartUnit::Ns,
                    Some(Counter::BYTES) => ChartUnit::Bytes,
                    Some(Counter::RATIO) => ChartUnit::Share,
                    _ => ChartUnit::Plain,
                },
            ),
        };
        // What never moved would only crowd the legend.
        chart
            .curves
            .retain(|_, curve| curve.values().any(|it| *it != 0.0));
        chart.keep_highest(MOST_CURVES);
        let rest = measure.rests_at_zero().then_some(0.0);
        let curves = chart.curves.iter().map(|(name, curve)| {
            let point = |slot| curve.get(slot).copied().or(rest).map(rounded);
            (text(name), times.keys().map(point).collect())
        });
        let mut title = text(title);
        if let more @ 1.. = chart.dropped.len() {
            title += &format!(" (the highest {MOST_CURVES} of {})", MOST_CURVES + more);
        }
        Self {
            title,
            unit,
            curves: curves.collect(),
        }
    }
}
