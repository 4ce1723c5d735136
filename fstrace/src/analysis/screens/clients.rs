//! Takes the latest native counters, and gives the figures of each client that they list.

use std::collections::HashMap;

use crate::analysis::{Block, LatestCounters};
use crate::model::{Counter, Subject, Value};

pub struct ClientCounters<'a> {
    /// The counters since the client was mounted.
    total: &'a Block,
    /// The change between the last two readings. An idle client has none.
    change: Option<&'a Block>,
}

impl LatestCounters {
    pub fn clients(&self) -> Vec<ClientCounters<'_>> {
        let changes: HashMap<_, _> = self.blocks().map(|it| (&it.subject, it)).collect();
        let client = |total| ClientCounters {
            total,
            change: changes.get(&total.subject).copied(),
        };
        self.client_totals().map(client).collect()
    }
}

impl ClientCounters<'_> {
    pub fn subject(&self) -> &Subject {
        &self.total.subject
    }

    pub fn counter(&self, name: &str) -> Option<&Counter> {
        self.total.counter(name)
    }

    pub fn gauge(&self, name: &str) -> Option<u64> {
        match self.counter(name)?.value {
            Some(Value::Number(number)) => Some(number.as_f64() as u64),
            _ => None,
        }
    }

    pub fn detail(&self, name: &str) -> Option<String> {
        let detail = self.total.details.get(name);
        detail.or(self.subject().labels.get(name)).map(Into::into)
    }

    /// How much the sum of a counter grew a second, between the last two readings.
    pub fn growth(&self, name: &str) -> Option<u64> {
        self.counter(name)?.sum?;
        let change = self.change?;
        let amount = change.counter(name).map_or(Some(0), |it| it.sum)?;
        let length_ns = change.length_ns.filter(|ns| *ns > 0)?;
        Some((amount as f64 * 1e9 / length_ns as f64).round() as u64)
    }

    /// The client's own gauge `PREFIX_NAME`, or else what `derive` makes of the counter `name`.
    pub fn statistic(
        &self,
        prefix: &str,
        name: &str,
        derive: fn(&Counter) -> Option<f64>,
    ) -> Option<u64> {
        let derived = || Some(derive(self.counter(name)?)?.round() as u64);
        self.gauge(&format!("{prefix}_{name}")).or_else(derived)
    }
}
