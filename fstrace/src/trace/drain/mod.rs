//! Takes what the probes' maps hold, and gives an interval's rows, slow calls, calls in flight and
//! losses.

mod counts;
mod job_cells;
mod ledger;
mod missed_returns;
mod node;
mod path;
mod retried;
mod rows;
mod running;
mod slow;
mod targets;

pub use counts::IntervalCounts;
pub use job_cells::JobCells;
pub use missed_returns::MissedReturns;
pub use node::NodeState;
pub use retried::take_left_faults;
pub use running::{RunningCallReader, RunningCalls};
pub use targets::ProbedTargets;
