//! Takes the metrics, and gives them their names, help and labels in Prometheus's text format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use serde::Serialize;

use self::MetricValue::{Count, Gauge, Histogram, Seconds};
use super::blocked::BlockedGauges;
use super::sums::{NativeSums, TrafficSums, seconds};
use super::table::{OTHER, SeriesKey, SeriesTable};
use super::{Metrics, key, mount_label};
use crate::model::{LossCause, Mount, ProbeStatus, SourceStatus};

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
        self.jobs_on_targets(&mut families);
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
            let mut add =
                |name, help, value| families.add(name, help, call_labels(key, OPERATION), value);
            let calls = latency.calls;
            let histogram = Histogram {
                seconds: seconds(calls.total_ns),
                buckets: latency.buckets(),
            };
            add(
                "operation_duration_seconds",
                "How long calls took.",
                histogram,
            );
            add("operations", "Calls that ended.", Count(calls.count));
            if calls.bytes > 0 {
                add("bytes", "Bytes that calls moved.", Count(calls.bytes));
            }
        }
        for (key, count) in self.errors.series() {
            let labels = labels(key, ["layer", "mount", OPERATION, "errno"]);
            families.add("errors", "Calls that failed.", labels, Count(*count));
        }
    }

    fn jobs_on_targets(&self, families: &mut MetricFamilies) {
        for (key, calls) in self.jobs_on_targets.series() {
            let labels = || labels(key, ["layer", TARGET, JOB, "mount"]);
            let help = "Requests that ended, by job and target.";
            families.add("job_target_operations", help, labels(), Count(calls.count));
            if calls.bytes > 0 {
                let help = "Bytes that requests moved, by job and target.";
                families.add("job_target_bytes", help, labels(), Count(calls.bytes));
            }
        }
    }

    fn blocked(&self, families: &mut MetricFamilies) {
        // A mount with nothing blocked gets a zero, which a query can tell from a missing series.
        let mounts = self.mounts.values().take(self.most_gauges);
        let zero = |it: &Mount| {
            (
                key(it.top_layer, Some(it), OTHER.into()),
                Default::default(),
            )
        };
        let mut by_operation: BlockedGauges = mounts.map(zero).collect();
        by_operation.extend(self.blocked.by_operation.clone());
        families.blocked("", OPERATION, &by_operation);
        families.blocked("job_", JOB, &self.blocked.by_job);
        families.blocked("target_", TARGET, &self.blocked.by_target);
    }

    fn native(&self, families: &mut MetricFamilies) {
        families.growth("native", TARGET, &self.native.by_target);
        families.growth("native_job", JOB, &self.native.by_job);
        for (key, value) in self.native.gauges() {
            let help = "What one of the file system's own gauges stands at.";
            let labels = labels(key, ["source", "name", TARGET, "unit"]);
            families.add("native_value", help, labels, Gauge(value));
        }
    }

    fn probes_and_sources(&self, families: &mut MetricFamilies) {
        let mut probes = BTreeMap::<_, u32>::new();
        for probe in self.probes.current() {
            for status in [
                ProbeStatus::Attached,
                ProbeStatus::Unavailable,
                ProbeStatus::Off,
            ] {
                let labels = vec![
                    ("fs", probe.fs.to_string()),
                    ("layer", probe.layer.to_string()),
                    ("status", serialized_name(&status)),
                ];
                *probes.entry(labels).or_default() += u32::from(probe.status == status);
            }
        }
        for (labels, count) in probes {
            let help = "Functions and daemons that are probed, cannot be, or are only on request.";
            families.add("probes", help, labels, Gauge(count.into()));
        }
        for (source, status) in &self.sources {
            let is_up = matches!(status, SourceStatus::Working | SourceStatus::NoData);
            let help = "Whether a source of native counters answers.";
            let labels = vec![("source", source.to_string())];
            families.add("source_up", help, labels, Gauge(is_up.into()));
        }
        let describe = |mount: &Mount| (mount_label(Some(mount)), mount.fs);
        let mounts: BTreeSet<_> = self.mounts.values().map(describe).collect();
        for (path, fs) in mounts.into_iter().take(self.most_gauges) {
            let labels = vec![("mount", path.into()), ("fs", fs.to_string())];
            families.add("mount_info", "A mount that is traced.", labels, Gauge(1.0));
        }
    }

    fn own_state(&self, families: &mut MetricFamilies) {
        // These start at zero: a series that began with the first loss would show no increase.
        let mut lost = BTreeMap::from(
            [
                LossCause::MissedReturn,
                LossCause::NoRoom,
                LossCause::CellsFull,
                LossCause::Abandoned,
                LossCause::Unwatched,
                LossCause::Unplaced,
                LossCause::Unreadable,
            ]
            .map(|cause| (serialized_name(&cause), 0)),
        );
        lost.extend(
            self.lost
                .iter()
                .map(|(cause, count)| (serialized_name(cause), count)),
        );
        for (cause, count) in lost {
            let help = "Calls that were seen to begin, but could not be timed.";
            families.add(
                "lost_operations",
                help,
                vec![("cause", cause)],
                Count(count),
            );
        }
        let build = vec![
            ("version", self.header.version.to_string()),
            ("kernel", self.header.kernel.to_string()),
        ];
        families.add("build_info", "What is running.", build, Gauge(1.0));
        let mut add = |name, help, value| families.add(name, help, LabelPairs::new(), value);
        add(
            "overflow_operations",
            "Calls that were timed without their job, as --max-cells was reached.",
            Count(self.overflowed),
        );
        add(
            "last_update_timestamp_seconds",
            "When the probes were last read.",
            Gauge(seconds(self.updated_ns)),
        );
        let Some(health) = &self.capture_health else {
            return;
        };
        add(
            "keep_jobs",
            "Jobs whose captures are open.",
            Gauge(health.jobs as f64),
        );
        add(
            "keep_size_bytes",
            "The size of this node's captures.",
            Gauge(health.bytes as f64),
        );
        add(
            "keep_waiting_operations",
            "Calls of jobs whose writing has failed, and is being tried again.",
            Gauge(health.waiting as f64),
        );
        add(
            "keep_dropped_operations",
            "Calls of jobs that could not be written to a capture.",
            Count(health.dropped),
        );
    }
}

