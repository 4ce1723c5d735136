//! Which single calls were slow, or are blocked still?

pub mod blocked;
pub mod slow;
pub mod unlisted;
