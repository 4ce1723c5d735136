//! From the probes' maps to the parts of an interval.

mod ledger;
mod namer;
mod path;
mod phantoms;
mod retried;
mod rows;
mod running;
mod slow;
mod stalled;
mod targets;

pub use ledger::Ledger;
use namer::Named;
pub use namer::Namer;
pub use phantoms::Phantoms;
pub use retried::take_left_faults;
pub use rows::Rows;
pub use running::{Running, Snapshot};
pub use slow::SlowCalls;
pub use stalled::StalledWaits;
pub use targets::TargetNames;