impl MetricFamilies {
    fn add(&mut self, name: &str, help: &str, labels: LabelPairs, value: MetricValue) {
        let family = self.0.entry(name.to_owned());
        let (_, series) = family.or_insert_with(|| (help.to_owned(), Vec::new()));
        series.push((labels, value));
    }

    fn traffic(&mut self, thing: &str, label: &'static str, table: &SeriesTable<TrafficSums>) {
        let mut add = |name, help, labels, value| {
            let (name, help) = (format!("{thing}_{name}"), format!("{help}, by {thing}."));
            self.add(&name, &help, labels, value);
        };
        for (key, traffic) in table.series() {
            let errors = Count(traffic.errors);
            add(
                "errors",
                "Calls that failed",
                call_labels(key, label),
                errors,
            );
            for (kind, calls) in TrafficSums::KINDS.into_iter().zip(traffic.calls) {
                let labels =
                    || [call_labels(key, label), vec![(OPERATION, kind.to_owned())]].concat();
                let (count, bytes) = (Count(calls.count), Count(calls.bytes));
                let time = Seconds(seconds(calls.total_ns));
                add("operations", "Calls that ended", labels(), count);
                add("operation_seconds", "Time spent in calls", labels(), time);
                if kind != OTHER {
                    add("bytes", "Bytes that calls moved", labels(), bytes);
                }
            }
        }
    }

    fn blocked(&mut self, prefix: &str, label: &'static str, blocked: &BlockedGauges) {
        for (key, gauge) in blocked {
            self.add(
                &format!("{prefix}blocked_operations"),
                "Calls that have been running for at least --slow.",
                call_labels(key, label),
                Gauge(gauge.calls as f64),
            );
            self.add(
                &format!("{prefix}blocked_oldest_age_seconds"),
                "How long the oldest blocked call has been running.",
                call_labels(key, label),
                Gauge(seconds(gauge.oldest_ns)),
            );
        }
    }

    fn growth(&mut self, prefix: &str, label: &'static str, table: &SeriesTable<NativeSums>) {
        for (key, growth) in table.series() {
            let time = growth.total_ns.map(|ns| Seconds(seconds(ns)));
            for (name, what, value) in [
                ("events", "Events", growth.events.map(Count)),
                ("seconds", "Time", time),
                ("bytes", "Bytes", growth.bytes.map(Count)),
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
                Some((_, Count(_) | Seconds(_))) => MetricType::Counter,
                Some((_, Histogram { .. })) => MetricType::Histogram,
                Some((_, Gauge(_))) | None => MetricType::Gauge,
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

fn call_labels(key: &SeriesKey, item: &'static str) -> LabelPairs {
    labels(key, ["layer", "mount", item, ""])
}

fn labels(key: &SeriesKey, names: [&'static str; 4]) -> LabelPairs {
    let values = [&key.family, &key.group, &key.item, &key.detail];
    let pairs = names.into_iter().zip(values.map(ToString::to_string));
    pairs.filter(|(_, value)| !value.is_empty()).collect()
}

/// An enum's variant, spelt as in captures.
fn serialized_name(variant: &impl Serialize) -> String {
    let value = serde_json::to_value(variant).unwrap_or_default();
    value.as_str().unwrap_or_default().to_owned()
}
