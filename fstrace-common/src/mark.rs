//! The indices of [`crate::count::Control::marks`]. A probe sets a table's mark when it adds to the
//! table, and user space reads only tables that are marked: walking even an empty hash map touches
//! each of its buckets.

/// No table: a thread has looked up its owner anew, or a process has changed or ended.
pub const ACTIVITY: usize = 0;
pub const FRONT_CELLS: usize = 1;
pub const CELLS: usize = 2;
pub const OVERFLOW: usize = 3;
pub const REQUESTS: usize = 4;
pub const RETRIED: usize = 5;
/// While all marks below this are clear, nothing has happened that user space must look at.
pub const OF_EVENTS: usize = 6;

pub const SPILLED: usize = 6;
pub const FRONT_FILE_CELLS: usize = 7;
pub const FILE_CELLS: usize = 8;
pub const FILE_NAMES: usize = 9;
pub const REQUEST_JOBS: usize = 10;
pub const COUNT: usize = 12;
