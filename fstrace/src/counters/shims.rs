// SHIM: old names, each with what replaces it. `rules` is `fs::counters::rules()`, handed down.

use super::{Block, ReadingEncoder, Snapshot, input::Input, job_table::JobTable};
use crate::fs::{counters::rules, lustre::counters::JOB_STATS_RULES};
use crate::model::{Counter, CounterRow, Text};

pub use super::{CounterChange as Change, LatestValues as Baseline};

// To be derived, once `Collection::default()` has become `Collection::new(rules)` everywhere.
impl Default for super::RuleSet {
    fn default() -> Self {
        rules()
    }
}

pub mod source {
    pub use crate::fs::{ceph::counters::*, gluster::counters::*};
    pub use crate::fs::{gpfs::counters::*, lustre::counters::*};
}

pub mod changes {
    pub use super::super::ReadingEncoder as Changes;
}

impl ReadingEncoder {
    pub fn new(source: Text, is_complete: bool) -> Self {
        Self::with_rules(source, is_complete, rules())
    }
}

impl JobTable {
    pub fn new(top: Option<usize>) -> Self {
        Self::with_rules(top, &JOB_STATS_RULES)
    }
}

impl Block {
    pub fn requests(&self) -> impl Iterator<Item = (&str, &Counter)> {
        JOB_STATS_RULES.requests(self)
    }
}

impl Input {
    pub fn node(&self) -> Self {
        self.node_part(rules())
    }
}

impl Snapshot {
    pub fn subtract(&mut self, old: Self) -> anyhow::Result<()> {
        self.keep_change_since(old, rules())
    }
}

pub fn keep_top(blocks: Vec<Block>, top: usize) -> Vec<Block> {
    super::job_table::keep_busiest(blocks, top, rules())
}

pub fn summaries(blocks: &[Block]) -> Vec<CounterRow> {
    super::summary::summaries(blocks, rules())
}

pub fn volume_totals(blocks: &[Block]) -> Vec<Block> {
    rules().group_totals(blocks)
}
