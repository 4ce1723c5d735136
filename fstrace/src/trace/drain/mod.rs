//! From the probes' maps to the parts of an interval.

mod ledger;
mod missed_returns;
mod node;
mod path;
mod retried;
mod rows;
mod running;
mod slow;
mod stalled;
mod targets;

pub use ledger::Ledger;

pub use missed_returns::MissedReturns;
pub use node::NodeState;
pub use retried::take_left_faults;
pub use rows::RowCollector;
pub use running::{RunningCallReader, RunningCalls};
pub use slow::SlowCalls;
pub use stalled::StalledWaits;
pub use targets::TargetNames;
