//! From the probes' maps to the parts of an interval.

mod ledger;
mod namer;
mod path;
mod phantoms;
mod rows;
mod running;
mod slow;

pub use ledger::Ledger;
pub use namer::{Namer, TargetNames};
pub use phantoms::Phantoms;
pub use rows::Rows;
pub use running::Running;
pub use slow::SlowCalls;
