//! The node's counters for `fstrace stats`: takes what the collectors give, and gives snapshots.

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::{Result, bail};

use super::{Collected, Collectors, SourceSettings, collected::describe, collectors::START_LIMIT};
use crate::counters::{Accumulator, Snapshot};
use crate::model::{Record, SourceState, SourceStatus, Text};

impl Snapshot {
    /// Reads every source once. Fails if none of them works.
    pub async fn of_node(settings: &SourceSettings) -> Result<Self> {
        let limit = settings.read_limit().saturating_add(START_LIMIT);
        let mut collectors = Collectors::new(settings, settings.selected());
        let mut collected = collectors.read_once(limit).await;
        let mut blocks = std::mem::take(&mut collected.whole);
        blocks.sort_by(|a, b| (a.time_ns, &a.subject.source).cmp(&(b.time_ns, &b.subject.source)));
        let mut watcher = Watcher::default();
        let warnings = watcher.take(collected).warnings;
        let answers =
            |s: &SourceState| matches!(s.status, SourceStatus::Working | SourceStatus::NoData);
        if !watcher.states.values().any(answers) {
            bail!("{}", watcher.why_nothing());
        }
        Ok(Self {
            blocks,
            warnings,
            written: settings.is_this_node().then(SystemTime::now),
            ..Self::default()
        })
    }
}

/// Turns what collectors give into the change since the last time, and into warnings.
#[derive(Default)]
pub struct Watcher {
    accumulator: Accumulator,
    states: BTreeMap<Text, SourceState>,
}

impl Watcher {
    pub fn take(&mut self, collected: Collected) -> Snapshot {
        let changes = self.accumulator.advance(&collected.readings).into_iter();
        let mut snapshot = Snapshot {
            blocks: changes.flat_map(|change| change.blocks).collect(),
            warnings: collected.notices.into_iter().map(|it| it.text).collect(),
            ..Snapshot::default()
        };
        for record in collected.records {
            match record {
                Record::Event(event) => snapshot.warnings.push(event.text),
                Record::Source(state) => _ = self.states.insert(state.source.clone(), state),
                _ => {}
            }
        }
        snapshot
    }

    /// What is wrong with each source, and what else can be done.
    pub fn why_nothing(&self) -> String {
        let reasons = self.states.values().filter_map(describe);
        let reasons: String = reasons.map(|reason| format!("\n  {reason}")).collect();
        format!(
            "there are no counters to read:{reasons}\nName saved files, or a source such as \
             --source gluster-profile:VOLUME; `fstrace stats --help` lists them."
        )
    }
}
