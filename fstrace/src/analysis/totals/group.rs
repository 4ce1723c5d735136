//! Sums calls by the keys of `--by`, and puts the sums in order.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::analysis::{Figures, Origin, Query, Tally};
use crate::fs::diagnosis::listing_order;
use crate::model::{FileSystem, Layer, Op, Outcome, Row, Text, Unattributed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    Job,
    Pid,
    Comm,
    User,
    Op,
    Errno,
    Mount,
    Fs,
    Target,
    Host,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    #[default]
    #[value(aliases = ["total", "total_ns", "share", "time_share"])]
    Time,
    #[value(aliases = ["calls", "rate", "per_second"])]
    Count,
    Bytes,
    Errors,
    Missing,
    #[value(alias = "mean_ns")]
    Mean,
    #[value(aliases = ["median", "p50_ns"])]
    P50,
    #[value(alias = "p90_ns")]
    P90,
    #[value(alias = "p99_ns")]
    P99,
    #[value(alias = "p999_ns")]
    P999,
    #[value(alias = "max_ns")]
    Max,
    #[value(alias = "key")]
    Name,
}

/// One key of a group. Outer `None`: rows are not grouped by this key. Inner `None`: its value is
/// not known, or there is none.
pub type KeyPart<T> = Option<Option<T>>;

/// What the calls of one row have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct GroupKey {
    pub layer: Layer,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: KeyPart<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unattributed: Option<Unattributed>,
    /// Filled in last, as a name may be looked up after its user's first calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: KeyPart<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: KeyPart<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: KeyPart<u32>,
    /// Keeps apart the processes that had one pid.
    #[serde(skip)]
    pub life: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comm: KeyPart<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fs: KeyPart<FileSystem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount: KeyPart<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: KeyPart<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<Op>,
    /// An error's name or `missing`; inner `None` for calls that succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errno: KeyPart<Text>,
}

/// Field by field, with file systems in the order in which they are listed.
impl Ord for GroupKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.owner_part()
            .cmp(&other.owner_part())
            .then_with(|| self.call_part().cmp(&other.call_part()))
    }
}

impl PartialOrd for GroupKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl GroupKey {
    fn owner_part(&self) -> impl Ord {
        let job = (&self.job, self.unattributed);
        let process = (self.uid, self.pid, self.life, &self.comm);
        (self.layer, &self.host, job, &self.user, process)
    }

    fn call_part(&self) -> impl Ord {
        let fs = self.fs.map(|fs| fs.map(listing_order));
        (fs, &self.mount, &self.target, &self.op, &self.errno)
    }

    pub fn new(by: &[By], origin: Origin, row: &Row) -> Self {
        let Origin { host, owner, mount } = origin;
        let has = |key| by.contains(&key);
        let by_process = has(By::Pid) || has(By::Comm) || has(By::User);
        let lacks_process = by_process && owner.pid.is_none() && owner.uid.is_none();
        let tells_why = has(By::Job) || lacks_process;
        Self {
            layer: row.layer,
            host: (has(By::Host) || has(By::Pid)).then(|| host.clone()),
            job: has(By::Job).then(|| owner.job.clone()),
            unattributed: origin.unattributed().filter(|_| tells_why),
            user: has(By::User).then_some(None),
            uid: (has(By::User) || has(By::Pid)).then_some(owner.uid),
            pid: has(By::Pid).then_some(owner.pid),
            life: (has(By::Pid) && owner.pid.is_some())
                .then(|| owner.born_ns.unwrap_or(owner.id.0)),
            comm: (has(By::Comm) || has(By::Pid)).then(|| owner.comm.clone()),
            fs: has(By::Fs).then(|| mount.map(|mount| mount.fs)),
            mount: has(By::Mount).then(|| mount.and_then(|mount| mount.path.clone())),
            target: has(By::Target).then(|| row.target.clone()),
            op: has(By::Op).then(|| row.op.clone()),
            errno: has(By::Errno).then(|| match &row.outcome {
                Outcome::Ok => None,
                Outcome::Missing => Some("missing".into()),
                Outcome::Error(errno) => Some(errno.clone()),
            }),
        }
    }
}

