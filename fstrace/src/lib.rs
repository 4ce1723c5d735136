//! fstrace times every file operation of network file systems, by process and job.
//!
//! Its interface is the command line and the formats in `docs/`; this library only runs it.

mod analysis;
mod bounded;
mod capture;
mod cli;
mod counters;
mod escape;
mod fs;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod kernel;
mod live;
mod model;
mod room;
mod serve;
mod stats;
mod trace;
mod units;
mod view;

pub use cli::run;
