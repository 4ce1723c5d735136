//! How GPFS's own counters behave.

use crate::counters::rules::{CounterRules, SeriesRules, SubjectRules, TargetNaming};

pub const MMPERFMON: &str = "gpfs.mmperfmon";
pub const MMPMON: &str = "gpfs.mmpmon";

pub static COUNTERS: CounterRules = CounterRules {
    sources: &[
        SubjectRules {
            series: Some(SeriesRules {
                sums_bytes: |metric| {
                    metric.contains("bytes") || matches!(metric, "net_r" | "net_s")
                },
                counts_calls: |metric| metric.ends_with("_ops") || metric.ends_with("_calls"),
                chart_label: "subsystem",
                curve_labels: &["fs", "path"],
            }),
            ..SubjectRules::of(MMPERFMON)
        },
        SubjectRules::of(MMPMON).with_targets(TargetNaming::PerNode),
    ],
    ..CounterRules::PLAIN
};
