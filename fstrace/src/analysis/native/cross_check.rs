//! Takes a session's intervals, and checks the probes' counts against those that the file system's
//! client keeps itself.
//!
//! The stats are never read at the very moments when tracing starts and ends. So the two must
//! agree only as far as the counts at those edges leave no doubt.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Serialize, Serializer};

use crate::analysis::Catalog;
use crate::counters::{Accumulator, Block};
use crate::fs::sources::ClientStatsRules;
use crate::model::{
    FileSystem, Interval, Layer, Mount, Op, Outcome, ProbeState, ProbeStatus, Reading, Span, Text,
    grow, sum,
};
use crate::units;

/// Bounds the counts that wait for the other side, in case that side has stopped counting.
const MOST_PENDING: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CrossCheck {
    pub host: Text,
    /// The mount's instance, or the server.
    pub target: Text,
    /// An operation, or `read_bytes` or `write_bytes`.
    pub op: &'static str,
    pub probes: u64,
    #[serde(flatten)]
    pub own: ClientCount,
    pub agreement: Agreement,
    pub reason: Option<&'static str>,
}

/// The client's own count. In JSON it is one field, named after what counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClientCount {
    pub counted_by: &'static str,
    pub count: u64,
}

impl Serialize for ClientCount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.counted_by, self.count)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Equal,
    /// They differ in a way that is known.
    Explained,
    /// They differ by no more than happened at the edges, where only one of them was counting.
    Unclear,
    Differs,
}

#[derive(Clone, Copy, Default)]
struct CheckedCount {
    all: u64,
    succeeded: u64,
    /// The successes in stretches of time that the other side covered whole.
    sure: u64,
}

/// A mount's instance or a server, and the index of a rule.
type CheckKey = (Text, usize);
type CheckedCounts = BTreeMap<CheckKey, CheckedCount>;

/// What the probes counted, or what the client did.
#[derive(Default)]
struct CheckedSide {
    /// The time that this side has counted in.
    covered: Option<Span>,
    totals: CheckedCounts,
    /// Counts wait here until the other side has got past their time.
    pending: Vec<(Span, CheckedCounts)>,
}

impl CheckedSide {
    fn add(&mut self, span: Span, counts: CheckedCounts) {
        for (key, calls) in &counts {
            let total = self.totals.entry(key.clone()).or_default();
            grow(&mut total.all, calls.all);
            grow(&mut total.succeeded, calls.succeeded);
        }
        if !counts.is_empty() && self.pending.len() < MOST_PENDING {
            self.pending.push((span, counts));
        }
    }

    /// `other` is the time that the other side has covered so far.
    fn settle(&mut self, other: Span) {
        let over = (self.pending).extract_if(.., |(span, _)| span.end_ns <= other.end_ns);
        let covered = over.filter(|(span, _)| span.start_ns >= other.start_ns);
        for (key, calls) in covered.flat_map(|(_, counts)| counts) {
            grow(
                &mut self.totals.entry(key).or_default().sure,
                calls.succeeded,
            );
        }
    }

    fn total(&self, key: &CheckKey) -> CheckedCount {
        self.totals.get(key).copied().unwrap_or_default()
    }
}

pub struct CrossChecker {
    host: Text,
    fs: FileSystem,
    stats: &'static ClientStatsRules,
    /// Gives the change of each single reading, where the report's accumulator sums them all.
    accumulator: Accumulator,
    instances: BTreeSet<Text>,
    untraced: BTreeSet<Op>,
    /// When the last of the probes was attached.
    attached_ns: u64,
    probes: CheckedSide,
    client: CheckedSide,
    /// Calls that the client may have counted, but the probes did not.
    lost: u64,
    in_flight: u64,
}

impl CrossChecker {
    pub fn new(host: Text, fs: FileSystem, stats: &'static ClientStatsRules) -> Self {
        Self {
            host,
            fs,
            stats,
            accumulator: Accumulator::default(),
            instances: BTreeSet::new(),
            untraced: BTreeSet::new(),
            attached_ns: 0,
            probes: CheckedSide::default(),
            client: CheckedSide::default(),
            lost: 0,
            in_flight: 0,
        }
    }

    pub fn learn(&mut self, probe: &ProbeState) {
        match probe.status {
            _ if (probe.fs, probe.layer) != (self.fs, self.stats.layer) => {}
            ProbeStatus::Attached => self.attached_ns = self.attached_ns.max(probe.time_ns),
            ProbeStatus::Unavailable | ProbeStatus::Off => {
                self.untraced.extend(probe.ops.iter().cloned())
            }
            ProbeStatus::Detached => {}
        }
    }

    pub fn add(&mut self, catalog: &Catalog, interval: &Interval, is_counted: bool) {
        let read_by = self.stats.read_by;
        for reading in interval.stats.iter().filter(|it| it.source == read_by) {
            self.add_reading(reading, is_counted);
        }
        if !is_counted {
            return;
        }
        let span = Span::of(interval);
        let traced = self.probes.covered.map_or(span, |it| it.joined(span));
        self.probes.covered = Some(traced);
        self.probes.add(span, self.probe_counts(catalog, interval));
        grow(&mut self.lost, interval.lost.total());
        self.in_flight = interval.in_flight.len() as u64;
        if let Some(read) = self.client.covered {
            self.probes.settle(read);
            let start_ns = traced.start_ns.max(self.attached_ns);
            self.client.settle(Span { start_ns, ..traced });
        }
    }

