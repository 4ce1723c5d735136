//! The rules of every file system's own counters, to hand to `counters` and `stats`.

use std::sync::LazyLock;

pub use crate::counters::rules::CounterRules;
use crate::counters::rules::RuleSet;

pub fn rules() -> RuleSet {
    static RULES: LazyLock<Vec<&CounterRules>> =
        LazyLock::new(|| super::ALL.iter().map(|fs| fs.counters).collect());
    RuleSet(&RULES)
}
