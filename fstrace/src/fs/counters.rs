pub struct CounterRules;
