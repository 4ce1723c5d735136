//! Takes what the probes' maps hold, and gives an interval's rows, files, slow calls, calls in flight
//! and losses.

mod counts;
mod files;
mod job_cells;
mod ledger;
mod lives;
mod missed_returns;
mod node;
mod path;
mod retried;
mod rows;
mod running;
mod slow;
mod targets;

pub use counts::IntervalCounts;
pub use files::FileCells;
pub use job_cells::JobCells;
pub use lives::Lives;
pub use missed_returns::MissedReturns;
pub use node::NodeState;
pub use retried::LeftFaults;
pub use running::{RunningCallReader, RunningCalls};
pub use targets::ProbedTargets;