/// One line of a report.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReportRow {
    #[serde(flatten)]
    pub key: GroupKey,
    #[serde(flatten)]
    pub figures: Figures,
    /// As `[low_ns, high_ns, count]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buckets: Option<Vec<[u64; 3]>>,
}

#[derive(Clone, Default)]
pub struct Groups {
    tallies: HashMap<GroupKey, Tally>,
    user_names: HashMap<u32, Text>,
}

impl Groups {
    /// Passes over a row of a layer that `query` does not show.
    pub fn add(&mut self, query: &Query, origin: Origin, row: &Row) {
        if query.shows_row(origin, row) {
            self.add_any(query, origin, row);
        }
    }

    /// Adds a row of any layer.
    pub fn add_any(&mut self, query: &Query, origin: Origin, row: &Row) {
        if row.count == 0 {
            return;
        }
        let key = GroupKey::new(&query.by, origin, row);
        if let (Some(_), Some(uid), Some(name)) = (&key.user, origin.owner.uid, &origin.owner.user)
        {
            self.user_names.entry(uid).or_insert_with(|| name.clone());
        }
        self.tallies.entry(key).or_default().add(row);
    }

    pub fn len(&self) -> usize {
        self.tallies.len()
    }

    pub fn warning(&self) -> Option<String> {
        self.tallies.values().any(Tally::is_saturated).then(|| {
            "a row's calls, bytes or total time pass 2^64 and are shown as that; \
             split it with more keys in --by, or with --from and --to"
                .to_owned()
        })
    }

    /// By layer, then in the query's order. `duration_ns` gives the time that a rate is over.
    pub fn lines(&self, query: &Query, duration_ns: impl Fn(&GroupKey) -> u64) -> Vec<ReportRow> {
        let mut layer_totals = BTreeMap::<Layer, u128>::new();
        for (key, tally) in &self.tallies {
            let total = layer_totals.entry(key.layer).or_default();
            *total = total.saturating_add(tally.wide_total_ns);
        }
        let line = |(key, tally): (&GroupKey, &Tally)| {
            let name = || self.user_names.get(&key.uid.flatten()?).cloned();
            ReportRow {
                key: GroupKey {
                    user: key.user.as_ref().map(|_| name()),
                    ..key.clone()
                },
                figures: tally.figures(duration_ns(key), layer_totals[&key.layer]),
                buckets: query.histogram.then(|| tally.buckets()),
            }
        };
        let mut lines: Vec<_> = self.tallies.iter().map(line).collect();
        let rank = |line: &ReportRow| (line.key.layer, Reverse(query.sort.value(&line.figures)));
        lines.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.key.cmp(&b.key)));
        keep_top(&mut lines, query.top, |line| line.key.layer);
        lines
    }
}

/// Keeps the first `top` of each layer.
pub fn keep_top<T>(items: &mut Vec<T>, top: Option<usize>, layer: impl Fn(&T) -> Layer) {
    let mut seen = BTreeMap::<Layer, usize>::new();
    items.retain(|item| {
        let seen = seen.entry(layer(item)).or_default();
        *seen += 1;
        top.is_none_or(|top| *seen <= top)
    });
}

impl Sort {
    /// The greatest comes first.
    fn value(self, figures: &Figures) -> u64 {
        match self {
            Self::Time => figures.total_ns,
            Self::Count => figures.count,
            Self::Bytes => figures.bytes,
            Self::Errors => figures.errors,
            Self::Missing => figures.missing,
            Self::Mean => figures.mean_ns,
            Self::P50 => figures.p50_ns,
            Self::P90 => figures.p90_ns,
            Self::P99 => figures.p99_ns,
            Self::P999 => figures.p999_ns,
            Self::Max => figures.max_ns,
            Self::Name => 0,
        }
    }
}
