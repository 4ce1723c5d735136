//! One interval of a session: its rows of finished calls, its listed calls and its losses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Bucket, FileCalls, InFlight, Layer, Life, Load, MountId, Op, OwnerId, Reading, SlowCall, Text,
    grow, is_default, sum,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// Wall time of its start, since the Unix epoch.
    pub start_ns: u64,
    /// Measured by the monotonic clock, so rates stay true when the wall clock steps.
    pub length_ns: u64,
    /// The calls that ended in the interval.
    pub rows: Vec<Row>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: Losses,
    /// Every call still running at the interval's end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub in_flight: Vec<InFlight>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slow: Vec<SlowCall>,
    /// Slow calls that are counted in `rows`, but were too many to list in `slow`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slow_omitted: u64,
    /// How many of `slow_omitted` may have been just under the threshold, and so not slow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slow_unsure: u64,
    /// Calls that a filter left out only because their process, job or user is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undecided: u64,
    /// Calls that `--path` left out only because their file is not known.
    #[serde(skip)]
    pub pathless: u64,
    /// The processes that ended in the interval, and in a session's last all that still run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lives: Vec<Life>,
    /// Only in a job's capture: what the rest of the node asked of the servers that the job uses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Load>,
    /// The native counters that were read in the interval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stats: Vec<Reading>,
    /// Owners that no later interval names, so that a reader can forget them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<OwnerId>,
}

impl Interval {
    /// The owner of each row, call in flight, slow call and life.
    pub fn owners(&self) -> impl Iterator<Item = OwnerId> {
        let rows = self.rows.iter().map(|row| row.owner);
        let in_flight = self.in_flight.iter().map(|call| call.owner);
        let slow = self.slow.iter().map(|call| call.owner);
        let lives = self.lives.iter().map(|life| life.owner);
        rows.chain(in_flight).chain(slow).chain(lives)
    }

    pub fn owners_mut(&mut self) -> impl Iterator<Item = &mut OwnerId> {
        (self.rows.iter_mut().map(|it| &mut it.owner))
            .chain(self.in_flight.iter_mut().map(|it| &mut it.owner))
            .chain(self.slow.iter_mut().map(|it| &mut it.owner))
            .chain(self.lives.iter_mut().map(|it| &mut it.owner))
    }
}

/// The calls of one owner, mount, layer, operation, target and outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub owner: OwnerId,
    pub mount: MountId,
    pub layer: Layer,
    pub op: Op,
    /// The server, in the `rpc` layer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Outcome,
    pub count: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    /// The buckets that are not empty, in rising order.
    pub buckets: Vec<Bucket>,
    /// The same calls by place. It may leave some out: see [`Row::by_place`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileCalls>,
}

/// What tells the rows of one interval apart.
pub type RowKey = (OwnerId, MountId, Layer, Op, Option<Text>, Outcome);

impl Row {
    pub fn key(&self) -> RowKey {
        let (op, target, outcome) = (self.op.clone(), self.target.clone(), self.outcome.clone());
        (self.owner, self.mount, self.layer, op, target, outcome)
    }

    pub fn without_files(&self) -> Self {
        Self {
            op: self.op.clone(),
            target: self.target.clone(),
            outcome: self.outcome.clone(),
            buckets: self.buckets.clone(),
            files: Vec::new(),
            ..*self
        }
    }

    /// Adds the calls of `other`, whatever its key. Both must hold at least one call.
    pub fn merge(&mut self, other: &Self) {
        self.merge_without_files(other);
        if !other.files.is_empty() {
            self.files.extend_from_slice(&other.files);
            self.merge_files();
        }
    }

    pub fn merge_without_files(&mut self, other: &Self) {
        grow(&mut self.count, other.count);
        grow(&mut self.bytes, other.bytes);
        grow(&mut self.total_ns, other.total_ns);
        self.min_ns = self.min_ns.min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        for bucket in &other.buckets {
            bucket.add_to(&mut self.buckets);
        }
    }
}

/// How a call ended, written as `ok`, `missing` or the error's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Ok,
    /// The file or attribute that was looked up does not exist. That is an answer, not an error.
    Missing,
    /// An error's name, such as `EDQUOT`. The numbers differ between architectures.
    #[serde(untagged)]
    Error(Text),
}

/// Why a call that a probe saw enter is in no row.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossCause {
    /// The return probe did not fire, most often because its pool was empty.
    MissedReturn,
    /// There was no room to note the call's start.
    NoRoom,
    /// There was no room to count the call, not even among the overflow cells.
    CellsFull,
    /// The call's daemon, connection or probes went away before it ended.
    Abandoned,
    /// The call was asynchronous, and its completion was not probed.
    Unwatched,
    /// The call was seen only in a stack, which did not tell on which of several mounts it waited.
    Unplaced,
    /// The request did not fit the layout that had been calibrated or given for its module.
    Unreadable,
    /// More calls entered than were accounted for at the end, and no other cause says why.
    Unexplained,
    /// The service could not write the call to its job's capture.
    NotWritten,
    /// The call is in a file of its job's capture that the report was not given.
    MissingFile,
    /// A cause that a later release knows.
    #[serde(untagged)]
    Other(Text),
}

impl LossCause {
    /// Whether the calls are known to be those of the capture's job, and not of any on the node.
    pub fn is_of_one_job(&self) -> bool {
        matches!(self, Self::NotWritten | Self::MissingFile)
    }
}

/// Lost calls by cause.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Losses(BTreeMap<LossCause, u64>);

impl Losses {
    pub fn add(&mut self, cause: LossCause, count: u64) {
        if count > 0 {
            grow(self.0.entry(cause).or_default(), count);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (cause, count) in other.iter() {
            self.add(cause.clone(), count);
        }
    }

    pub fn subtract(&mut self, other: &Self) {
        self.0.retain(|cause, count| {
            *count = count.saturating_sub(other.0.get(cause).copied().unwrap_or(0));
            *count > 0
        });
    }

    /// Moves out the losses whose cause `is_taken`.
    pub fn take(&mut self, is_taken: impl Fn(&LossCause) -> bool) -> Self {
        Self(self.0.extract_if(.., |cause, _| is_taken(cause)).collect())
    }

    pub fn of(&self, cause: &LossCause) -> u64 {
        self.0.get(cause).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&LossCause, u64)> {
        self.0.iter().map(|(cause, count)| (cause, *count))
    }

    pub fn total(&self) -> u64 {
        sum(self.0.values().copied())
    }
}
