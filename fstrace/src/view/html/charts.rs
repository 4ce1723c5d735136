//! The numbers behind a page's charts.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::{Jobs, text};
use crate::analysis::{self, Cell, Curves, Lane, MOST_CURVES, Measure};
use crate::model::{Counter, Layer, Op};
use crate::units;
use crate::view::label;

/// The rows of the heat map for each doubling of latency.
const BANDS: f64 = 2.0;
/// Of all native charts together; at some six bytes each.
const MOST_NATIVE_POINTS: usize = 300_000;

/// Charts show the report's time of day, wherever the page is opened.
#[derive(Serialize)]
pub struct Zone {
    name: String,
    offset_seconds: i32,
}

impl Zone {
    pub fn new(zone: &TimeZone, at_ns: u64) -> Self {
        Self {
            name: units::time(at_ns, zone, "%Z"),
            offset_seconds: zone.to_offset(units::timestamp(at_ns)).seconds(),
        }
    }
}

#[derive(Serialize)]
pub struct Timeline {
    start_seconds: f64,
    slot_seconds: f64,
    /// For each slot; zero where nothing was traced.
    covered_ns: Vec<u64>,
    is_merged: bool,
    bands_per_doubling: f64,
    layers: BTreeMap<Layer, &'static str>,
    lanes: Vec<Curve>,
}

#[derive(Serialize)]
struct Curve {
    layer: Layer,
    job: Option<usize>,
    op: Option<String>,
    points: Vec<Point>,
    /// As slot, band and calls. Only where `job` or `op` stands for all, to keep the page small.
    heat: Vec<(i64, u32, u64)>,
}

/// Slot, calls, bytes and total time; minimum, p50, p99 and maximum; peak calls and bytes a second.
type Point = (i64, u64, u64, u64, u64, u64, u64, u64, f32, u64);

impl Timeline {
    pub fn new(timeline: &analysis::Timeline, jobs: &Jobs) -> Self {
        let first = timeline.slots().start;
        let mut lanes: Vec<_> = timeline.lanes.iter().collect();
        lanes.sort_by_key(|(lane, _)| *lane);
        let curve = |(lane, cells): &(&Lane, &BTreeMap<i64, Cell>)| {
            let cells = cells.iter().map(|(slot, cell)| (slot - first, cell));
            let has_heat = lane.job.is_none() || lane.op.is_none();
            Some(Curve {
                layer: lane.layer,
                job: match &lane.job {
                    Some(job) => Some(jobs.number(job)?),
                    None => None,
                },
                op: lane.op.as_ref().map(Op::as_str).map(text),
                points: cells.clone().map(point).collect(),
                heat: cells.filter(|_| has_heat).flat_map(heat).collect(),
            })
        };
        let mut curves: Vec<_> = lanes.iter().filter_map(curve).collect();
        limit_heat(&mut curves);
        Self {
            start_seconds: timeline.start_ns() as f64 / 1e9,
            slot_seconds: timeline.slot_ns as f64 / 1e9,
            covered_ns: timeline
                .slots()
                .map(|slot| timeline.covered_ns(slot))
                .collect(),
            is_merged: timeline.is_merged(),
            bands_per_doubling: BANDS,
            layers: lanes
                .iter()
                .map(|(it, _)| (it.layer, label::layer(it.layer)))
                .collect(),
            lanes: curves,
        }
    }
}

/// The heat maps of all jobs go first, and then those of the jobs that waited longest.
fn limit_heat(curves: &mut [Curve]) {
    let mut room: usize = 220_000;
    curves.sort_by_key(|curve| (curve.job, curve.op.is_some()));
    for curve in curves {
        match room.checked_sub(curve.heat.len()) {
            Some(left) => room = left,
            None => curve.heat.clear(),
        }
    }
}

fn point((slot, cell): (i64, &Cell)) -> Point {
    let tally = &cell.tally;
    let [p50_ns, p99_ns] = tally.quantiles([500, 990]);
    let (peak, peak_bytes) = (
        rounded(cell.peak_per_second),
        cell.peak_bytes_per_second.round() as u64,
    );
    (
        slot,
        tally.count,
        tally.bytes,
        tally.total_ns,
        tally.min_ns,
        p50_ns,
        p99_ns,
        tally.max_ns,
        peak,
        peak_bytes,
    )
}

