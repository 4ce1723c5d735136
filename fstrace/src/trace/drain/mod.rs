//! From the probes' maps to the parts of an interval.

mod ledger;
mod namer;
mod path;
mod phantoms;
mod rows;
mod running;
mod slow;
mod targets;

pub use ledger::Ledger;
pub use namer::Namer;
pub use phantoms::Phantoms;
pub use rows::Rows;
pub use running::Running;
pub use slow::SlowCalls;
pub use targets::TargetNames;
