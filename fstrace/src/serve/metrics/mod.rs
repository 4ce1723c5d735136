//! What Prometheus is told, in a bounded number of series. `docs/cluster.md` lists them.

mod blocked;
mod exposition;
#[cfg(test)]
mod golden_tests;
mod native;
mod sums;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use self::blocked::BlockedGauges;
use self::native::Native;
use self::sums::{Latency, Traffic};
use self::table::{Batch, Key, Sum, Table, label};
use super::job_captures::CaptureHealth;
use super::probe_states::ProbeStates;
use crate::analysis::{Catalog, Origin};
use crate::model::{
    EventKind, Header, InFlight, Interval, Layer, Losses, Mount, MountId, Outcome, Record, Row,
    SourceStatus, Text, Unattributed, grow,
};

const UNKNOWN: &str = "unknown";

pub struct Metrics {
    header: Header,
    max_series: usize,
    expire_ns: u64,
    /// The sum of the intervals so far.
    now_ns: u64,
    /// Wall time of the last interval's end.
    updated_ns: u64,
    mounts: BTreeMap<MountId, Mount>,
    operations: Table<Latency>,
    errors: Table<u64>,
    jobs: Table<Traffic>,
    targets: Table<Traffic>,
    blocked: BlockedGauges,
    blocked_jobs: BlockedGauges,
    blocked_targets: BlockedGauges,
    native: Native,
    lost: Losses,
    /// Calls that were counted without their job, for want of cells.
    overflowed: u64,
    probes: ProbeStates,
    sources: BTreeMap<Text, SourceStatus>,
    pub keeping: Option<CaptureHealth>,
}

/// How many there is room for, of what has room for `usual` among 2,000 series.
fn seats(max_series: usize, usual: usize) -> usize {
    // These do not grow: fstrace's own state, and each layer's sum of the rest.
    const FIXED: usize = 300;
    usual * max_series.saturating_sub(FIXED) / (2000 - FIXED)
}

impl Metrics {
    pub fn new(header: &Header, max_series: usize, expire: Duration) -> Self {
        let seats = |usual| seats(max_series, usual);
        Self {
            header: header.clone(),
            max_series,
            expire_ns: expire.as_nanos() as u64,
            now_ns: 0,
            updated_ns: header.start_ns,
            mounts: BTreeMap::new(),
            operations: Table::new(seats(30), seats(4)),
            errors: Table::new(seats(24), seats(4)),
            jobs: Table::new(seats(44), seats(3)),
            targets: Table::new(seats(24), seats(3)),
            blocked: BlockedGauges::default(),
            blocked_jobs: BlockedGauges::default(),
            blocked_targets: BlockedGauges::default(),
            native: Native::new(seats),
            lost: Losses::default(),
            overflowed: 0,
            probes: ProbeStates::default(),
            sources: BTreeMap::new(),
            keeping: None,
        }
    }

    pub fn learn(&mut self, record: &Record) {
        match record {
            Record::Mount(mount) => drop(self.mounts.insert(mount.id, mount.clone())),
            Record::Event(event) if event.kind == EventKind::Unmounted => {
                self.mounts.retain(|id, _| Some(*id) != event.mount);
            }
            Record::Probe(state) => self.probes.learn(state),
            Record::Source(state) => {
                self.sources.insert(label(&state.source), state.status);
                if state.status != SourceStatus::Working {
                    self.native.forget_gauges(&state.source);
                }
            }
            _ => {}
        }
    }

    /// `jobs` are those that are on the node.
    pub fn add(&mut self, catalog: &Catalog, interval: &Interval, jobs: &HashSet<&str>) {
        grow(&mut self.now_ns, interval.length_ns);
        self.updated_ns = interval.start_ns.saturating_add(interval.length_ns);
        self.lost.merge(&interval.lost);
        self.count(catalog, &interval.rows);
        self.count_blocked(catalog, &interval.in_flight);
        self.native.add(&interval.stats, self.now_ns);
        self.expire(jobs);
    }

