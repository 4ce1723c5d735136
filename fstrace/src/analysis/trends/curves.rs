//! Native counters over time, in bounded memory. When points merge, the most extreme is kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::counters::{Block, source};
use crate::model::{Counter, CounterRow, Filter, Subject, Text, Value, Window};

const MOST_POINTS: usize = 400;
/// Of a chart: those with the highest peaks. More are held until the end decides.
pub const MOST_CURVES: usize = 32;

/// What a chart's curves measure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Throughput,
    Rate,
    Share,
    Mean,
    Min,
    Max,
    /// A counter's own figure, with its name and unit.
    Value(Text, Option<Text>),
}

impl Measure {
    /// Whether a counter that a reading leaves out, as it stood still, is at zero.
    pub fn rests_at_zero(&self) -> bool {
        matches!(self, Self::Throughput | Self::Rate | Self::Share)
    }
}

#[derive(Default)]
pub struct Chart {
    /// By name, each by slot.
    pub curves: BTreeMap<Text, BTreeMap<u64, f64>>,
    /// A curve that was dropped once must not come back with a part of its points.
    pub dropped: BTreeSet<Text>,
}

/// The charts of one source, which share the times of its readings.
#[derive(Default)]
pub struct Readings {
    /// A slot is a time without its last so many bits.
    shift: u32,
    /// The first time in each slot.
    pub times: BTreeMap<u64, u64>,
    /// Points stand for several readings.
    pub is_merged: bool,
    /// By what they are of, such as a brick. Sums come first.
    pub places: BTreeMap<(bool, String), BTreeMap<Measure, Chart>>,
}

/// By the source's name.
#[derive(Default)]
pub struct Curves(pub BTreeMap<String, Readings>);

impl Curves {
    /// Adds the change between two readings, of which the later was at `time_ns`.
    pub fn add_change(&mut self, name: String, time_ns: u64, blocks: Vec<Block>, filter: &Filter) {
        let readings = self.0.entry(name).or_default();
        if blocks.iter().all(|block| block.time_ns.is_none()) {
            readings.slot(time_ns);
        }
        let dated = |block: Block| Block {
            time_ns: block.time_ns.or(Some(time_ns)),
            ..block
        };
        readings.add(blocks.into_iter().map(dated).collect(), filter);
    }

    /// Adds the series among saved counters, which are in the order of time.
    pub fn add_saved(&mut self, blocks: &[Block], filter: &Filter) {
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        let mut earlier = HashMap::<&Subject, &Block>::new();
        for block in blocks.iter().filter(|block| block.time_ns.is_some()) {
            let change = match block.subject.window {
                Some(Window::Cumulative) => earlier
                    .insert(&block.subject, block)
                    .and_then(|it| since(block, it)),
                _ => Some(block.clone()),
            };
            sources
                .entry(block.subject.source.to_string())
                .or_default()
                .extend(change);
        }
        for (name, blocks) in sources {
            self.0.entry(name).or_default().add(blocks, filter);
        }
    }
}

/// None if the counters were reset between the two.
fn since(block: &Block, earlier: &Block) -> Option<Block> {
    let change = |counter: &Counter| {
        let earlier = earlier.counter(&counter.name);
        (!earlier.is_some_and(|it| counter.fell_from(it))).then(|| counter.since(earlier))
    };
    Some(Block {
        counters: block.counters.iter().map(change).collect::<Option<_>>()?,
        length_ns: block.time_ns?.checked_sub(earlier.time_ns?),
        ..block.clone()
    })
}

impl Readings {
    fn add(&mut self, mut blocks: Vec<Block>, filter: &Filter) {
        // Gluster's interval counters tell all that its cumulative ones do, and the extremes.
        if blocks
            .iter()
            .any(|block| block.subject.window == Some(Window::Interval))
        {
            blocks.retain(|block| block.subject.window != Some(Window::Cumulative));
        }
        blocks.retain(|block| filter.admits_subject(&block.subject));
        let volumes = crate::counters::volume_totals(&blocks);
        for block in volumes.iter().chain(&blocks) {
            let slot = self.slot(block.time_ns.unwrap_or(0));
            if block.subject.job_table().is_some() {
                self.add_job(slot, block);
                continue;
            }
            for row in block.rows().filter(|row| filter.admits_counter(&row.name)) {
                self.add_row(slot, &row);
            }
        }
    }

    fn add_job(&mut self, slot: u64, block: &Block) {
        let Some(seconds) = block
            .length_ns
            .filter(|ns| *ns > 0)
            .map(|ns| ns as f64 / 1e9)
        else {
            return;
        };
        let place = (
            true,
            block
                .subject
                .target
                .as_deref()
                .unwrap_or_default()
                .to_owned(),
        );
        let job = block.subject.job.as_deref().unwrap_or("(unattributed)");
        let requests = block.requests().filter_map(|(_, counter)| counter.count);
        let rate = requests.map(|count| count as f64).sum::<f64>() / seconds;
        self.put(&place, Measure::Rate, job.into(), slot, rate);
        for (name, way) in [("read_bytes", "read"), ("write_bytes", "written")] {
            if let Some(bytes) = block.counter(name).and_then(|counter| counter.sum) {
                self.put(
                    &place,
                    Measure::Throughput,
                    format!("{job} {way}").into(),
                    slot,
                    bytes as f64 / seconds,
                );
            }
        }
    }

