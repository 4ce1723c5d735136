//! Takes a session's records, and gives Prometheus's metrics in a bounded number of series.
//! `docs/cluster.md` lists them.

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

use self::blocked::BlockedMetrics;
use self::native::NativeMetrics;
use self::sums::{CallSums, LatencySums, TrafficSums};
use self::table::{Increments, OWN_LABELS, SeriesKey, SeriesSum, SeriesTable, UNKNOWN, label};
use super::job_captures::CaptureHealth;
use crate::analysis::{Catalog, Origin, ProbeStates};
use crate::model::{
    EventKind, Header, Interval, Layer, Losses, Mount, MountId, Outcome, Record, Row, SourceStatus,
    Text, Unattributed, grow,
};

pub struct Metrics {
    header: Header,
    /// The limit on each set of gauges of blocked calls, and on the mounts that are listed.
    most_gauges: usize,
    expire_ns: u64,
    /// The sum of the intervals so far.
    now_ns: u64,
    /// Wall time of the last interval's end.
    updated_ns: u64,
    mounts: BTreeMap<MountId, Mount>,
    operations: SeriesTable<LatencySums>,
    errors: SeriesTable<u64>,
    jobs: SeriesTable<TrafficSums>,
    targets: SeriesTable<TrafficSums>,
    /// The requests of each job to each target. A key's group is the target, and its detail the mount.
    jobs_on_targets: SeriesTable<CallSums>,
    blocked: BlockedMetrics,
    native: NativeMetrics,
    lost: Losses,
    /// Calls that were counted without their job, as --max-cells was reached.
    overflowed: u64,
    probes: ProbeStates,
    sources: BTreeMap<Text, SourceStatus>,
    pub capture_health: Option<CaptureHealth>,
}

/// Scales a limit that is `usual` at the default of 2,000 series to `max_series`.
fn scaled(max_series: usize, usual: usize) -> usize {
    // These series do not scale: fstrace's own state, and each layer's sum of the rest.
    const FIXED: usize = 300;
    usual * max_series.saturating_sub(FIXED) / (2000 - FIXED)
}

impl Metrics {
    pub fn new(header: &Header, max_series: usize, expire: Duration) -> Self {
        let scaled = |usual| scaled(max_series, usual);
        Self {
            header: header.clone(),
            most_gauges: scaled(10),
            expire_ns: expire.as_nanos() as u64,
            now_ns: 0,
            updated_ns: header.start_ns,
            mounts: BTreeMap::new(),
            operations: SeriesTable::new(scaled(30), scaled(4)),
            errors: SeriesTable::new(scaled(24), scaled(4)),
            jobs: SeriesTable::new(scaled(44), scaled(3)),
            targets: SeriesTable::new(scaled(24), scaled(3)),
            jobs_on_targets: SeriesTable::new(scaled(24), scaled(4)),
            blocked: BlockedMetrics::default(),
            native: NativeMetrics::new(scaled),
            lost: Losses::default(),
            overflowed: 0,
            probes: ProbeStates::default(),
            sources: BTreeMap::new(),
            capture_health: None,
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
        let slow_ns = self.header.slow_ns;
        self.blocked = BlockedMetrics::new(catalog, &interval.in_flight, slow_ns, self.most_gauges);
        self.native.add(&interval.stats, self.now_ns);
        self.expire(jobs);
    }

    fn count(&mut self, catalog: &Catalog, rows: &[Row]) {
        let (mut operations, mut errors) =
            (Increments::<LatencySums>::new(), Increments::<u64>::new());
        let (mut jobs, mut targets) = (
            Increments::<TrafficSums>::new(),
            Increments::<TrafficSums>::new(),
        );
        let mut jobs_on_targets = Increments::<CallSums>::new();
        for row in rows {
            let origin = catalog.origin(row.owner, Some(row.mount));
            let key = |item| key(row.layer, origin.mount, item);
            let operation = key(label(row.op.as_str()));
            if let Outcome::Error(errno) = &row.outcome {
                let error = SeriesKey {
                    detail: label(errno),
                    ..operation.clone()
                };
                errors.entry(error).or_default().add(&row.count);
            }
            operations.entry(operation).or_default().count(row);
            if row.layer == origin.top_layer() {
                jobs.entry(key(job_label(origin))).or_default().count(row);
                if origin.unattributed() == Some(Unattributed::Overflow) {
                    self.overflowed.add(&row.count);
                }
            }
            if let Some(target) = row.target.as_deref().filter(|_| row.layer == Layer::Rpc) {
                targets.entry(key(label(target))).or_default().count(row);
                let of_job = SeriesKey {
                    group: label(target),
                    detail: mount_label(origin.mount),
                    ..key(job_label(origin))
                };
                jobs_on_targets
                    .entry(of_job)
                    .or_default()
                    .add(&CallSums::of(row));
            }
        }
        self.operations.add(operations, self.now_ns);
        self.errors.add(errors, self.now_ns);
        self.jobs.add(jobs, self.now_ns);
        self.targets.add(targets, self.now_ns);
        self.jobs_on_targets.add(jobs_on_targets, self.now_ns);
    }

    /// Series end some time after their mount or job has gone.
    fn expire(&mut self, jobs: &HashSet<&str>) {
        let mounts = HashSet::<_>::from_iter(self.mounts.values().map(Some).map(mount_label));
        let is_unmounted = |key: &SeriesKey| !mounts.contains(&key.group);
        let jobs = jobs.iter().map(|job| label(job));
        let jobs: HashSet<_> = jobs.chain(OWN_LABELS.map(Text::from)).collect();
        self.operations.mark_gone(self.now_ns, is_unmounted);
        self.errors.mark_gone(self.now_ns, is_unmounted);
        self.targets.mark_gone(self.now_ns, is_unmounted);
        self.jobs.mark_gone(self.now_ns, |key| {
            is_unmounted(key) || !jobs.contains(&key.item)
        });
        (self.jobs_on_targets).mark_gone(self.now_ns, |key| !jobs.contains(&key.item));
        if let Some(then_ns) = self.now_ns.checked_sub(self.expire_ns) {
            self.operations.expire(then_ns);
            self.errors.expire(then_ns);
            self.targets.expire(then_ns);
            self.jobs.expire(then_ns);
            self.jobs_on_targets.expire(then_ns);
            self.native.by_target.expire(then_ns);
            self.native.by_job.expire(then_ns);
        }
    }
}

fn key(layer: Layer, mount: Option<&Mount>, item: Text) -> SeriesKey {
    SeriesKey {
        family: layer.name().into(),
        group: mount_label(mount),
        item,
        detail: Text::default(),
    }
}

fn mount_label(mount: Option<&Mount>) -> Text {
    let name = mount.and_then(|mount| mount.path.as_deref().or(mount.source.as_deref()));
    name.map_or(UNKNOWN.into(), label)
}

fn job_label(origin: Origin) -> Text {
    match origin.unattributed() {
        None => label(origin.owner.job.as_deref().unwrap_or_default()),
        Some(why) => why.name().into(),
    }
}
