//! Takes a report, and tells what its captures cover as a whole, and what they do not.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::analysis::{NotTraced, Report};
use crate::model::{FileSystem, Layer, Op, Span};

/// All that was not traced in one layer for one reason.
pub struct CoverageGap<'a> {
    pub fs: FileSystem,
    pub layer: Layer,
    pub reason: &'a str,
    /// Empty where the whole layer is meant.
    pub ops: BTreeSet<&'a Op>,
    /// The hosts that have the gap, or `None` if all do.
    pub only_on: Option<Vec<&'a str>>,
    /// When the gap lasted, or `None` if for nearly all the time.
    pub only_during: Option<Span>,
}

impl Report {
    /// The captures' hosts, sorted and distinct.
    pub fn hosts(&self) -> Vec<&str> {
        let hosts: BTreeSet<_> = self.captures.iter().map(|it| it.host.as_str()).collect();
        hosts.into_iter().collect()
    }

    pub fn has_several_hosts(&self) -> bool {
        self.hosts().len() > 1
    }

    /// Whether any probe was attached.
    pub fn is_traced(&self) -> bool {
        self.captures.iter().any(|it| !it.traced.is_empty())
    }

    /// The lowest of the captures' thresholds for a slow call.
    pub fn slow_threshold_ns(&self) -> u64 {
        self.captures.iter().map(|it| it.slow_ns).min().unwrap_or(0)
    }

    /// How many calls were slow at least and at most, whether listed or not.
    pub fn slow_count(&self) -> RangeInclusive<u64> {
        let all = |omitted: u64| omitted.saturating_add(self.slow.len() as u64);
        all(self.slow_omitted_at_least)..=all(self.slow_omitted)
    }

    pub fn coverage_gaps(&self) -> Vec<CoverageGap<'_>> {
        let mut alike = BTreeMap::<_, Vec<&NotTraced>>::new();
        for gap in &self.not_traced {
            let key = (gap.fs, gap.layer, &gap.reason);
            alike.entry(key).or_default().push(gap);
        }
        let gaps = alike.into_iter().map(|((fs, layer, reason), gaps)| {
            let hosts: BTreeSet<_> = gaps.iter().map(|gap| gap.host.as_str()).collect();
            let spans = gaps.iter().map(|gap| Span {
                start_ns: gap.start_ns,
                end_ns: gap.end_ns,
            });
            let is_partial = |span: &Span| span.length_ns() < self.duration_ns / 20 * 19;
            CoverageGap {
                fs,
                layer,
                reason,
                ops: gaps.iter().filter_map(|gap| gap.op.as_ref()).collect(),
                only_on: (hosts.len() < self.hosts().len()).then(|| Vec::from_iter(hosts)),
                only_during: spans.reduce(Span::joined).filter(is_partial),
            }
        });
        gaps.collect()
    }
}