    fn count(&mut self, catalog: &Catalog, rows: &[Row]) {
        let (mut operations, mut errors) = (Batch::<Latency>::new(), Batch::<u64>::new());
        let (mut jobs, mut targets) = (Batch::<Traffic>::new(), Batch::<Traffic>::new());
        for row in rows {
            let origin = catalog.origin(row.owner, Some(row.mount));
            let key = |item| key(row.layer, origin.mount, item);
            let operation = key(label(row.op.as_str()));
            if let Outcome::Error(errno) = &row.outcome {
                let error = Key {
                    detail: label(errno),
                    ..operation.clone()
                };
                errors.entry(error).or_default().add(&row.count);
            }
            operations.entry(operation).or_default().count(row);
            if row.layer == origin.top_layer() {
                jobs.entry(key(job(origin))).or_default().count(row);
                if origin.unattributed() == Some(Unattributed::Overflow) {
                    self.overflowed.add(&row.count);
                }
            }
            if let Some(target) = row.target.as_deref().filter(|_| row.layer == Layer::Rpc) {
                targets.entry(key(label(target))).or_default().count(row);
            }
        }
        self.operations.add(operations, self.now_ns);
        self.errors.add(errors, self.now_ns);
        self.jobs.add(jobs, self.now_ns);
        self.targets.add(targets, self.now_ns);
    }

    fn count_blocked(&mut self, catalog: &Catalog, calls: &[InFlight]) {
        let [mut operations, mut jobs, mut targets] = <[BlockedGauges; 3]>::default();
        for call in calls {
            if call.age_ns < self.header.slow_ns {
                continue;
            }
            let origin = catalog.origin(call.owner, call.mount);
            let key = |item| key(call.layer, origin.mount, item);
            operations.count(key(label(call.op.as_str())), call.age_ns);
            let is_outside = call.layer == Layer::Wait && call.op.is_outside_calls();
            if call.layer == origin.top_layer() || is_outside {
                jobs.count(key(job(origin)), call.age_ns);
            }
            if let Some(target) = &call.target {
                targets.count(key(label(target)), call.age_ns);
            }
        }
        for blocked in [&mut operations, &mut jobs, &mut targets] {
            blocked.keep(seats(self.max_series, 10));
        }
        (self.blocked, self.blocked_jobs, self.blocked_targets) = (operations, jobs, targets);
    }

    fn expire(&mut self, jobs: &HashSet<&str>) {
        let mounts: HashSet<_> = self
            .mounts
            .values()
            .map(|it| mount_label(Some(it)))
            .collect();
        let is_unmounted = |key: &Key| !mounts.contains(&key.group);
        let jobs = jobs.iter().map(|job| label(job));
        let always = [table::OTHER, "no_job", UNKNOWN, "background", "overflow"];
        let jobs: HashSet<_> = jobs.chain(always.map(Text::from)).collect();
        self.operations.mark_gone(self.now_ns, is_unmounted);
        self.errors.mark_gone(self.now_ns, is_unmounted);
        self.targets.mark_gone(self.now_ns, is_unmounted);
        self.jobs.mark_gone(self.now_ns, |key| {
            is_unmounted(key) || !jobs.contains(&key.item)
        });
        if let Some(then_ns) = self.now_ns.checked_sub(self.expire_ns) {
            self.operations.expire(then_ns);
            self.errors.expire(then_ns);
            self.targets.expire(then_ns);
            self.jobs.expire(then_ns);
            self.native.by_target.expire(then_ns);
            self.native.by_job.expire(then_ns);
        }
    }
}

fn key(layer: Layer, place: Option<&Mount>, item: Text) -> Key {
    Key {
        family: layer.name().into(),
        group: mount_label(place),
        item,
        detail: Text::default(),
    }
}

fn mount_label(mount: Option<&Mount>) -> Text {
    let name = mount.and_then(|mount| mount.path.as_deref().or(mount.source.as_deref()));
    name.map_or(UNKNOWN.into(), label)
}

fn job(origin: Origin) -> Text {
    match origin.unattributed() {
        None => return label(origin.owner.job.as_deref().unwrap_or_default()),
        Some(Unattributed::NoJob) => "no_job",
        Some(Unattributed::Unknown) => UNKNOWN,
        Some(Unattributed::Background) => "background",
        Some(Unattributed::Overflow) => "overflow",
    }
    .into()
}
