//! The node's counters for a command that shows nothing else.

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::{Result, bail};

use super::{Collected, Collectors, START_LIMIT, board::describe, selected};
use crate::counters::Accumulator;
use crate::model::{Record, SourceState, SourceStatus, Text};
use crate::stats::{Settings, Snapshot};

impl Snapshot {
    /// Reads every source once. It is an error if none has anything to tell.
    pub async fn of_node(settings: &Settings) -> Result<Self> {
        let collectors = Collectors::spawn(settings, &selected(settings), true);
        let limit = collectors.read_limit.saturating_add(START_LIMIT);
        let mut collected = collectors.collect_last(limit).await;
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
            written: Some(SystemTime::now()).filter(|_| settings.root == std::path::Path::new("/")),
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
        collected
            .readings
            .iter()
            .for_each(|reading| self.accumulator.add(reading));
        let changes = self.accumulator.take().into_iter();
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
