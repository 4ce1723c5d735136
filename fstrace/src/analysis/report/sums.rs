//! Takes the intervals and events of all of a report's captures, and sums them.

use std::collections::BTreeMap;

use super::capture_log::CaptureLog;
use crate::analysis::calls::slow::SlowLog;
use crate::analysis::completeness::node_losses::NodeLosses;
use crate::analysis::findings::FindingEvidence;
use crate::analysis::{ClientCalls, ClientLog, Groups, HostEvent, Query, UnlistedSlowCalls};
use crate::model::{Event, Interval, Row, SlowCall, Text, Unattributed, grow};

/// The most events that are listed, and the most warnings that are taken from events.
const EVENTS_LISTED: usize = 1000;

#[derive(Default)]
pub struct ReportSums {
    pub groups: Groups,
    pub waits: Groups,
    pub slow: SlowLog,
    pub evidence: FindingEvidence,
    pub client_calls: ClientCalls,
    pub clients: ClientLog,
    node_losses: NodeLosses,
    /// The calls in overflow rows.
    overflowed: u64,
    /// The calls that a filter left out only because their owner is not known.
    undecided: u64,
    /// The same for `--path`, and the calls whose file is not known.
    pathless: u64,
    pub events: Vec<HostEvent>,
    events_omitted: u64,
    /// Each warning, with the hosts that gave it.
    warnings: BTreeMap<String, Vec<Text>>,
}

impl ReportSums {
    pub fn add_interval(
        &mut self,
        query: &Query,
        capture: &mut CaptureLog,
        mut interval: Interval,
    ) {
        capture.count(&mut interval, &mut self.node_losses);
        let interval = &interval;
        let catalog = &capture.stream.catalog;
        for (origin, row) in catalog.rows(interval) {
            self.groups.add(query, origin, row);
            self.client_calls.add(origin, row);
            self.clients.add(origin, row);
            if query.hides_wait(row, origin.top_layer()) {
                self.waits.add_any(query, origin, row);
            }
            if origin.unattributed() == Some(Unattributed::Overflow) && query.shows_row(origin, row)
            {
                grow(&mut self.overflowed, row.count);
            }
        }
        let top = |owner, mount| catalog.origin(owner, Some(mount)).top_layer();
        let shows_row = |it: &Row| query.shows(it.layer, Some(&it.op), top(it.owner, it.mount));
        let shows_call =
            |it: &SlowCall| query.shows(it.layer, Some(&it.op), top(it.owner, it.mount));
        for call in interval.slow.iter().filter(|call| shows_call(call)) {
            self.slow.add(catalog, call);
        }
        let slow_ns = capture.stream.header.slow_ns;
        let unlisted = UnlistedSlowCalls::of_part(interval, slow_ns, shows_row, shows_call);
        self.slow.unlisted.add(unlisted);
        grow(&mut self.undecided, interval.undecided);
        grow(&mut self.pathless, interval.pathless);
        self.evidence
            .add(query, &capture.stream, interval, &capture.counted.in_flight);
    }

    pub fn add_event(&mut self, host: &Text, event: Event) {
        let event = HostEvent {
            time_ns: event.time_ns,
            host: host.clone(),
            kind: event.kind,
            text: event.text,
        };
        // Each job's capture repeats the node's events.
        match self.events.contains(&event) {
            true => {}
            false if self.events.len() >= EVENTS_LISTED => self.events_omitted += 1,
            false => self.events.push(event),
        }
    }

    pub fn warn(&mut self, host: &Text, text: String) {
        if self.warnings.len() >= EVENTS_LISTED && !self.warnings.contains_key(&text) {
            self.events_omitted += 1;
            return;
        }
        let hosts = self.warnings.entry(text).or_default();
        if !hosts.contains(host) {
            hosts.push(host.clone());
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let calls = |count: u64, of_one: &str, of_many: &str| match count {
            1 => format!("1 call {of_one}"),
            _ => format!("{count} calls {of_many}"),
        };
        let mut warnings = Vec::new();
        if self.overflowed > 0 {
            warnings.push(format!(
                "the kernel's table was full, so {} merged into the overflow rows: \
                 their figures are exact, but their process and job are not known; \
                 record with a greater --max-cells, or a shorter interval (-i)",
                calls(self.overflowed, "was", "were")
            ));
        }
        if self.undecided > 0 {
            warnings.push(format!(
                "{} left out that may match the filter, as their process, job or \
                 user is not known (overflow, folded processes, or an unreadable environment)",
                calls(self.undecided, "is", "are")
            ));
        }
        if self.pathless > 0 {
            warnings.push(format!(
                "{} left out that may be under --path, as their file was not kept apart; \
                 --by file shows them as (others), and `record --max-files` keeps more",
                calls(self.pathless, "is", "are")
            ));
        }
        warnings.extend(self.slow.warning());
        warnings.extend(self.warnings.iter().map(|(text, hosts)| match &hosts[..] {
            [first, _, ..] => format!("{first} and {} more: {text}", hosts.len() - 1),
            _ => format!("{}: {text}", hosts.concat()),
        }));
        if self.events_omitted > 0 {
            let omitted = self.events_omitted;
            warnings.push(format!("{omitted} more events are only in the captures"));
        }
        warnings
    }
}
