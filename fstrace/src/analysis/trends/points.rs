//! What is charted of the native counters: takes a block of changes, gives its points.

use crate::counters::{Block, MEMBERS, rules::SubjectRules};
use crate::model::{Counter, CounterRow, Filter, Number, Text, Value};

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
    /// Whether the measure is zero, rather than unknown, for an idle counter that a reading omits.
    pub fn rests_at_zero(&self) -> bool {
        matches!(self, Self::Throughput | Self::Rate | Self::Share)
    }
}

/// What a set of charts is about, such as a brick: whether it is a single target rather than a
/// group's sum, and its name. Groups therefore sort first.
pub type ChartSubject = (bool, String);

/// Calls `put` with the subject, measure, curve and figure of each point.
pub fn each_point(
    block: &Block,
    rules: &SubjectRules,
    filter: &Filter,
    mut put: impl FnMut(&ChartSubject, Measure, Text, f64),
) {
    if block.subject.job_table().is_some() {
        let target = block.subject.target.as_deref().unwrap_or_default();
        let subject = (true, target.to_owned());
        for (measure, curve, figure) in job_figures(block, rules) {
            put(&subject, measure, curve, figure);
        }
        return;
    }
    for row in block.rows().filter(|row| filter.admits_counter(&row.name)) {
        if let Some(series) = &rules.series {
            // A series has few metrics and many subjects, so each subject is a curve.
            let charts = row.labels.get(series.chart_label).unwrap_or_default();
            let name = name_of(&row, series.curve_labels);
            let curve = if name.is_empty() { "all" } else { &name };
            if let Some(value) = value_of(&row) {
                let measure = Measure::Value(row.name, row.unit);
                put(&(true, charts.to_owned()), measure, curve.into(), value);
            }
            continue;
        }
        let name = name_of(&row, &[]);
        let subject = match row.labels.get(MEMBERS) {
            Some(bricks) => (
                false,
                format!("volume {name} ({bricks} bricks)").replace("  ", " "),
            ),
            None => (true, name),
        };
        for (measure, figure) in row_figures(&row, rules) {
            put(&subject, measure, row.name.clone(), figure);
        }
    }
}

fn job_figures(block: &Block, rules: &SubjectRules) -> Vec<(Measure, Text, f64)> {
    let Some(seconds) = block.seconds() else {
        return Vec::new();
    };
    let job = block.subject.job.as_deref().unwrap_or("(unattributed)");
    let requests = rules.requests(block).filter_map(|(_, it)| it.count);
    let requests: f64 = requests.map(|count| count as f64).sum();
    let mut figures = vec![(Measure::Rate, job.into(), requests / seconds)];
    for (name, way) in [("read_bytes", "read"), ("write_bytes", "written")] {
        if let Some(bytes) = block.counter(name).and_then(|counter| counter.sum) {
            let curve = format!("{job} {way}").into();
            figures.push((Measure::Throughput, curve, bytes as f64 / seconds));
        }
    }
    figures
}

fn row_figures(row: &CounterRow, rules: &SubjectRules) -> impl Iterator<Item = (Measure, f64)> {
    let is_time = row.unit.as_deref() == Some(Counter::NS);
    let is_ratio = row.unit.as_deref() == Some(Counter::RATIO);
    // Gluster, whose rows have a window, names calls in capitals. Its other counts, by block size,
    // count the same calls again.
    let is_call = !is_ratio && (row.window.is_none() || !row.name.contains(char::is_lowercase));
    let time = |number: Option<Number>| number.filter(|_| is_time).map(Number::as_f64);
    let own = value_of(row).or(row.mean.filter(|_| is_ratio));
    let own_measure = Measure::Value(row.name.clone(), row.unit.clone());
    let figures = [
        (Measure::Throughput, row.bytes_per_second),
        (Measure::Rate, row.per_second.filter(|_| is_call)),
        (Measure::Share, row.time_share),
        (Measure::Mean, row.mean.filter(|_| is_time)),
        (Measure::Min, time(row.min)),
        (Measure::Max, time(row.max)),
        (own_measure, own.filter(|_| !rules.holds_settings)),
    ];
    (figures.into_iter()).filter_map(|(measure, figure)| Some((measure, figure?)))
}

fn value_of(row: &CounterRow) -> Option<f64> {
    row.value
        .as_ref()
        .and_then(Value::number)
        .map(Number::as_f64)
}

/// The name of a row's subject, from its host, `labels`, target and file. The host is left out
/// where the target's name begins with it, as a brick's does.
fn name_of(row: &CounterRow, labels: &[&str]) -> String {
    let target = row.target.as_deref();
    let is_in_target = |host: &str| target.is_some_and(|it| it.starts_with(&format!("{host}:")));
    let mut parts = Vec::from_iter(row.host.as_deref().filter(|host| !is_in_target(host)));
    parts.extend(labels.iter().filter_map(|label| row.labels.get(label)));
    parts.extend(target.into_iter().chain(row.labels.get("file")));
    parts.dedup();
    parts.join(" ")
}
