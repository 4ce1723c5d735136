//! Takes two snapshots, and gives the change between them, with the time that it took.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{KEPT_APART, Snapshot, alignment::align};
use crate::counters::difference::{EarlierReading, is_date};
use crate::counters::{Block, INPUT, RuleSet, series::MetricSeries};
use crate::model::{Basis, Counter, Subject, Text, Window};

/// Files whose modification times are closer than this are taken to be copies, whose times do not
/// tell when the counters were read.
const LEAST_FILE_GAP: Duration = Duration::from_secs(1);

impl Snapshot {
    /// Makes this hold only what changed since `old`.
    pub fn keep_change_since(&mut self, mut old: Self, rules: RuleSet) -> Result<()> {
        if self.warnings.iter().any(|it| it.starts_with(KEPT_APART)) {
            old.warnings.retain(|it| !it.starts_with(KEPT_APART));
        }
        self.warnings.append(&mut old.warnings);
        self.failures.append(&mut old.failures);
        self.warnings
            .extend(align(&mut old.blocks, &self.blocks, rules));
        keep_newer(&mut self.series, &old.series);
        // A table of jobs has an earlier time than other sources, so both clocks are taken from the
        // sources that both sides have.
        let then = clocks(&old.blocks, &self.blocks);
        let now = clocks(&self.blocks, &old.blocks);
        let read_ns = old.blocks.iter().filter_map(|block| block.read_ns).max();
        let file_gap = (self.written.zip(old.written))
            .and_then(|(now, then)| now.duration_since(then).ok())
            .filter(|gap| *gap >= LEAST_FILE_GAP)
            .and_then(|gap| u64::try_from(gap.as_nanos()).ok());
        // Of the buckets of one subject, the map keeps only the last.
        let by_subject = old.blocks.into_iter().map(|b| (b.subject.clone(), b));
        let earlier = EarlierReading {
            blocks: by_subject.collect(),
            read_ns,
            is_complete: false,
        };
        let age_gaps = age_gaps(&earlier, &self.blocks, rules);
        let has_totals = |b: &Block| b.subject.window == Some(Window::Cumulative);
        let has_totals = self.blocks.iter().any(has_totals);
        let (mut unmatched, mut untimed) = (Vec::new(), false);
        let (mut went_back, mut all_fell) = (false, None);
        for block in std::mem::take(&mut self.blocks) {
            let before = earlier.blocks.get(&block.subject);
            if block.time_ns.is_some() || block.subject.window == Some(Window::Interval) {
                // Buckets and interval windows are changes already. A source's own interval is not
                // the one asked for, so it is kept only if there are no totals to subtract.
                let is_newer = block.time_ns > before.and_then(|before| before.time_ns);
                if is_newer || (block.time_ns.is_none() && !has_totals) {
                    self.blocks.push(block);
                }
                continue;
            }
            let times = before.and_then(|before| before.read_ns.zip(block.read_ns));
            let is_older = times.is_some_and(|(then, now)| is_date(now) && now < then);
            ensure!(
                block.counters.is_empty() || !is_older,
                "the counters that --since names are the newer ones; name the older with --since"
            );
            let host = &block.subject.host;
            let host_gap = (now.get(host).zip(then.get(host)))
                .and_then(|(now, then)| now.checked_sub(*then).filter(|gap| *gap > 0));
            let rules = rules.of(&block.subject.source);
            let age_gap = age_gaps.get(&reading_of(&block)).copied();
            let basis = earlier.basis(&block, age_gap, rules);
            let accumulates = block.counters.iter().any(Counter::accumulates);
            if basis == Basis::Baseline && accumulates {
                unmatched.push(block.subject);
                continue;
            }
            // A job table's time also goes back when its latest job is cleared.
            went_back |= is_older;
            if before.is_some() && accumulates {
                all_fell = Some(all_fell.unwrap_or(true) && basis == Basis::Zero);
            }
            let before = before.filter(|_| basis == Basis::Continued);
            let gap = own_gap(&block, before).or(age_gap).or(host_gap);
            let changes = block.changes(before, rules).filter(|it| !it.is_idle());
            let counters: Vec<_> = changes.collect();
            untimed |= gap.is_none() && counters.iter().any(Counter::accumulates);
            self.blocks.push(Block {
                counters,
                length_ns: gap.or(file_gap),
                started_ns: None,
                read_ns: None,
                ..block
            });
        }
        if went_back || all_fell == Some(true) {
            let text = "the counters have gone back, as after a restart; if those that --since \
                        names are the newer ones, name the older with --since";
            self.warnings.push(text.to_owned());
        }
        self.warnings.extend(warn_of_unpaired(&unmatched));
        self.warnings
            .extend(untimed.then(|| warn_of_untimed(file_gap)));
        Ok(())
    }
}

