//! From a running node to the model: what is mounted, who is calling, and what the probes count.

mod arrivals;
mod backoff;
mod base;
mod blocked;
mod census;
mod clock;
mod detacher;
mod drain;
mod gluster;
mod identity;
mod journal;
mod lustre_device;
mod mounts;
mod operation;
mod outstanding;
mod probes;
mod procfs;
mod settings;
mod silence;
mod stalled;
mod tracer;
mod unseen;

pub use census::Census;
pub use clock::Clock;
pub use identity::{Account, census, process_of, running_owners, user_exists};
pub use journal::{Journal, wall_ns};
pub use mounts::locate::{Location, MountTable};
pub use settings::{HookChoice, ProbeChoice, Settings};
pub use tracer::Tracer;
