use crate::fs::counters::CounterRules;

pub static COUNTERS: CounterRules = CounterRules;
