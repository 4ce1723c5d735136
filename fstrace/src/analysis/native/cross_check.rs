//! Checks the probes' counts against those that Lustre's client keeps itself, in llite's stats.
//!
//! The stats are never read at the very moments when tracing starts and ends. So the two must
//! agree only as far as the counts at those edges leave no doubt.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::analysis::tally::{grow, sum};
use crate::analysis::{Catalog, Span};
use crate::counters::{Accumulator, Block, source};
use crate::model::{Interval, Layer, Op, Outcome, ProbeState, ProbeStatus, Reading, Text};

/// Probed operations, and the counters of llite that count the same calls.
struct Rule {
    name: &'static str,
    ops: &'static [&'static str],
    counters: &'static [&'static str],
    counts_bytes: bool,
    /// Why llite may count fewer than the calls that succeeded.
    fewer: Option<&'static str>,
    /// Why it may count more than all calls.
    more: Option<&'static str>,
}

impl Rule {
    const fn new(ops: &'static [&'static str], counters: &'static [&'static str]) -> Self {
        Self {
            name: ops[0],
            ops,
            counters,
            counts_bytes: false,
            fewer: None,
            more: None,
        }
    }

    const fn same(name: &'static [&'static str; 1]) -> Self {
        Self::new(name, name)
    }

    const fn bytes(op: &'static [&'static str], counter: &'static [&'static str]) -> Self {
        Self {
            name: counter[0],
            counts_bytes: true,
            ..Self::new(op, counter)
        }
    }

    const fn fewer(self, why: &'static str) -> Self {
        Self {
            fewer: Some(why),
            ..self
        }
    }

    const fn more(self, why: &'static str) -> Self {
        Self {
            more: Some(why),
            ..self
        }
    }
}

const FAILURES: &str = "llite skips most calls that fail";
const TINY: &str = "llite skips empty writes, and small ones into a page that is already dirty";
const QUEUED: &str = "asynchronous I/O returns before its bytes are known";

