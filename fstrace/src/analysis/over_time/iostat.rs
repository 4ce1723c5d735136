//! Takes one interval, and gives its calls by mount, as reads, writes, metadata and the rest.

use std::collections::HashMap;

use itertools::{Itertools, iproduct};
use serde::Serialize;

use crate::analysis::{Activity, By, GroupKey, IntervalReport, NotTraced, Query, activity};
use crate::model::{Choice, Direction, Layer, Mount, Op, OpClass, Operation, per_second};

const CLASSES: [&str; 5] = ["read", "write", "metadata", OTHER, TOTAL];
const OTHER: &str = "other";
const TOTAL: &str = "total";

/// Serialised, it is a line of `iostat --format json`.
#[derive(Serialize)]
pub struct Iostat {
    pub start_ns: u64,
    pub length_ns: u64,
    /// For each group its classes, and then its total.
    pub rows: Vec<IostatRow>,
    /// The calls lost on the whole node.
    pub lost: u64,
    pub not_traced: Vec<NotTraced>,
}

#[derive(Serialize)]
pub struct IostatRow {
    #[serde(flatten)]
    pub key: GroupKey,
    pub class: &'static str,
    pub count: u64,
    pub errors: u64,
    pub bytes: u64,
    pub per_second: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub mean_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub blocked: u64,
}

impl Iostat {
    /// Groups by mount, and by the keys of `query`, among which `op` must not be.
    pub fn new(mut latest: IntervalReport, query: &Query) -> Self {
        // Scripts add these rows up, and asynchronous calls are in the top layer already.
        if query.filter.layers == Choice::Default {
            let interval = &mut latest.interval;
            interval.rows.retain(|row| row.layer != Layer::Aio);
            interval.in_flight.retain(|call| call.layer != Layer::Aio);
        }
        for row in &mut latest.interval.rows {
            row.op = class(&row.op);
            // Writeback moves the very bytes that a write did.
            if !matches!(row.op.as_str(), "read" | "write") {
                row.bytes = 0;
            }
        }
        for call in &mut latest.interval.in_flight {
            call.op = class(&call.op);
        }
        let grouped = |more: &[By]| {
            let mut query = query.clone();
            query.by = [&[By::Mount, By::Fs], &query.by[..], more].concat();
            activity(&[&latest], &query, |_| true)
        };
        let (totals, parts) = (grouped(&[]), grouped(&[By::Op]));
        let mut keys: Vec<_> = totals.iter().map(|total| total.key.clone()).collect();
        if query.by.is_empty() {
            keys.extend(idle_mounts(&latest, query, &keys));
        }
        keys.sort_by(|a, b| (&a.mount, a.layer).cmp(&(&b.mount, b.layer)));

        let length_ns = latest.interval.length_ns;
        let found: HashMap<_, _> = (totals.iter().chain(&parts).map(|it| (&it.key, it))).collect();
        let rows = iproduct!(&keys, CLASSES).map(|(key, class)| {
            let op = (class != TOTAL).then(|| Op::new(class));
            let activity = found.get(&GroupKey { op, ..key.clone() }).copied();
            IostatRow::new(key, class, activity, length_ns)
        });
        Self {
            start_ns: latest.interval.start_ns,
            length_ns,
            rows: rows.collect(),
            lost: latest.report.lost.total(),
            not_traced: latest.report.not_traced,
        }
    }
}

impl IostatRow {
    fn new(
        key: &GroupKey,
        class: &'static str,
        activity: Option<&Activity>,
        length_ns: u64,
    ) -> Self {
        let figures = activity.and_then(|it| Some(&it.line.as_ref()?.figures));
        let (count, errors, bytes) =
            figures.map_or((0, 0, 0), |it| (it.count, it.errors, it.bytes));
        Self {
            key: key.clone(),
            class,
            count,
            errors,
            bytes,
            per_second: per_second(count, length_ns),
            bytes_per_second: per_second(bytes, length_ns),
            mean_ns: figures.map(|figures| figures.mean_ns),
            p99_ns: figures.and_then(|figures| figures.p99_ns),
            blocked: activity.map_or(0, |activity| activity.blocked),
        }
    }
}

/// The traced mounts without calls. Where no probe is attached, a lack of calls means nothing.
fn idle_mounts(latest: &IntervalReport, query: &Query, busy: &[GroupKey]) -> Vec<GroupKey> {
    let traced = || latest.report.captures.iter().flat_map(|it| &it.traced);
    let is_watched = |mount: &&Mount| {
        query.shows(mount.top_layer, None, mount.top_layer)
            && traced().any(|it| (it.fs, it.layer) == (mount.fs, mount.top_layer))
    };
    let key = |mount: &Mount| GroupKey {
        layer: mount.top_layer,
        fs: Some(Some(mount.fs)),
        mount: Some(mount.path.clone()),
        ..GroupKey::default()
    };
    let keys = latest.catalog.mounts().filter(is_watched).map(key);
    let idle = keys.filter(|key| !busy.contains(key));
    idle.sorted().dedup().collect()
}

/// Scripts rely on these classes. A request is a read or a write by the last word of its name, as
/// in `ost_read`. Other operations on data are `other`, and all the rest is metadata.
fn class(op: &Op) -> Op {
    let is_data = || Operation::named(op.as_str()).is_some_and(|it| it.class == OpClass::Data);
    let last_word = op.as_str().rsplit('_').next().and_then(Operation::named);
    Op::new(match last_word.and_then(Operation::direction) {
        Some(Direction::Read) => "read",
        Some(Direction::Write) => "write",
        None if is_data() => OTHER,
        None => "metadata",
    })
}
