//! What the workers and their owner share. No lock is held while a source is read.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::sync::Notify;

use super::{Collected, worker::now_ns};
use crate::kernel::lockdown;
use crate::model::{Record, SourceState, SourceStatus, Text};

#[derive(Default)]
pub struct Board {
    state: Mutex<BoardState>,
    pub changed: Notify,
}

#[derive(Default)]
pub struct BoardState {
    pub collected: Collected,
    pub sources: HashMap<Text, Progress>,
    /// The file systems of which it has been said that lockdown closes their counters.
    locked_down: HashSet<String>,
}

#[derive(Default)]
pub struct Progress {
    pub state: Option<SourceState>,
    /// When the reading that is under way began.
    pub busy_since: Option<Instant>,
    pub ended: bool,
    /// How long its last reading took, if that counts towards backing off.
    pub cost: Duration,
}

/// Tells the user that a source has stopped giving all of its counters.
#[derive(Debug)]
pub struct Notice {
    pub status: SourceStatus,
    pub text: String,
}

/// How the user hears of the reason for a new state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Telling {
    AsItIs,
    /// Once for all sources of a file system.
    AsLockdown,
    /// Most nodes lack most file systems, which is no news.
    Not,
}

impl Board {
    pub fn lock(&self) -> MutexGuard<'_, BoardState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl BoardState {
    pub fn progress(&mut self, source: &Text) -> &mut Progress {
        self.sources.entry(source.clone()).or_default()
    }

    /// Records the state of `source` if it is a new one, and tells of its reason.
    pub fn set_state(
        &mut self,
        source: &Text,
        status: SourceStatus,
        reason: Option<String>,
        telling: Telling,
    ) {
        let known = &mut self.progress(source).state;
        if (known.as_ref()).is_some_and(|known| known.status == status && known.reason == reason) {
            return;
        }
        let state = SourceState {
            time_ns: now_ns(),
            source: source.clone(),
            status,
            reason,
        };
        *known = Some(state.clone());
        let text = match telling {
            Telling::AsItIs => describe(&state),
            Telling::AsLockdown => {
                let file_system = source.split('-').next().unwrap_or_default();
                let is_news = self.locked_down.insert(file_system.to_owned());
                is_news.then(|| lockdown::notice(file_system))
            }
            Telling::Not => None,
        };
        let notice = text.map(|text| Notice { status, text });
        self.collected.notices.extend(notice);
        self.collected.records.push(Record::Source(state));
    }
}

/// Nothing for a source that works in full.
pub fn describe(state: &SourceState) -> Option<String> {
    let status = match state.status {
        SourceStatus::Unavailable => " is unavailable",
        SourceStatus::TimedOut => " timed out",
        SourceStatus::Working => " is incomplete",
        SourceStatus::NoData => "",
    };
    let reason = state.reason.as_ref()?;
    Some(format!("{}{status}: {reason}", state.source))
}
