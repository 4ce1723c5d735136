//! The names, help and labels of the metrics, in Prometheus's text format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use serde::Serialize;

use super::blocked::{BlockedGauge, BlockedGauges};
use super::sums::{CallSums, Growth, Traffic, seconds};
use super::table::{Key, OTHER, Table};
use super::{Metrics, key, mount_label, seats};
use crate::model::{LossCause, ProbeStatus, SourceStatus};

type LabelPairs = Vec<(&'static str, String)>;

/// Prometheus would rename a label called `job`, as it sets one itself.
const JOB: &str = "jobid";
const TARGET: &str = "target";
const OPERATION: &str = "operation";

#[derive(Debug)]
enum MetricValue {
    Count(u64),
    Seconds(f64),
    Gauge(f64),
    Histogram {
        seconds: f64,
        buckets: Vec<(f64, u64)>,
    },
}

/// Each metric's name, with its help and series.
#[derive(Debug, Default)]
struct MetricFamilies(BTreeMap<String, (String, Vec<(LabelPairs, MetricValue)>)>);

impl Metrics {
    pub fn render(&self) -> Result<String, fmt::Error> {
        let mut families = MetricFamilies::default();
        self.operations(&mut families);
        families.traffic("job", JOB, &self.jobs);
        families.traffic("target", TARGET, &self.targets);
        self.blocked(&mut families);
        self.native(&mut families);
        self.probes_and_sources(&mut families);
        self.own_state(&mut families);
        let mut registry = Registry::with_prefix("fstrace");
        registry.register_collector(Box::new(families));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    }

    fn operations(&self, families: &mut MetricFamilies) {
        for (key, latency) in self.operations.series() {
            let mut add = |name, help, value| families.add(name, help, call(key, OPERATION), value);
            let calls = latency.calls;
            let histogram = MetricValue::Histogram {
                seconds: seconds(calls.total_ns),
                buckets: latency.buckets(),
            };
            add(
                "operation_duration_seconds",
                "How long calls took.",
                histogram,
            );
            add(
                "operations",
                "Calls that ended.",
                MetricValue::Count(calls.count),
            );
            if calls.bytes > 0 {
                add(
                    "bytes",
                    "Bytes that calls moved.",
                    MetricValue::Count(calls.bytes),
                );
            }
        }
        for (key, count) in self.errors.series() {
            let labels = labels(key, ["layer", "mount", OPERATION, "errno"]);
            families.add(
                "errors",
                "Calls that failed.",
                labels,
                MetricValue::Count(*count),
            );
        }
    }

    fn blocked(&self, families: &mut MetricFamilies) {
        // A mount with nothing blocked says so, which is not the same as saying nothing.
        let mounts = self.mounts.values().take(seats(self.max_series, 10));
        let mut all: BTreeMap<_, _> = mounts
            .map(|it| {
                (
                    key(it.top_layer, Some(it), OTHER.into()),
                    BlockedGauge::default(),
                )
            })
            .collect();
        all.extend(self.blocked.0.clone());
        families.blocked("", OPERATION, &BlockedGauges(all));
        families.blocked("job_", JOB, &self.blocked_jobs);
        families.blocked("target_", TARGET, &self.blocked_targets);
    }

    fn native(&self, families: &mut MetricFamilies) {
        families.growth("native", TARGET, &self.native.by_target);
        families.growth("native_job", JOB, &self.native.by_job);
        for (key, value) in self.native.gauges() {
            let help = "What one of the file system's own gauges stands at.";
            let labels = labels(key, ["source", "name", TARGET, "unit"]);
            families.add("native_value", help, labels, MetricValue::Gauge(value));
        }
    }

    fn probes_and_sources(&self, families: &mut MetricFamilies) {
        let mut probes = BTreeMap::<_, u32>::new();
        for probe in self.probes.standing() {
            for status in [
                ProbeStatus::Attached,
                ProbeStatus::Unavailable,
                ProbeStatus::Off,
            ] {
                let labels = vec![
                    ("fs", probe.fs.to_string()),
                    ("layer", probe.layer.to_string()),
                    ("status", word(&status)),
                ];
                *probes.entry(labels).or_default() += u32::from(probe.status == status);
            }
        }
        for (labels, count) in probes {
            let help = "Functions and daemons that are probed, cannot be, or are only on request.";
            families.add("probes", help, labels, MetricValue::Gauge(count.into()));
        }
        for (source, status) in &self.sources {
            let is_up = matches!(status, SourceStatus::Working | SourceStatus::NoData);
            let help = "Whether a source of native counters answers.";
            let labels = vec![("source", source.to_string())];
            families.add("source_up", help, labels, MetricValue::Gauge(is_up.into()));
        }
        let mounts = self
            .mounts
            .values()
            .map(|it| (mount_label(Some(it)), it.fs));
        let mounts: BTreeSet<_> = mounts.collect();
        for (path, fs) in mounts.into_iter().take(seats(self.max_series, 10)) {
            let labels = vec![("mount", path.into()), ("fs", fs.to_string())];
            families.add(
                "mount_info",
                "A mount that is traced.",
                labels,
                MetricValue::Gauge(1.0),
            );
        }
    }

    fn own_state(&self, families: &mut MetricFamilies) {
        // A series that began with the first loss would show no increase.
        let mut lost = BTreeMap::from(
            [
                LossCause::MissedReturn,
                LossCause::NoRoom,
                LossCause::CellsFull,
                LossCause::Abandoned,
                LossCause::Unwatched,
                LossCause::Unplaced,
            ]
            .map(|cause| (word(&cause), 0)),
        );
        lost.extend(self.lost.iter().map(|(cause, count)| (word(cause), count)));
        for (cause, count) in lost {
            let help = "Calls that were seen to begin, but could not be timed.";
            families.add(
                "lost_operations",
                help,
                vec![("cause", cause)],
                MetricValue::Count(count),
            );
        }
        let build = vec![
            ("version", self.header.version.to_string()),
            ("kernel", self.header.kernel.to_string()),
        ];
        families.add(
            "build_info",
            "What is running.",
            build,
            MetricValue::Gauge(1.0),
        );
        let mut add = |name, help, value| families.add(name, help, LabelPairs::new(), value);
        add(
            "overflow_operations",
            "Calls that were timed without their job, as --max-cells was reached.",
            MetricValue::Count(self.overflowed),
        );
        add(
            "last_update_timestamp_seconds",
            "When the probes were last read.",
            MetricValue::Gauge(seconds(self.updated_ns)),
        );
        let Some(keeping) = &self.keeping else { return };
        add(
            "keep_jobs",
            "Jobs whose captures are open.",
            MetricValue::Gauge(keeping.jobs as f64),
        );
        add(
            "keep_size_bytes",
            "The size of this node's captures.",
            MetricValue::Gauge(keeping.bytes as f64),
        );
        add(
            "keep_waiting_operations",
            "Calls of jobs whose writing has failed, and is being tried again.",
            MetricValue::Gauge(keeping.waiting as f64),
        );
        add(
            "keep_dropped_operations",
            "Calls of jobs that could not be written to a capture.",
            MetricValue::Count(keeping.dropped),
        );
    }
}

impl MetricFamilies {
    fn add(&mut self, name: &str, help: &str, labels: LabelPairs, value: MetricValue) {
        let family = self.0.entry(name.to_owned());
        let (_, series) = family.or_insert_with(|| (help.to_owned(), Vec::new()));
        series.push((labels, value));
    }

    fn traffic(&mut self, thing: &str, label: &'static str, table: &Table<Traffic>) {
        let mut add = |name, help, labels, value| {
            let (name, help) = (format!("{thing}_{name}"), format!("{help}, by {thing}."));
            self.add(&name, &help, labels, value);
        };
        for (key, traffic) in table.series() {
            let errors = MetricValue::Count(traffic.errors);
            add("errors", "Calls that failed", call(key, label), errors);
            for (
                kind,
                CallSums {
                    count,
                    bytes,
                    total_ns,
                },
            ) in traffic.kinds()
            {
                let labels = || [call(key, label), vec![(OPERATION, kind.to_owned())]].concat();
                let time = MetricValue::Seconds(seconds(total_ns));
                add(
                    "operations",
                    "Calls that ended",
                    labels(),
                    MetricValue::Count(count),
                );
                add("operation_seconds", "Time spent in calls", labels(), time);
                if kind != OTHER {
                    add(
                        "bytes",
                        "Bytes that calls moved",
                        labels(),
                        MetricValue::Count(bytes),
                    );
                }
            }
        }
    }

    fn blocked(&mut self, prefix: &str, label: &'static str, blocked: &BlockedGauges) {
        for (key, waiting) in &blocked.0 {
            self.add(
                &format!("{prefix}blocked_operations"),
                "Calls that have been running for at least --slow.",
                call(key, label),
                MetricValue::Gauge(waiting.calls as f64),
            );
            self.add(
                &format!("{prefix}blocked_oldest_age_seconds"),
                "How long the oldest blocked call has been running.",
                call(key, label),
                MetricValue::Gauge(seconds(waiting.oldest_ns)),
            );
        }
    }

    fn growth(&mut self, prefix: &str, label: &'static str, table: &Table<Growth>) {
        for (key, growth) in table.series() {
            let time = growth.total_ns.map(|ns| MetricValue::Seconds(seconds(ns)));
            for (name, what, value) in [
                ("events", "Events", growth.events.map(MetricValue::Count)),
                ("seconds", "Time", time),
                ("bytes", "Bytes", growth.bytes.map(MetricValue::Count)),
            ] {
                let Some(value) = value else { continue };
                let help = format!("{what} by one of the file system's own counters.");
                let labels = labels(key, ["source", "name", label, ""]);
                self.add(&format!("{prefix}_{name}"), &help, labels, value);
            }
        }
    }
}

impl Collector for MetricFamilies {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, (help, series)) in &self.0 {
            let kind = match series.first() {
                Some((_, MetricValue::Count(_) | MetricValue::Seconds(_))) => MetricType::Counter,
                Some((_, MetricValue::Histogram { .. })) => MetricType::Histogram,
                Some((_, MetricValue::Gauge(_))) | None => MetricType::Gauge,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in series {
                match labels[..] {
                    [] => value.encode(&mut family)?,
                    _ => value.encode(&mut family.encode_family(labels)?)?,
                }
            }
        }
        Ok(())
    }
}

impl MetricValue {
    fn encode(&self, series: &mut MetricEncoder) -> fmt::Result {
        match self {
            Self::Count(count) => series.encode_counter::<NoLabelSet, _, u64>(count, None),
            Self::Seconds(time) => series.encode_counter::<NoLabelSet, _, u64>(time, None),
            Self::Gauge(value) => series.encode_gauge(value),
            Self::Histogram { seconds, buckets } => {
                let count = buckets.iter().map(|(_, count)| count).sum();
                series.encode_histogram::<NoLabelSet>(*seconds, count, buckets, None)
            }
        }
    }
}

fn call(key: &Key, item: &'static str) -> LabelPairs {
    labels(key, ["layer", "mount", item, ""])
}

fn labels(key: &Key, names: [&'static str; 4]) -> LabelPairs {
    let values = [&key.family, &key.group, &key.item, &key.detail];
    let pairs = names.into_iter().zip(values.map(ToString::to_string));
    pairs.filter(|(_, value)| !value.is_empty()).collect()
}

/// A variant as captures spell it.
fn word(variant: &impl Serialize) -> String {
    let value = serde_json::to_value(variant).unwrap_or_default();
    value.as_str().unwrap_or_default().to_owned()
}
