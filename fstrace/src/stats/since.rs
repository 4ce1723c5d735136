//! The change between two snapshots.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use anyhow::{Result, ensure};

use super::Snapshot;
use super::alignment::align;
use super::collection::KEPT_APART;
use crate::counters::Block;
use crate::counters::continuity::{Earlier, Start, dips, is_date, start_of};
use crate::counters::series::Series;
use crate::model::{Basis, Subject, Text, Window};

/// Files that were written closer together than this were copied, not read, at those times.
const LEAST_FILE_GAP: Duration = Duration::from_secs(1);

/// The newest time that the counters of each host tell.
type Clocks = HashMap<Option<Text>, u64>;

impl Snapshot {
    /// Makes this hold only what changed since `old`.
    pub fn subtract(&mut self, mut old: Self) -> Result<()> {
        if self.warnings.iter().any(|it| it.starts_with(KEPT_APART)) {
            old.warnings.retain(|it| !it.starts_with(KEPT_APART));
        }
        self.warnings.append(&mut old.warnings);
        self.failures.append(&mut old.failures);
        self.warnings.extend(align(&mut old.blocks, &self.blocks));
        keep_newer(&mut self.series, &old.series);
        // job_stats tells an earlier time than the others, so both sides go by the same sources.
        let (then, now) = (
            clocks(&old.blocks, &self.blocks),
            clocks(&self.blocks, &old.blocks),
        );
        let read_ns = old.blocks.iter().filter_map(|block| block.read_ns).max();
        let file_gap = (self.written.zip(old.written))
            .and_then(|(now, then)| now.duration_since(then).ok())
            .filter(|gap| *gap >= LEAST_FILE_GAP)
            .and_then(|gap| u64::try_from(gap.as_nanos()).ok());
        // Of a series, the last bucket stays.
        let by_subject = old.blocks.into_iter().map(|b| (b.subject.clone(), b));
        let earlier = Earlier {
            blocks: by_subject.collect(),
            read_ns,
            complete: false,
        };
        let has_totals = |b: &Block| b.subject.window == Some(Window::Cumulative);
        let has_totals = self.blocks.iter().any(has_totals);
        let (mut unmatched, mut untimed) = (Vec::new(), false);
        let (mut went_back, mut all_fell) = (false, None);
        for block in std::mem::take(&mut self.blocks) {
            let before = earlier.blocks.get(&block.subject);
            if block.time_ns.is_some() || block.subject.window == Some(Window::Interval) {
                // These are changes already. Gluster's own interval is not the one asked for.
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
            let basis = earlier.basis(&block, None);
            if basis == Basis::Baseline && block.counters.iter().any(|c| c.accumulates()) {
                unmatched.push(block.subject);
                continue;
            }
            // A job table's time also goes back when its latest job is cleared.
            went_back |= is_older;
            if before.is_some() && block.counters.iter().any(|c| c.accumulates()) {
                all_fell = Some(all_fell.unwrap_or(true) && basis == Basis::Zero);
            }
            let before = before.filter(|_| basis == Basis::Continued);
            let gap = own_gap(&block, before).or(host_gap);
            let change = change(block, before, gap.or(file_gap));
            untimed |= gap.is_none() && change.counters.iter().any(|c| c.accumulates());
            self.blocks.push(change);
        }
        if went_back || all_fell == Some(true) {
            let text = "the counters have gone back, as after a restart; if those that --since \
                        names are the newer ones, name the older with --since";
            self.warnings.push(text.to_owned());
        }
        self.warn_of(&unmatched, untimed, file_gap);
        Ok(())
    }

    fn warn_of(&mut self, unmatched: &[Subject], untimed: bool, file_gap: Option<u64>) {
        if let [first, rest @ ..] = unmatched {
            let names = [&first.host, &first.target, &first.job];
            let name: String = names
                .into_iter()
                .flatten()
                .map(|n| format!(" {n}"))
                .collect();
            let others = match rest.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            self.warnings.push(format!(
                "left out, as --since has nothing to compare them with: {}{name}{others}",
                first.source
            ));
        }
        if untimed {
            self.warnings
                .push(match file_gap.map(Duration::from_nanos) {
                    Some(gap) => format!(
                        "some counters tell no time, so their rates rest on when the files were \
                     written, {gap:.1?} apart"
                    ),
                    None => "some counters tell no time, so their rates are unknown".into(),
                });
        }
    }
}

/// Buckets are changes already.
fn keep_newer(series: &mut Vec<Series>, old: &[Series]) {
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

fn clocks(blocks: &[Block], others: &[Block]) -> Clocks {
    let shared: HashSet<_> = others.iter().map(|block| &block.subject.source).collect();
    let mut clocks = Clocks::new();
    for block in blocks
        .iter()
        .filter(|it| shared.contains(&it.subject.source))
    {
        if let Some(read_ns) = block.read_ns {
            let newest = clocks.entry(block.subject.host.clone()).or_default();
            *newest = read_ns.max(*newest);
        }
    }
    clocks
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

fn change(block: Block, before: Option<&Block>, length_ns: Option<u64>) -> Block {
    let changes = block.counters.iter().filter_map(|counter| {
        match before.map_or(Start::Zero, |before| start_of(counter, before)) {
            Start::At(earlier) if dips(&block.subject) && counter.fell_from(earlier) => None,
            Start::At(earlier) => Some(counter.since(Some(earlier))),
            Start::Zero => Some(counter.since(None)),
            Start::Unknown => None,
        }
    });
    Block {
        counters: changes.filter(|change| !change.is_idle()).collect(),
        length_ns,
        started_ns: None,
        read_ns: None,
        ..block
    }
}
