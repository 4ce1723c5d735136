//! Takes slow calls, and gives the slowest one by one, and all summed by file and by directory.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::{Caller, Catalog, UnlistedSlowCalls};
use crate::model::{Layer, Op, Outcome, SlowCall, Text, grow};

/// How many calls, files and directories are listed, so that memory does not grow with time.
const LISTED: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Slow {
    pub layer: Layer,
    pub op: Op,
    #[serde(flatten)]
    pub caller: Caller,
    pub path: Option<String>,
    pub path_shortened: bool,
    pub target: Option<Text>,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The call was seen only in samples of its stack, so it may have taken longer.
    pub at_least: bool,
    pub bytes: u64,
    pub outcome: Outcome,
}

/// The slow calls of one layer on a file, or on the files directly in a directory.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SlowPath {
    pub layer: Layer,
    pub path: String,
    #[serde(flatten)]
    pub sum: SlowSum,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SlowSum {
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

#[derive(Default)]
pub struct SlowLog {
    calls: Vec<Slow>,
    /// How many slow calls the captures list.
    count: u64,
    /// The slow calls that the captures count, but do not list.
    pub unlisted: UnlistedSlowCalls,
    pub files: PathSums,
    pub directories: PathSums,
}

impl SlowLog {
    pub fn add(&mut self, catalog: &Catalog, call: &SlowCall) {
        grow(&mut self.count, 1);
        if let Some(path) = &call.path {
            self.files.add(path, call);
            if let Some((directory, _)) = path.rsplit_once('/') {
                self.directories
                    .add(if directory.is_empty() { "/" } else { directory }, call);
            }
        }
        self.calls.push(Slow {
            layer: call.layer,
            op: call.op.clone(),
            caller: Caller::new(catalog.origin(call.owner, Some(call.mount)), call.tid),
            path: call.path.clone(),
            path_shortened: call.path_shortened,
            target: call.target.clone(),
            start_ns: call.start_ns,
            duration_ns: call.duration_ns,
            at_least: call.at_least,
            bytes: call.bytes,
            outcome: call.outcome.clone(),
        });
        if self.calls.len() >= 2 * LISTED {
            self.calls.select_nth_unstable_by_key(LISTED, rank);
            self.calls.truncate(LISTED);
        }
    }

    /// The slowest first.
    pub fn calls(&self) -> Vec<Slow> {
        let ranked = self.calls.iter().sorted_by_key(|call| rank(call));
        ranked.take(LISTED).cloned().collect()
    }

    /// All the slow calls that are not among [`Self::calls`].
    pub fn omitted(&self) -> UnlistedSlowCalls {
        let mut unlisted = UnlistedSlowCalls::exactly(self.count.saturating_sub(LISTED as u64));
        unlisted.add(self.unlisted);
        unlisted
    }

    pub fn warning(&self) -> Option<String> {
        (self.files.pruned || self.directories.pruned).then(|| {
            format!(
                "slow calls were on more than {LISTED} paths, so the sums by file and directory \
                 leave out the least and may be too low; narrow the report with --from and --to"
            )
        })
    }
}

fn rank(call: &Slow) -> impl Ord + use<> {
    (Reverse(call.duration_ns), call.start_ns)
}

#[derive(Default)]
pub struct PathSums {
    sums: HashMap<(Layer, String), SlowSum>,
    pruned: bool,
}

impl PathSums {
    fn add(&mut self, path: &str, call: &SlowCall) {
        let sum = self.sums.entry((call.layer, path.to_owned())).or_default();
        grow(&mut sum.count, 1);
        grow(&mut sum.bytes, call.bytes);
        grow(&mut sum.total_ns, call.duration_ns);
        sum.max_ns = sum.max_ns.max(call.duration_ns);
        if self.sums.len() >= 2 * LISTED {
            let kept = self.ranked().into_iter().take(LISTED);
            self.sums = kept.map(|it| ((it.layer, it.path), it.sum)).collect();
            self.pruned = true;
        }
    }

    /// The path with the most time first.
    pub fn ranked(&self) -> Vec<SlowPath> {
        let sums = self.sums.clone().into_iter();
        let mut paths =
            Vec::from_iter(sums.map(|((layer, path), sum)| SlowPath { layer, path, sum }));
        paths.sort_unstable_by(|a, b| {
            (b.sum.total_ns, a.layer, &a.path).cmp(&(a.sum.total_ns, b.layer, &b.path))
        });
        paths
    }
}
