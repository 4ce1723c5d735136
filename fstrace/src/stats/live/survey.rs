//! Tries each source once, and gives the states that `doctor` lists.

use std::time::Duration;

use super::{Collectors, SourceKind, SourceSettings, tool};
use crate::model::{FileSystem, SourceState, SourceStatus};

const LIMIT: Duration = Duration::from_secs(5);

/// The state of every kind of source of `file_systems`, or of all if that is empty. The sources
/// that `settings` select are tried, unless that would reset their counters. For the others, the
/// reason says how to select them.
pub async fn survey(settings: SourceSettings, file_systems: &[FileSystem]) -> Vec<SourceState> {
    let mut tried = settings.selected();
    tried.retain(|source| !source.kind.resets && source.kind.is_of(file_systems));
    let mut collectors = Collectors::new(&settings, tried);
    collectors.read_once(LIMIT).await;
    let mut states = Vec::new();
    for kind in settings.kinds.iter().filter(|it| it.is_of(file_systems)) {
        let known = states.len();
        states.extend(collectors.states_of(kind).cloned());
        if states.len() == known {
            states.push(SourceState {
                time_ns: crate::units::wall_ns(),
                source: kind.name.into(),
                status: SourceStatus::Unavailable,
                reason: Some(why_not_tried(kind)),
            });
        }
    }
    states
}

fn why_not_tried(kind: &SourceKind) -> String {
    if kind.is_default {
        return "left out by --no-source".into();
    }
    let mut reason = format!("read only when named, as --source {}", kind.usage());
    if kind.resets {
        reason.push_str("; reading it resets its counters");
    }
    if let Some(program) = kind.program.filter(|p| tool::locate(p).is_none()) {
        reason.push_str(&format!("; `{program}` is not installed"));
    }
    reason
}
