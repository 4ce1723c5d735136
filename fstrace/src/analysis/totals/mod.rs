//! Where did the time go? Takes rows, and gives their sums by the keys of a query.

pub mod group;
pub mod query;
pub mod tally;
