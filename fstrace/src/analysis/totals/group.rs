//! Sums calls by the keys of `--by`, and puts the sums in order.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::analysis::{Figures, Origin, Query, Tally};
use crate::fs::diagnosis::listing_order;
use crate::model::{
    Accesses, FastMap, FileSystem, Layer, Mount, Op, Outcome, Place, Row, Text, Unattributed,
    is_under,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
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
    File,
    Dir,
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
    pub dir: KeyPart<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: KeyPart<Text>,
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
        let place = (&self.dir, &self.file);
        (fs, &self.mount, &self.target, place, &self.op, &self.errno)
    }

    /// Whether this key, which may have more parts, is of calls that `outer` stands for.
    pub fn lies_within(&self, outer: &Self) -> bool {
        fn agrees<T: PartialEq>(own: &Option<T>, outer: &Option<T>) -> bool {
            outer.is_none() || own == outer
        }
        self.layer == outer.layer
            && agrees(&self.job, &outer.job)
            && (outer.job.is_none() || self.unattributed == outer.unattributed)
            && agrees(&self.pid, &outer.pid)
            && agrees(&self.life, &outer.life)
            && agrees(&self.comm, &outer.comm)
            && agrees(&self.uid, &outer.uid)
            && agrees(&self.target, &outer.target)
            && agrees(&self.dir, &outer.dir)
            && agrees(&self.file, &outer.file)
            && agrees(&self.op, &outer.op)
    }

    /// The key of those of a row's calls that are at `place`.
    pub fn at(self, query: &Query, origin: Origin, place: Option<&Place>) -> Self {
        let dir = |place: &Place| cut(place.dir(), query.depth, origin.mount).into();
        Self {
            dir: self.dir.as_ref().map(|_| place.map(dir)),
            file: (self.file.as_ref()).map(|_| place.and_then(Place::file).cloned()),
            ..self
        }
    }

    /// Its file and directory are not known: see [`Self::at`].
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
            dir: has(By::Dir).then_some(None),
            file: has(By::File).then_some(None),
            op: has(By::Op).then(|| row.op.clone()),
            errno: has(By::Errno).then(|| match &row.outcome {
                Outcome::Ok => None,
                Outcome::Missing => Some("missing".into()),
                Outcome::Error(errno) => Some(errno.clone()),
            }),
        }
    }
}

/// The directory above `dir` that lies `depth` below the mount point, or `dir` if it is no deeper.
fn cut<'a>(dir: &'a str, depth: Option<usize>, mount: Option<&Mount>) -> &'a str {
    let Some(depth) = depth else { return dir };
    let tops = mount
        .into_iter()
        .flat_map(|it| it.path.iter().chain(&it.aliases));
    let mut tops = tops.filter(|top| is_under(dir, top));
    let below = tops.next().map_or(0, |top| top.trim_end_matches('/').len());
    match dir[below..].match_indices('/').nth(depth) {
        Some((at, _)) => &dir[..(below + at).max(1)],
        None => dir,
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
    #[serde(flatten)]
    pub accesses: Option<AccessFigures>,
}

/// What `--sizes` adds to a row that has reads or writes.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AccessFigures {
    /// As `[low_bytes, high_bytes, count]`.
    pub sizes: Vec<[u64; 3]>,
    /// Not known of asynchronous calls' completions, which come in any order.
    pub sequential: Option<u64>,
}

#[derive(Clone, Default)]
struct Group {
    tally: Tally,
    accesses: Accesses,
}

impl Group {
    fn access_figures(&self, layer: Layer) -> Option<AccessFigures> {
        let sizes = self.accesses.sizes.iter();
        (sizes.len() > 0).then(|| AccessFigures {
            sizes: Vec::from_iter(sizes.map(|it| [it.low_bytes, it.high_bytes(), it.count])),
            sequential: (layer != Layer::Aio).then_some(self.accesses.sequential),
        })
    }
}

#[derive(Clone, Default)]
pub struct Groups {
    groups: FastMap<GroupKey, Group>,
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
        self.add_if(query, origin, row, |_| true);
    }

    /// Adds those of a row's calls whose key `is_wanted`.
    pub fn add_if(
        &mut self,
        query: &Query,
        origin: Origin,
        row: &Row,
        is_wanted: impl Fn(&GroupKey) -> bool,
    ) {
        if row.count == 0 {
            return;
        }
        let key = GroupKey::new(&query.by, origin, row);
        if let (Some(_), Some(uid), Some(name)) = (&key.user, origin.owner.uid, &origin.owner.user)
        {
            self.user_names.entry(uid).or_insert_with(|| name.clone());
        }
        if query.is_by_place() {
            for calls in row.by_place() {
                let key = key.clone().at(query, origin, calls.place.as_ref());
                if is_wanted(&key) {
                    let group = self.groups.entry(key).or_default();
                    group.tally.add_at_place(&row.outcome, &calls);
                    if query.sizes {
                        group.accesses.merge(&calls.accesses);
                    }
                }
            }
        } else if is_wanted(&key) {
            let group = self.groups.entry(key).or_default();
            group.tally.add(row);
            if query.sizes {
                (row.by_place()).for_each(|calls| group.accesses.merge(&calls.accesses));
            }
        }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn warning(&self) -> Option<String> {
        self.groups
            .values()
            .any(|it| it.tally.is_saturated())
            .then(|| {
                "a row's calls, bytes or total time pass 2^64 and are shown as that; \
             split it with more keys in --by, or with --from and --to"
                    .to_owned()
            })
    }

    /// By layer, then in the query's order. `duration_ns` gives the time that a rate is over.
    pub fn lines(&self, query: &Query, duration_ns: impl Fn(&GroupKey) -> u64) -> Vec<ReportRow> {
        let mut layer_totals = BTreeMap::<Layer, u128>::new();
        for (key, Group { tally, .. }) in &self.groups {
            let total = layer_totals.entry(key.layer).or_default();
            *total = total.saturating_add(tally.wide_total_ns);
        }
        let line = |(key, group): (&GroupKey, &Group)| {
            let tally = &group.tally;
            let name = || self.user_names.get(&key.uid.flatten()?).cloned();
            ReportRow {
                key: GroupKey {
                    user: key.user.as_ref().map(|_| name()),
                    ..key.clone()
                },
                figures: tally.figures(duration_ns(key), layer_totals[&key.layer]),
                buckets: (query.histogram && !tally.lacks_buckets).then(|| tally.buckets()),
                accesses: group.access_figures(key.layer),
            }
        };
        let mut lines: Vec<_> = self.groups.iter().map(line).collect();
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
    fn value(self, figures: &Figures) -> Option<u64> {
        Some(match self {
            Self::Time => figures.total_ns,
            Self::Count => figures.count,
            Self::Bytes => figures.bytes,
            Self::Errors => figures.errors,
            Self::Missing => figures.missing,
            Self::Mean => figures.mean_ns,
            Self::P50 => figures.p50_ns?,
            Self::P90 => figures.p90_ns?,
            Self::P99 => figures.p99_ns?,
            Self::P999 => figures.p999_ns?,
            Self::Max => figures.max_ns,
            Self::Name => 0,
        })
    }
}
