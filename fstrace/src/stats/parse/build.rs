//! Short ways for parsers to make counters, labels and blocks.

use crate::counters::Block;
use crate::model::{Counter, Labels};

impl Counter {
    /// A number of events, and nothing else.
    pub fn counted(name: &str, count: u64) -> Self {
        Self {
            count: Some(count),
            ..Self::new(name, None)
        }
    }

    /// A number of events, and the sum of their sizes or times.
    pub fn summed(name: &str, unit: &str, count: Option<u64>, sum: Option<u64>) -> Self {
        Self {
            count,
            sum,
            ..Self::new(name, Some(unit))
        }
    }
}

impl Labels {
    /// The labels that have a value.
    pub fn known<const N: usize>(labels: [(&str, Option<&str>); N]) -> Self {
        (labels.into_iter())
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }
}

impl Block {
    /// Adds `counter` unless the block has one of that name, and tells whether it did.
    pub fn push_new(&mut self, counter: Counter) -> bool {
        let is_new = self.counter(&counter.name).is_none();
        self.counters.extend(is_new.then_some(counter));
        is_new
    }
}
