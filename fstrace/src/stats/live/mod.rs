//! Reads a running node's native counters: takes descriptions of sources, and gives their readings.
//!
//! `name` chooses among the kinds of source. Each chosen one gets a `worker`, on a thread that can
//! be abandoned, as any reading can hang. The worker calls the source's own code with a `reader`,
//! and sends what it gets to the `collectors`, which never wait for it without a limit.

mod collected;
mod collectors;
mod kind;
mod name;
mod reader;
mod settings;
mod survey;
mod tool;
mod watcher;
mod worker;

pub use collected::Collected;
pub use collectors::Collectors;
pub use kind::{ReadSchedule, SourceKind};
pub use name::SourceName;
pub use reader::{Retention, SourceData, SourceFailure, SourceReader, SourceResult, UnreadFile};
pub use settings::SourceSettings;
pub use survey::survey;
pub use watcher::Watcher;