fn heat((slot, cell): (i64, &Cell)) -> impl Iterator<Item = (i64, u32, u64)> {
    let mut bands = BTreeMap::<u32, u64>::new();
    for [low_ns, high_ns, count] in cell.tally.buckets() {
        let band = (low_ns.midpoint(high_ns).max(1) as f64).log2() * BANDS;
        let sum = bands.entry(band as u32).or_default();
        *sum = sum.saturating_add(count);
    }
    bands
        .into_iter()
        .map(move |(band, count)| (slot, band, count))
}

/// To five digits, which print briefly.
fn rounded(figure: f64) -> f32 {
    format!("{figure:.4e}").parse().unwrap_or(figure as f32)
}

/// The charts of a volume, a brick, a device or a subsystem.
#[derive(Serialize)]
pub struct Place {
    source: String,
    name: String,
    is_merged: bool,
    seconds: Vec<f64>,
    charts: Vec<Chart>,
}

#[derive(Serialize)]
struct Chart {
    title: String,
    unit: Unit,
    curves: Vec<(String, Vec<Option<f32>>)>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Unit {
    Ns,
    Bytes,
    BytesPerSecond,
    Share,
    Plain,
}

impl Place {
    pub fn start_ns(&self) -> Option<u64> {
        self.seconds.first().map(|seconds| (seconds * 1e9) as u64)
    }
}

pub fn native(curves: Curves, caveats: &mut Vec<String>) -> Vec<Place> {
    let mut places = Vec::new();
    let (mut room, mut omitted) = (MOST_NATIVE_POINTS, 0);
    for (source, readings) in curves.0 {
        for ((_, name), charts) in readings.places {
            let chart = |(measure, chart)| Chart::new(&measure, chart, &readings.times);
            let charts: Vec<_> = charts.into_iter().map(chart).collect();
            let curves = charts
                .iter()
                .map(|chart| chart.curves.len() + 2)
                .sum::<usize>();
            let Some(left) = room.checked_sub(curves * (readings.times.len() + 8)) else {
                omitted += 1;
                continue;
            };
            room = left;
            places.push(Place {
                source: text(&source),
                name: text(&name),
                is_merged: readings.is_merged,
                seconds: readings
                    .times
                    .values()
                    .map(|ns| (ns / 1_000_000) as f64 / 1e3)
                    .collect(),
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

impl Chart {
    fn new(measure: &Measure, mut chart: analysis::Chart, times: &BTreeMap<u64, u64>) -> Self {
        let (title, unit) = match measure {
            Measure::Throughput => ("Throughput", Unit::BytesPerSecond),
            Measure::Rate => ("Calls a second", Unit::Plain),
            Measure::Share => ("Share of latency", Unit::Share),
            Measure::Mean => ("Mean latency", Unit::Ns),
            Measure::Min => ("Minimum latency", Unit::Ns),
            Measure::Max => ("Maximum latency", Unit::Ns),
            Measure::Value(name, unit) => (
                name.as_str(),
                match unit.as_deref() {
                    Some(Counter::NS) => Unit::Ns,
                    Some(Counter::BYTES) => Unit::Bytes,
                    Some(Counter::RATIO) => Unit::Share,
                    _ => Unit::Plain,
                },
            ),
        };
        chart.keep_highest(MOST_CURVES);
        let rest = measure.rests_at_zero().then_some(0.0);
        let curves = chart.curves.iter().map(|(name, curve)| {
            let points = times
                .keys()
                .map(|slot| curve.get(slot).copied().or(rest).map(rounded));
            (text(name), points.collect())
        });
        let title = match chart.dropped.len() {
            0 => text(title),
            more => format!(
                "{} (the highest {MOST_CURVES} of {})",
                text(title),
                MOST_CURVES + more
            ),
        };
        Self {
            title,
            unit,
            curves: curves.collect(),
        }
    }
}