const RULES: [Rule; 24] = [
    Rule::new(&["read"], &["read_bytes"]).fewer("llite skips reads at the end of a file"),
    Rule::bytes(&["read"], &["read_bytes"]).more(QUEUED),
    Rule::new(&["write"], &["write_bytes"]).fewer(TINY),
    Rule::bytes(&["write"], &["write_bytes"])
        .fewer(TINY)
        .more(QUEUED),
    Rule::new(&["open", "create", "opendir"], &["open"])
        .fewer("llite skips opens that only look a name up, and those of the root"),
    Rule::same(&["close"]).fewer("llite skips the closing of the root"),
    Rule::new(&["create", "mknod"], &["mknod"]),
    Rule::same(&["fsync"]).more("a synchronous write or close syncs from inside"),
    Rule::same(&["getattr"]).more("Lustre gets attributes from inside other calls too"),
    Rule::new(&["setattr"], &["setattr", "truncate"])
        .more("Lustre sets attributes from inside other calls too"),
    Rule::same(&["readdir"]),
    Rule::same(&["mkdir"]),
    Rule::same(&["rmdir"]),
    Rule::same(&["unlink"]),
    Rule::same(&["rename"]),
    Rule::same(&["link"]),
    Rule::same(&["symlink"]),
    Rule::same(&["statfs"]),
    Rule::same(&["mmap"]),
    Rule::same(&["getxattr"])
        .more("the kernel asks for attributes from inside other calls")
        .fewer("llite answers some of its own attributes without counting"),
    Rule::new(&["setxattr", "removexattr"], &["setxattr", "removexattr"])
        .more("attributes are set from inside other calls too"),
    Rule::same(&["listxattr"]),
    Rule::new(&["lock"], &["flock"]).more("llite counts a lock twice from 2.17 on"),
    Rule::new(&["fault"], &["page_fault"]).fewer("llite skips faults that are tried again"),
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CrossCheck {
    pub host: Text,
    /// The llite instance.
    pub target: Text,
    /// An operation, or `read_bytes` or `write_bytes`.
    pub op: &'static str,
    pub probes: u64,
    pub llite: u64,
    pub agreement: Agreement,
    pub reason: Option<&'static str>,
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

impl CrossCheck {
    pub fn warning(&self) -> Option<String> {
        let Self {
            host,
            target,
            op,
            probes,
            llite,
            ..
        } = self;
        (self.agreement == Agreement::Differs).then(|| {
            format!(
                "{host}: for {op} on {target} the probes counted {probes} but llite's stats {llite}, \
                 which no known difference explains; were the stats cleared meanwhile?"
            )
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Calls {
    all: u64,
    succeeded: u64,
}

/// By instance and the index of the rule.
type Counts<T> = BTreeMap<(Text, usize), T>;

/// Counts wait in the `pending` ones until it is known that the other side covered their time.
pub struct CrossChecker {
    host: Text,
    accumulator: Accumulator,
    instances: BTreeSet<Text>,
    untraced: BTreeSet<Op>,
    /// From when all probes were attached, to the end of the last interval.
    traced: Option<Span>,
    attached_ns: u64,
    /// From the first reading to the last.
    read: Option<Span>,
    probes: Counts<Calls>,
    /// Successes of the intervals that lie wholly between two readings.
    probes_sure: Counts<u64>,
    probes_pending: Vec<(Span, Counts<Calls>)>,
    llite: Counts<u64>,
    /// What was counted between readings that both lie in the traced time.
    llite_sure: Counts<u64>,
    llite_pending: Vec<(Span, Counts<u64>)>,
    /// Calls that llite may have counted, but the probes did not.
    lost: u64,
    in_flight: u64,
}

/// Intervals that no reading has followed for so long are not waited for any more.
const MOST_PENDING: usize = 1000;

impl CrossChecker {
    pub fn new(host: Text) -> Self {
        Self {
            host,
            accumulator: Accumulator::default(),
            instances: BTreeSet::new(),
            untraced: BTreeSet::new(),
            traced: None,
            attached_ns: 0,
            read: None,
            probes: Counts::new(),
            probes_sure: Counts::new(),
            probes_pending: Vec::new(),
            llite: Counts::new(),
            llite_sure: Counts::new(),
            llite_pending: Vec::new(),
            lost: 0,
            in_flight: 0,
        }
    }

    pub fn learn(&mut self, probe: &ProbeState) {
        match probe.status {
            _ if (probe.fs, probe.layer) != (crate::fs::lustre::LUSTRE, Layer::Vfs) => {}
            ProbeStatus::Attached => self.attached_ns = self.attached_ns.max(probe.time_ns),
            ProbeStatus::Unavailable | ProbeStatus::Off => {
                self.untraced.extend(probe.ops.iter().cloned())
            }
            ProbeStatus::Detached => {}
        }
    }

    pub fn add(&mut self, catalog: &Catalog, interval: &Interval, is_counted: bool) {
        let is_llite =
            |reading: &&Reading| reading.source == crate::fs::lustre::sources::CLIENT.name;
        for reading in interval.stats.iter().filter(is_llite) {
            self.add_reading(reading, is_counted);
        }
        if !is_counted {
            return;
        }
        let span = Span::of(interval);
        self.traced = Some(self.traced.map_or(span, |traced| traced.joined(span)));
        grow(&mut self.lost, interval.lost.total());
        self.in_flight = interval.in_flight.len() as u64;
        let counts = probe_counts(catalog, interval);
        for (key, calls) in &counts {
            let total = self.probes.entry(key.clone()).or_default();
            grow(&mut total.all, calls.all);
            grow(&mut total.succeeded, calls.succeeded);
        }
        if !counts.is_empty() && self.probes_pending.len() < MOST_PENDING {
            self.probes_pending.push((span, counts));
        }
        self.settle();
    }

    fn add_reading(&mut self, reading: &Reading, is_counted: bool) {
        self.accumulator.add(reading);
        let now = Span::new(reading.time_ns, 0);
        let before = self.read.filter(|_| is_counted);
        self.read = Some(before.map_or(now, |read| read.joined(now)));
        let samples = reading
            .samples
            .iter()
            .filter(|s| s.subject.source == source::LLITE);
        self.instances
            .extend(samples.filter_map(|sample| sample.subject.target.clone()));
        // What a mount counted between the last reading and its end is never read.
        if reading
            .gone
            .iter()
            .any(|subject| subject.source == source::LLITE)
        {
            self.probes_pending.clear();
        }
        for change in self.accumulator.take().into_iter().filter(|_| is_counted) {
            let counts = llite_counts(&change.blocks);
            for (key, count) in &counts {
                grow(self.llite.entry(key.clone()).or_default(), *count);
            }
            let start_ns = change.span.start_ns;
            self.llite_pending.push((Span { start_ns, ..now }, counts));
        }
    }

    fn settle(&mut self) {
        let (Some(mut traced), Some(read)) = (self.traced, self.read) else {
            return;
        };
        traced.start_ns = traced.start_ns.max(self.attached_ns);
        let over = self
            .probes_pending
            .extract_if(.., |(span, _)| span.end_ns <= read.end_ns);
        for (_, counts) in over.filter(|(span, _)| span.start_ns >= read.start_ns) {
            for (key, calls) in counts {
                grow(self.probes_sure.entry(key).or_default(), calls.succeeded);
            }
        }
        let over = self
            .llite_pending
            .extract_if(.., |(span, _)| span.end_ns <= traced.end_ns);
        for (_, counts) in over.filter(|(span, _)| span.start_ns >= traced.start_ns) {
            for (key, count) in counts {
                grow(self.llite_sure.entry(key).or_default(), count);
            }
        }
    }

    pub fn results(&self) -> Vec<CrossCheck> {
        let keys: BTreeSet<_> = self.probes.keys().chain(self.llite.keys()).collect();
        let is_checked = |(instance, rule): &&(Text, usize)| {
            let is_untraced = |op: &&str| self.untraced.contains(&Op::new(op));
            self.attached_ns > 0
                && self.instances.contains(instance)
                && !RULES[*rule].ops.iter().any(is_untraced)
        };
        keys.into_iter()
            .filter(is_checked)
            .map(|key| self.check(key))
            .collect()
    }

    fn check(&self, key: &(Text, usize)) -> CrossCheck {
        let rule = &RULES[key.1];
        let count = |counts: &Counts<u64>| counts.get(key).copied().unwrap_or(0);
        let (calls, llite) = (
            self.probes.get(key).copied().unwrap_or_default(),
            count(&self.llite),
        );
        let unseen = match sum([self.lost, self.in_flight]) {
            1.. if rule.counts_bytes => u64::MAX,
            calls => calls,
        };
        let (reason, is_certain) = if llite > calls.all {
            (
                rule.more,
                count(&self.llite_sure) > calls.all.saturating_add(unseen),
            )
        } else if llite < calls.succeeded {
            (rule.fewer, count(&self.probes_sure) > llite)
        } else {
            ((llite < calls.all).then_some(FAILURES), false)
        };
        CrossCheck {
            host: self.host.clone(),
            target: key.0.clone(),
            op: rule.name,
            probes: calls.all,
            llite,
            agreement: match reason {
                _ if llite == calls.all => Agreement::Equal,
                Some(_) => Agreement::Explained,
                None if is_certain => Agreement::Differs,
                None => Agreement::Unclear,
            },
            reason,
        }
    }
}

fn probe_counts(catalog: &Catalog, interval: &Interval) -> Counts<Calls> {
    let mut counts = Counts::<Calls>::new();
    for row in interval.rows.iter().filter(|row| row.layer == Layer::Vfs) {
        let mount = catalog.origin(row.owner, Some(row.mount)).mount;
        let mount = mount.filter(|mount| mount.fs == crate::fs::lustre::LUSTRE);
        let Some(instance) = mount.and_then(|mount| mount.instance.as_ref()) else {
            continue;
        };
        let rules = RULES.iter().enumerate();
        for (index, rule) in rules.filter(|(_, rule)| rule.ops.contains(&row.op.as_str())) {
            let amount = if rule.counts_bytes {
                row.bytes
            } else {
                row.count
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

fn llite_counts(blocks: &[Block]) -> Counts<u64> {
    let mut counts = Counts::new();
    for block in blocks
        .iter()
        .filter(|block| block.subject.source == source::LLITE)
    {
        for (index, rule) in RULES.iter().enumerate() {
            let counters = rule.counters.iter().filter_map(|name| block.counter(name));
            let amount =
                sum(counters.filter_map(|c| if rule.counts_bytes { c.sum } else { c.count }));
            if let (Some(instance), 1..) = (&block.subject.target, amount) {
                counts.insert((instance.clone(), index), amount);
            }
        }
    }
    counts
}
