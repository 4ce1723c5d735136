//! Plain data. A live session yields a [`Header`], then [`Record`]s, then [`Totals`]; a capture,
//! read back, yields the same. The serialised form of these types is the capture format.

mod arithmetic;
mod call;
mod check;
mod counter;
#[cfg(test)]
pub mod example;
mod file_calls;
mod file_system;
mod filter;
mod histogram;
mod interval;
mod layer;
mod load;
mod mount;
mod mount_fit;
mod node;
mod operation;
mod owner;
mod place;
mod place_limit;
mod reading;
mod record;
mod span;
mod state;

pub use arithmetic::{grow, per_second, share, sum};
pub use call::{InFlight, SlowCall};
pub use check::{CountCheck, LayerCheck, LayerVerdict, MountCheck};
pub use counter::{Counter, CounterRow, Labels, Number, Subject, Value, Window};
pub use file_calls::{Accesses, FileCalls, SizeBucket};
pub use file_system::FileSystem;
pub use filter::{Choice, Filter, Verdict};
pub use histogram::{Bucket, Histogram};
pub use interval::{Interval, LossCause, Losses, Outcome, Row, RowKey};
pub use layer::Layer;
pub use load::Load;
pub use mount::{Mount, MountId};
pub use mount_fit::Fit;
pub use node::{Diagnosis, ServerQueue, UntracedMount};
pub use operation::{Direction, Op, OpClass, OpRole, Operation};
pub use owner::{JobKey, JobSource, Life, Owner, OwnerId, Unattributed};
pub use place::{Place, is_under, parent};
pub use place_limit::PlaceLimit;
pub use reading::{Basis, Reading, Sample};
pub use record::{Header, Part, Record, Totals};
pub use span::Span;
pub use state::{Event, EventKind, Mechanism, ProbeState, ProbeStatus, SourceState, SourceStatus};

/// Short text that is cloned often. Much of it is users' own, and must be escaped where shown.
pub type Text = compact_str::CompactString;

/// For a table in which every row is looked up. The standard hash would take a sixth of a report's
/// time.
pub type FastMap<K, V> = foldhash::HashMap<K, V>;

/// Keeps a field at its default out of a capture.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
