//! Takes a timeline and the curves of native counters, and gives the data of a page's charts.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::{JobNumbers, text};
use crate::analysis::{self, BANDS_PER_DOUBLING, Curves, Lane, MOST_CURVES, Measure, TimelineCell};
use crate::model::{Counter, Layer, Op};
use crate::units;
use crate::view::label;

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

#[derive(Serialize)]
pub struct PageTimeline {
    start_seconds: f64,
    slot_seconds: f64,
    /// The traced time in each slot of the time axis; zero where nothing was traced.
    covered_ns: Vec<u64>,
    is_merged: bool,
    bands_per_doubling: f64,
    layers: BTreeMap<Layer, &'static str>,
    lanes: Vec<PageLane>,
}

#[derive(Serialize)]
struct PageLane {
    layer: Layer,
    job: Option<usize>,
    op: Option<String>,
    points: Vec<LanePoint>,
    /// The heat map, as slot, latency band and calls. To keep the page small, only lanes of all
    /// jobs or of all operations have one.
    heat: Vec<(i64, u32, u64)>,
}

/// Slot, calls, bytes and total time; minimum, p50, p99 and maximum; peak calls and bytes a second.
type LanePoint = (i64, u64, u64, u64, u64, u64, u64, u64, f32, u64);

impl PageTimeline {
    pub fn new(timeline: &analysis::Timeline, jobs: &JobNumbers) -> Self {
        let first = timeline.slots().start;
        let mut lanes: Vec<_> = timeline.lanes.iter().collect();
        lanes.sort_by_key(|(lane, _)| *lane);
        let curve = |(lane, cells): &(&Lane, &BTreeMap<i64, TimelineCell>)| {
            let cells = cells.iter().map(|(slot, cell)| (slot - first, cell));
            let has_heat = lane.job.is_none() || lane.op.is_none();
            Some(PageLane {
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
        let covered_ns = timeline.slots().map(|slot| timeline.covered_ns(slot));
        let layers = lanes
            .iter()
            .map(|(it, _)| (it.layer, label::layer(it.layer)));
        Self {
            start_seconds: timeline.start_ns() as f64 / 1e9,
            slot_seconds: timeline.slot_ns as f64 / 1e9,
            covered_ns: covered_ns.collect(),
            is_merged: timeline.is_merged(),
            bands_per_doubling: BANDS_PER_DOUBLING,
            layers: layers.collect(),
            lanes: curves,
        }
    }
}

/// Drops heat maps to keep the page small. Those of all jobs together get room first, and then
/// those of the jobs that waited longest.
fn limit_heat(curves: &mut [PageLane]) {
    let mut room: usize = 220_000;
    curves.sort_by_key(|curve| (curve.job, curve.op.is_some()));
    for curve in curves {
        match room.checked_sub(curve.heat.len()) {
            Some(left) => room = left,
            None => curve.heat.clear(),
        }
    }
}

fn point((slot, cell): (i64, &TimelineCell)) -> LanePoint {
    let tally = &cell.tally;
    let [p50_ns, p99_ns] = tally.quantiles([500, 990]);
    (
        slot,
        tally.count,
        tally.bytes,
        tally.total_ns,
        tally.min_ns,
        p50_ns,
        p99_ns,
        tally.max_ns,
        rounded(cell.peak_per_second),
        cell.peak_bytes_per_second.round() as u64,
    )
}

fn heat((slot, cell): (i64, &TimelineCell)) -> impl Iterator<Item = (i64, u32, u64)> {
    let bands = cell.tally.heat_bands().into_iter();
    bands.map(move |(band, count)| (slot, band, count))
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
    Plain,
}

impl ChartGroup {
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
            let charts: Vec<_> = charts.into_iter().map(chart).collect();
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
