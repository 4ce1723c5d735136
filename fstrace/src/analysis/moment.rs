//! A stream of records as intervals that each stand alone, for the views that move with time.

use std::collections::{BTreeMap, BTreeSet};

use super::{Blocked, Catalog, Groups, Key, Line, Origin, Query, Report, Reporter};
use crate::model::{Header, InFlight, Interval, Outcome, Record, Row, grow, sum};

/// One interval, after the filter.
pub struct Moment {
    /// Knows the mounts, and the owners that the interval names.
    pub catalog: Catalog,
    /// Of the calls in flight, it holds only those that are slow already.
    pub interval: Interval,
    /// Of this interval alone, without rows or native counters.
    pub report: Report,
}

pub struct Moments {
    reporter: Reporter,
    header: Header,
}

impl Moments {
    /// None if the filter leaves out this host.
    pub fn new(header: &Header, query: &Query) -> Option<Self> {
        let mut reporter = Reporter::new(query.clone());
        reporter.begin("", header).then(|| Self {
            reporter,
            header: header.clone(),
        })
    }

    /// Gives a moment for each interval in the query's window.
    pub fn push(&mut self, mut record: Record) -> Option<Moment> {
        if let Record::Interval(interval) = &mut record {
            interval.stats.clear();
        }
        let mut counted = None;
        self.reporter
            .push_watched(record, |catalog, interval, is_counted| {
                counted = is_counted
                    .then(|| (excerpt(catalog, &self.header, interval), interval.clone()));
            });
        let (catalog, mut interval) = counted?;
        (interval.in_flight).retain(|call| call.age_ns >= self.header.slow_ns || call.at_least);
        let report = Report {
            rows: Vec::new(),
            ..self.reporter.report()
        };
        self.reporter.restart();
        Some(Moment {
            catalog,
            interval,
            report,
        })
    }
}

fn excerpt(catalog: &Catalog, header: &Header, interval: &Interval) -> Catalog {
    let mut excerpt = Catalog::new(header.host.clone());
    for mount in catalog.mounts() {
        excerpt.learn(&Record::Mount(mount.clone()));
    }
    let ended = interval.rows.iter().map(|row| row.owner);
    let running = interval.in_flight.iter().map(|call| call.owner);
    for id in ended.chain(running).collect::<BTreeSet<_>>() {
        excerpt.learn(&Record::Owner(catalog.origin(id, None).owner.clone()));
    }
    excerpt
}

/// A group's calls that ended, and those that are blocked. In a hang there are only the latter.
pub struct Activity {
    pub key: Key,
    pub line: Option<Line>,
    pub blocked: u64,
    /// How long the blocked calls waited within the moments.
    blocked_ns: u64,
}

impl Moment {
    /// In every layer, the oldest first.
    pub fn blocked(&self) -> Vec<Blocked> {
        let calls = self.interval.in_flight.iter();
        let mut calls: Vec<_> = calls
            .map(|call| Blocked::new(&self.catalog, call))
            .collect();
        calls.sort_by_key(|call| std::cmp::Reverse(call.age_ns));
        calls
    }
}

/// The groups of `query` among the calls that `admits`, the one that waited longest first.
pub fn activity(
    moments: &[&Moment],
    query: &Query,
    admits: impl Fn(Origin, &Row) -> bool,
) -> Vec<Activity> {
    let length_ns = sum(moments.iter().map(|moment| moment.interval.length_ns));
    // A job that waits outside its calls must not look idle.
    let counts = |origin: Origin, row: &Row| {
        let top = origin.top_layer();
        (query.shows(row.layer, Some(&row.op), top) || query.hides_wait(row, top))
            && admits(origin, row)
    };
    let mut groups = Groups::default();
    for moment in moments {
        for row in &moment.interval.rows {
            let origin = moment.catalog.origin(row.owner, Some(row.mount));
            if counts(origin, row) {
                groups.add_any(query, origin, row);
            }
        }
    }
    let idle = |key: &Key| Activity {
        key: key.clone(),
        line: None,
        blocked: 0,
        blocked_ns: 0,
    };
    // A user's name is no part of what tells groups apart.
    let nameless = |key: &Key| Key {
        user: key.user.as_ref().map(|_| None),
        ..key.clone()
    };
    let mut all = BTreeMap::new();
    for line in groups.lines(query, |_| length_ns) {
        let entry = all.entry(nameless(&line.key)).or_insert(idle(&line.key));
        entry.line = Some(line);
    }
    if let Some(last) = moments.last() {
        for call in &last.interval.in_flight {
            let (origin, row) = (last.catalog.origin(call.owner, call.mount), as_row(call));
            if counts(origin, &row) {
                let key = Key::new(&query.by, origin, &row);
                let entry = all.entry(key).or_insert_with_key(idle);
                entry.blocked += 1;
                grow(&mut entry.blocked_ns, call.age_ns.min(length_ns));
            }
        }
    }
    let mut all: Vec<_> = all.into_values().collect();
    all.sort_by_key(|group| {
        let ended_ns = group.line.as_ref().map_or(0, |line| line.figures.total_ns);
        (
            group.key.layer,
            std::cmp::Reverse(sum([ended_ns, group.blocked_ns])),
        )
    });
    all
}

/// A row of no calls, which has the keys of `call`.
fn as_row(call: &InFlight) -> Row {
    Row {
        owner: call.owner,
        mount: call.mount.unwrap_or(crate::model::MountId(0)),
        layer: call.layer,
        op: call.op.clone(),
        target: call.target.clone(),
        outcome: Outcome::Ok,
        count: 0,
        bytes: 0,
        total_ns: 0,
        min_ns: 0,
        max_ns: 0,
        buckets: Vec::new(),
    }
}