    fn add_row(&mut self, slot: u64, row: &CounterRow) {
        let value = match row.value {
            Some(Value::Number(number)) => Some(number.as_f64()),
            _ => None,
        };
        let own = || Measure::Value(row.name.clone(), row.unit.clone());
        let name = name_of(row);
        if row.source == source::MMPERFMON {
            let place = (
                true,
                row.labels.get("subsystem").unwrap_or_default().to_owned(),
            );
            let name = if name.is_empty() {
                "all".into()
            } else {
                name.into()
            };
            return value
                .into_iter()
                .for_each(|value| self.put(&place, own(), Text::clone(&name), slot, value));
        }
        let place = match row.labels.get("bricks") {
            Some(bricks) => (
                false,
                format!("volume {name} ({bricks} bricks)").replace("  ", " "),
            ),
            None => (true, name),
        };
        let is_time = row.unit.as_deref() == Some(Counter::NS);
        let is_ratio = row.unit.as_deref() == Some(Counter::RATIO);
        // Gluster's counts by block size repeat those of READ and WRITE.
        let is_call = row.window.is_none() || !row.name.contains(char::is_lowercase);
        let figures = [
            (Measure::Throughput, row.bytes_per_second),
            (
                Measure::Rate,
                row.per_second.filter(|_| is_call && !is_ratio),
            ),
            (Measure::Share, row.time_share),
            (Measure::Mean, row.mean.filter(|_| is_time)),
            (
                Measure::Min,
                row.min.filter(|_| is_time).map(|it| it.as_f64()),
            ),
            (
                Measure::Max,
                row.max.filter(|_| is_time).map(|it| it.as_f64()),
            ),
            (
                own(),
                value
                    .or(row.mean.filter(|_| is_ratio))
                    .filter(|_| row.source != source::SETTINGS),
            ),
        ];
        for (measure, figure) in figures {
            if let Some(figure) = figure {
                self.put(&place, measure, row.name.clone(), slot, figure);
            }
        }
    }

    fn put(
        &mut self,
        place: &(bool, String),
        measure: Measure,
        name: Text,
        slot: u64,
        figure: f64,
    ) {
        let pick = extreme(&measure);
        let chart = self
            .places
            .entry(place.clone())
            .or_default()
            .entry(measure)
            .or_default();
        if !chart.dropped.contains(&name) {
            let point = chart
                .curves
                .entry(name)
                .or_default()
                .entry(slot)
                .or_insert(figure);
            *point = pick(*point, figure);
        }
        if chart.curves.len() > 8 * MOST_CURVES {
            chart.keep_highest(4 * MOST_CURVES);
        }
    }

    fn slot(&mut self, time_ns: u64) -> u64 {
        while self.times.len() >= MOST_POINTS && !self.times.contains_key(&(time_ns >> self.shift))
        {
            self.shift += 1;
            self.is_merged = true;
            halve(&mut self.times, u64::min);
            for (measure, chart) in self.places.values_mut().flatten() {
                chart
                    .curves
                    .values_mut()
                    .for_each(|curve| halve(curve, extreme(measure)));
            }
        }
        self.times.entry(time_ns >> self.shift).or_insert(time_ns);
        time_ns >> self.shift
    }
}

impl Chart {
    pub fn keep_highest(&mut self, most: usize) {
        let peak = |curve: &BTreeMap<u64, f64>| curve.values().copied().fold(f64::MIN, f64::max);
        let mut peaks: Vec<_> = self
            .curves
            .iter()
            .map(|(name, it)| (peak(it), name.clone()))
            .collect();
        peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, name) in peaks.into_iter().skip(most) {
            self.curves.remove(&name);
            self.dropped.insert(name);
        }
    }
}

/// A brick's name begins with its host.
fn name_of(row: &CounterRow) -> String {
    let target = row.target.as_deref();
    let host = row
        .host
        .as_deref()
        .filter(|host| !target.is_some_and(|it| it.starts_with(&format!("{host}:"))));
    let within = ["fs", "path"].map(|label| {
        row.labels
            .get(label)
            .filter(|_| row.source == source::MMPERFMON)
    });
    let parts = [host, within[0], within[1], target, row.labels.get("file")];
    let mut parts: Vec<_> = parts.into_iter().flatten().collect();
    parts.dedup();
    parts.join(" ")
}

fn extreme(measure: &Measure) -> fn(f64, f64) -> f64 {
    match measure {
        Measure::Min => f64::min,
        _ => f64::max,
    }
}

fn halve<T: Copy>(points: &mut BTreeMap<u64, T>, pick: fn(T, T) -> T) {
    for (slot, value) in std::mem::take(points) {
        let kept = points.entry(slot / 2).or_insert(value);
        *kept = pick(*kept, value);
    }
}