fn warn_of_unpaired(subjects: &[Subject]) -> Option<String> {
    let (first, rest) = subjects.split_first()?;
    let names = [&first.host, &first.target, &first.job].into_iter();
    let name: String = names.flatten().map(|it| format!(" {it}")).collect();
    let others = match rest.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let source = &first.source;
    Some(format!(
        "left out, as --since has nothing to compare them with: {source}{name}{others}"
    ))
}

fn warn_of_untimed(file_gap: Option<u64>) -> String {
    match file_gap.map(Duration::from_nanos) {
        Some(gap) => format!(
            "some counters tell no time, so their rates rest on when the files were written, \
             {gap:.1?} apart"
        ),
        None => "some counters tell no time, so their rates are unknown".into(),
    }
}

/// Buckets are changes already, so those that end after the old ones are kept as they are.
fn keep_newer(series: &mut Vec<MetricSeries>, old: &[MetricSeries]) {
    let mut ends = HashMap::<&Subject, u64>::new();
    for series in old {
        let end_ns = ends.entry(&series.subject).or_default();
        *end_ns = series.buckets.last().map_or(0, |it| it.end_ns).max(*end_ns);
    }
    series.retain_mut(|series| {
        let end_ns = ends.get(&series.subject).copied();
        series.buckets.retain(|bucket| Some(bucket.end_ns) > end_ns);
        !series.buckets.is_empty()
    });
}

/// Each host's latest reading time, among the sources that `others` has too.
fn clocks(blocks: &[Block], others: &[Block]) -> HashMap<Option<Text>, u64> {
    let shared: HashSet<_> = others.iter().map(|block| &block.subject.source).collect();
    let mut clocks = HashMap::new();
    for block in blocks {
        if let Some(read_ns) = block.read_ns
            && shared.contains(&block.subject.source)
        {
            let newest = clocks.entry(block.subject.host.clone()).or_default();
            *newest = read_ns.max(*newest);
        }
    }
    clocks
}

/// What the blocks of one reading of one source on one node have in common.
fn reading_of(block: &Block) -> Subject {
    let Subject {
        source,
        host,
        labels,
        ..
    } = &block.subject;
    Subject {
        source: source.clone(),
        host: host.clone(),
        labels: labels.iter().filter(|(name, _)| *name == INPUT).collect(),
        ..Subject::default()
    }
}

/// The time between two readings whose only clock is their subjects' ages. A subject that began
/// anew has aged less than the others.
fn age_gaps(earlier: &EarlierReading, blocks: &[Block], rules: RuleSet) -> HashMap<Subject, u64> {
    let timed = blocks
        .iter()
        .filter(|it| rules.of(&it.subject.source).is_timed_by_age);
    let gaps = timed.filter_map(|block| {
        let before = earlier.blocks.get(&block.subject)?;
        Some((reading_of(block), own_gap(block, Some(before))?))
    });
    gaps.into_grouping_map().max()
}

/// The time since `before`, as the block itself tells it. A job's time is that of its last
/// request, not that of the reading.
fn own_gap(block: &Block, before: Option<&Block>) -> Option<u64> {
    match (block.read_ns, before) {
        _ if block.subject.job_table().is_some() => None,
        (Some(now), Some(before)) => now.checked_sub(before.read_ns?),
        (Some(_), None) => None,
        (None, Some(before)) => block.length_ns?.checked_sub(before.length_ns?),
        (None, None) => block.length_ns,
    }
}
