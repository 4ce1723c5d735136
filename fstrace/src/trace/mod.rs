//! Takes a running node, and gives the model's records: what is mounted, who is calling, and what
//! the probes count. The tracer is handed a [`client::Client`] for each file system, and knows none
//! by name.

mod attach_gaps;
mod backoff;
mod base;
pub mod blocked;
pub mod client;
mod clock;
mod daemon_reads;
pub mod daemons;
mod detacher;
mod drain;
pub mod identity;
mod journal;
pub mod mounts;
pub mod operation;
pub mod probes;
mod request_files;
pub mod settings;
pub mod stalled;
mod tracer;

pub use blocked::snapshot::BlockedSnapshot;
pub use clock::Clock;
pub use daemon_reads::DaemonReads;
pub use identity::{Account, job_processes, process_of, running_owners, user_exists};
pub use journal::Journal;
pub use mounts::locate::{Location, MountTable};
pub use settings::{HookChoice, ProbeChoice, TraceSettings};
pub use tracer::Tracer;
