//! Turns the state histories of Lustre's imports (a client's connections to its targets) into
//! events, so that an eviction shows even if it was over between two readings.

use std::collections::HashMap;

use crate::model::{Event, EventKind};

/// An idle import lets its connection go and takes it up again all the time, through these states.
const ROUTINE: [&str; 5] = ["FULL", "IDLE", "NEW", "CONNECTING", "CLOSED"];
const CONNECTED: [&str; 2] = ["FULL", "IDLE"];

#[derive(Clone, PartialEq, Eq)]
struct ImportStep {
    /// Since the Unix epoch.
    seconds: u64,
    state: String,
}

struct Import {
    history: Vec<ImportStep>,
    /// The last event left the import unconnected, so its recovery must be reported too.
    in_trouble: bool,
}

#[derive(Default)]
pub struct ImportStates {
    known: HashMap<String, Import>,
}

impl ImportStates {
    /// `states` are the name and the `state` file of every import there is.
    pub fn events(&mut self, states: impl Iterator<Item = (String, String)>) -> Vec<Event> {
        let mut before = std::mem::take(&mut self.known);
        let mut events = Vec::new();
        for (name, text) in states {
            let history: Vec<_> = text.lines().filter_map(step).collect();
            let is_connected = history
                .last()
                .is_none_or(|s| CONNECTED.contains(&&*s.state));
            let known = before.remove(&name);
            let steps = match &known {
                Some(known) => new_steps(&known.history, &history),
                // At the first reading, old steps matter only if the import is still unconnected.
                None if is_connected => &[],
                None => &history[history.len().saturating_sub(2)..],
            };
            let was_in_trouble = known.is_some_and(|known| known.in_trouble);
            let first_odd = steps.iter().position(|s| !ROUTINE.contains(&&*s.state));
            let news = if was_in_trouble { Some(0) } else { first_odd };
            events.extend(news.and_then(|first| event(&name, &steps[first..])));
            let in_trouble = news.is_some() && !is_connected;
            self.known.insert(
                name,
                Import {
                    history,
                    in_trouble,
                },
            );
        }
        events
    }
}

/// Parses a line such as ` - [ 1750000000, DISCONN ]`.
fn step(line: &str) -> Option<ImportStep> {
    let inside = line.trim().strip_prefix("- [")?.strip_suffix(']')?;
    let (seconds, state) = inside.split_once(',')?;
    Some(ImportStep {
        seconds: seconds.trim().parse().ok()?,
        state: state.trim().into(),
    })
}

/// The steps that `now` adds. The history is a ring, so `now` begins with a suffix of `before`.
fn new_steps<'a>(before: &[ImportStep], now: &'a [ImportStep]) -> &'a [ImportStep] {
    let mut ends = (0..before.len()).map(|start| &before[start..]);
    ends.find_map(|end| now.strip_prefix(end)).unwrap_or(now)
}

fn event(import: &str, steps: &[ImportStep]) -> Option<Event> {
    let first = steps.first()?;
    let states: Vec<_> = steps.iter().map(|step| step.state.as_str()).collect();
    let what = match states.contains(&"EVICTED") {
        true => "was evicted",
        false if states.last() == Some(&"FULL") => "reconnected",
        false => "is not connected",
    };
    Some(Event {
        time_ns: first
            .seconds
            .checked_mul(1_000_000_000)
            .unwrap_or_else(crate::units::wall_ns),
        kind: EventKind::Connection,
        mount: None,
        text: format!("{import} {what}: {}", states.join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(imports: &mut ImportStates, history: &[(u64, &str)]) -> Vec<String> {
        let steps = history
            .iter()
            .map(|(time, state)| format!(" - [ {time}, {state} ]\n"));
        let text = format!(
            "current_state: FULL\nstate_history:\n{}",
            steps.collect::<String>()
        );
        let events = imports.events([("fs-OST0000-osc".into(), text)].into_iter());
        events.into_iter().map(|event| event.text).collect()
    }

    #[test]
    fn an_eviction_between_two_readings_shows_once_and_idling_never() {
        let mut imports = ImportStates::default();
        let mut history = vec![(1, "DISCONN"), (1, "CONNECTING"), (1, "FULL")];
        assert!(read(&mut imports, &history).is_empty());
        history.extend([
            (30, "CONNECTING"),
            (30, "IDLE"),
            (40, "CONNECTING"),
            (40, "FULL"),
        ]);
        assert!(read(&mut imports, &history).is_empty());
        history.extend([(50, "DISCONN"), (50, "EVICTED"), (51, "FULL")]);
        assert_eq!(
            read(&mut imports, &history[2..]),
            ["fs-OST0000-osc was evicted: DISCONN, EVICTED, FULL"]
        );
        assert!(read(&mut imports, &history[2..]).is_empty());
    }

    #[test]
    fn an_outage_that_began_earlier_shows_with_its_end() {
        let mut imports = ImportStates::default();
        let mut history = vec![(1, "FULL"), (5, "DISCONN"), (6, "CONNECTING")];
        assert_eq!(
            read(&mut imports, &history),
            ["fs-OST0000-osc is not connected: DISCONN, CONNECTING"]
        );
        history.push((9, "FULL"));
        assert_eq!(
            read(&mut imports, &history),
            ["fs-OST0000-osc reconnected: FULL"]
        );
    }
}
