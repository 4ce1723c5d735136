//! The node's counters for a command that shows nothing else.

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::{Result, bail};

use super::{Collected, Collectors, START_LIMIT, SourceName, selected};
use crate::{
    model::{Record, SourceState, SourceStatus, Text},
    stats::{Accumulator, Settings, Snapshot},
};

impl Snapshot {
    /// Reads every source once. It is an error if none has anything to tell.
    pub async fn of_node(settings: &Settings) -> Result<Self> {
        let collectors = Collectors::spawn(settings, &selected(settings), true);
        let limit = collectors.read_limit.saturating_add(START_LIMIT);
        let mut collected = collectors.collect_last(limit).await;
        let mut blocks = std::mem::take(&mut collected.whole);
        blocks.sort_by(|a, b| (a.time_ns, &a.subject.source).cmp(&(b.time_ns, &b.subject.source)));
        let mut watcher = Watcher::new(settings);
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
pub struct Watcher {
    named: Vec<Text>,
    accumulator: Accumulator,
    states: BTreeMap<Text, SourceState>,
}

impl Watcher {
    pub fn new(settings: &Settings) -> Self {
        let named = settings.named.iter().flat_map(SourceName::sources);
        Self {
            named: named.map(|source| source.to_string().into()).collect(),
            accumulator: Accumulator::default(),
            states: BTreeMap::new(),
        }
    }

    pub fn take(&mut self, collected: Collected) -> Snapshot {
        collected
            .readings
            .iter()
            .for_each(|reading| self.accumulator.add(reading));
        let changes = self.accumulator.take().into_iter();
        let mut snapshot = Snapshot {
            blocks: changes.flat_map(|change| change.blocks).collect(),
            ..Snapshot::default()
        };
        for record in collected.records {
            match record {
                Record::Event(event) => snapshot.warnings.push(event.text),
                Record::Source(state) => {
                    // Most nodes lack most file systems, which is no news.
                    let is_news = self.named.contains(&state.source)
                        || !collected.absent.contains(&state.source);
                    snapshot
                        .warnings
                        .extend(describe(&state).filter(|_| is_news));
                    self.states.insert(state.source.clone(), state);
                }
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

fn describe(state: &SourceState) -> Option<String> {
    let status = match state.status {
        SourceStatus::Unavailable => " is unavailable",
        SourceStatus::TimedOut => " timed out",
        SourceStatus::Working | SourceStatus::NoData => "",
    };
    Some(format!(
        "{}{status}: {}",
        state.source,
        state.reason.as_ref()?
    ))
}
