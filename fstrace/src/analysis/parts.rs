//! A job's capture may go on in further files. The calls of those that a report lacks are lost.

use std::collections::{BTreeMap, HashMap};

use super::Period;
use super::session::Session;
use super::tally::{grow, sum};
use crate::model::{Layer, LossCause, MountId, Record};

/// Counts a file's calls as the service did, before any filter.
#[derive(Default)]
pub struct CallCount {
    top_layers: HashMap<MountId, Layer>,
    calls: u64,
}

impl CallCount {
    pub fn learn(&mut self, record: &Record) {
        match record {
            Record::Mount(mount) => drop(self.top_layers.insert(mount.id, mount.top_layer)),
            Record::Interval(interval) => {
                let rows = interval.rows.iter().filter(|row| {
                    let top = self.top_layers.get(&row.mount);
                    top.is_none_or(|top| *top == row.layer)
                });
                let written = sum(rows.map(|row| row.count));
                grow(&mut self.calls, written);
                grow(&mut self.calls, interval.lost.of(&LossCause::NotWritten));
            }
            _ => {}
        }
    }
}

/// The calls of the files that came before or between those of `sessions`, and reach into `window`.
pub fn missing_calls<'a>(sessions: impl Iterator<Item = &'a Session>, window: Period) -> u64 {
    let mut jobs = HashMap::<_, BTreeMap<_, (u64, &Session)>>::new();
    for session in sessions {
        let header = &session.header;
        if let Some(part) = header.part {
            let parts = jobs.entry((&header.host, &header.id)).or_default();
            let own = (part.calls_before, session);
            let known = parts.entry(part.number).or_insert(own);
            // Of two copies, one may have been taken while the file was still growing.
            if known.1.call_count.calls < session.call_count.calls {
                *known = own;
            }
        }
    }
    let mut missing = 0;
    for parts in jobs.into_values() {
        let (mut next, mut told, mut is_open) = (1, 0, true);
        for (number, (calls_before, session)) in parts {
            if number > next && is_open && window.begins_before(session.start) {
                grow(&mut missing, calls_before.saturating_sub(told));
            }
            next = number.saturating_add(1);
            told = sum([calls_before, session.call_count.calls]);
            is_open = window.ends_after(session.clock.reached());
        }
    }
    missing
}
