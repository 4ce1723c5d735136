//! The harness of the end-to-end tests, which know fstrace only as a binary.
//!
//! A test starts a [`Recording`], runs a [`Workload`] on the [`Lab`]'s mount, and compares the
//! [`Report`] of the [`Capture`] with the workload's own [`Ledger`]. Most tests share the
//! recording of a [`Session`]: see [`Test::during`].

mod capture;
mod cgroup;
mod explanation;
mod fstrace;
mod guard;
mod lab;
mod ledger;
mod process;
mod report;
mod session;
mod suite;
mod task;
mod terminal;
mod workload;

pub use capture::{Capture, Document, Totals};
pub use cgroup::{Cgroup, Hierarchy};
pub use explanation::{Cause, Explanation};
pub use fstrace::{Recording, fstrace};
pub use guard::Guard;
pub use lab::{Feature, Fs, Lab};
pub use ledger::{Ledger, Tally};
pub use process::{Finished, PATIENCE, Process, wait_until};
pub use report::{Call, Finding, PlaceRow, Report, Row};
pub use session::{Act, Check, Seen, Session, act, check};
pub use suite::{Boot, Promise, Shared, Test, run};
pub use task::{Counts, Task};
pub use terminal::Terminal;
pub use workload::{Prepared, Workload};