    fn add_reading(&mut self, reading: &Reading, is_counted: bool) {
        let (now, source) = (Span::new(reading.time_ns, 0), self.stats.source);
        let before = self.client.covered.filter(|_| is_counted);
        self.client.covered = Some(before.map_or(now, |read| read.joined(now)));
        let subjects = reading.samples.iter().map(|sample| &sample.subject);
        let mounts = subjects.filter(|subject| subject.source == source);
        (self.instances).extend(mounts.filter_map(|mount| mount.target.clone()));
        // What a mount counted between the last reading and its end is never read.
        if reading.gone.iter().any(|subject| subject.source == source) {
            self.probes.pending.clear();
        }
        let changes = self.accumulator.advance(std::slice::from_ref(reading));
        for change in changes.iter().filter(|_| is_counted) {
            self.client
                .add(change.span, self.client_counts(&change.blocks));
        }
    }

    /// Adds to `warnings` the differences that nothing explains.
    pub fn results(&self, warnings: &mut Vec<String>) -> Vec<CrossCheck> {
        let keys = self.probes.totals.keys().chain(self.client.totals.keys());
        let is_checked = |(instance, rule): &&CheckKey| {
            let is_untraced = |op: &&str| self.untraced.contains(&Op::new(op));
            self.attached_ns > 0
                && self.instances.contains(instance)
                && !self.stats.rules[*rule].ops.iter().any(is_untraced)
        };
        let keys = keys.sorted().dedup().filter(is_checked);
        let checks = keys.map(|key| self.check(key)).collect_vec();
        let differs = |it: &&CrossCheck| it.agreement == Agreement::Differs;
        for it in checks.iter().filter(differs) {
            warnings.push(format!(
                "{}: for {} on {} the probes counted {} but {} stats {}, which no known \
                 difference explains; were the stats cleared meanwhile?",
                it.host,
                it.op,
                it.target,
                it.probes,
                units::possessive(self.stats.name),
                it.own.count
            ));
        }
        checks
    }

    fn check(&self, key: &CheckKey) -> CrossCheck {
        let rule = &self.stats.rules[key.1];
        let (calls, client) = (self.probes.total(key), self.client.total(key));
        let own = client.all;
        let unseen = match sum([self.lost, self.in_flight]) {
            1.. if rule.counts_bytes => u64::MAX,
            calls => calls,
        };
        let reason = match own {
            _ if own > calls.all => rule.more,
            _ if own < calls.succeeded => rule.fewer,
            _ => (own < calls.all).then_some(self.stats.skips_failures),
        };
        let is_certain = client.sure > calls.all.saturating_add(unseen) || calls.sure > own;
        CrossCheck {
            host: self.host.clone(),
            target: key.0.clone(),
            op: rule.name,
            probes: calls.all,
            own: ClientCount {
                counted_by: self.stats.name,
                count: own,
            },
            agreement: match reason {
                _ if own == calls.all => Agreement::Equal,
                Some(_) => Agreement::Explained,
                None if is_certain => Agreement::Differs,
                None => Agreement::Unclear,
            },
            reason,
        }
    }

    fn probe_counts(&self, catalog: &Catalog, interval: &Interval) -> CheckedCounts {
        let mut counts = CheckedCounts::new();
        for (origin, row) in catalog.rows(interval) {
            let is_checked = |mount: &&Mount| mount.fs == self.fs && row.layer == self.stats.layer;
            let mount = origin.mount.filter(is_checked);
            let Some(instance) = mount.and_then(|mount| match row.layer {
                Layer::Rpc => row.target.as_ref(),
                _ => mount.instance.as_ref(),
            }) else {
                continue;
            };
            let rules = self.stats.rules.iter().enumerate();
            for (index, rule) in rules.filter(|(_, rule)| rule.ops.contains(&row.op.as_str())) {
                let amount = match rule.counts_bytes {
                    true => row.bytes,
                    false => row.count,
                };
                let calls = counts.entry((instance.clone(), index)).or_default();
                grow(&mut calls.all, amount);
                if row.outcome == Outcome::Ok {
                    grow(&mut calls.succeeded, amount);
                }
            }
        }
        counts
    }

    fn client_counts(&self, blocks: &[Block]) -> CheckedCounts {
        let mut counts = CheckedCounts::new();
        let source = self.stats.source;
        for block in blocks.iter().filter(|it| it.subject.source == source) {
            for (index, rule) in self.stats.rules.iter().enumerate() {
                let counters = rule.counters.iter().filter_map(|name| block.counter(name));
                let all =
                    sum(counters.filter_map(|c| if rule.counts_bytes { c.sum } else { c.count }));
                if let (Some(instance), 1..) = (&block.subject.target, all) {
                    let count = counts.entry((instance.clone(), index)).or_default();
                    grow(&mut count.all, all);
                    grow(&mut count.succeeded, all);
                }
            }
        }
        counts
    }
}
