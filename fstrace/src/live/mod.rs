//! A live session: takes settings, and gives the records of the probes and the native counters
//! together, one interval at a time. [`run`] drives every live command.

mod blindness;
mod check;
mod diagnosis;
mod driver;
mod node_filter;
mod rest;
mod session;
mod signals;
mod tracer_thread;

pub use check::{CALLS_COMMAND, CheckRequest, CheckedFolder, make_known_calls};
pub use diagnosis::{diagnose, diagnose_and_check};
pub use driver::{Feed, Sink, block_on, run};
pub use node_filter::*;
pub use rest::RestSettings;
pub use session::{Session, SessionSettings, header};
pub use signals::{Signals, exit_if_told_twice};
