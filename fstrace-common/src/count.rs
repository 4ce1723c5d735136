//! The layouts of what the probes count and report: cells, books and slow calls. Also the variables
//! through which user space steers the probes and reads kernel memory.

use bytemuck::{Pod, Zeroable};

use crate::bucket::{self, PER_DOUBLING};
use crate::files::{FileQuota, InodeTable};
use crate::mark;

/// The layers, as [`Call::layer`] numbers them. Runs of different releases read each other's maps,
/// so these numbers must not change. Any number not listed here belongs to the `rpc` layer.
pub mod layer {
    pub const VFS: u8 = 0;
    pub const WAIT: u8 = 1;
    pub const FOP: u8 = 2;
    /// A FUSE daemon's requests to its servers.
    pub const DAEMON_RPC: u8 = 6;
    pub const AIO: u8 = 7;
    /// The number of a kernel client's first protocol; its other protocols follow. Each protocol
    /// needs its own, because their operation numbers overlap.
    pub const FIRST_PROTOCOL: u8 = 8;
}

/// In place of an errno: the name that was looked up does not exist.
pub const MISSING: u16 = u16::MAX;

/// In place of a target: there is none, or it is unknown.
pub const NO_TARGET: u32 = 0;

/// Threads of one process count in this many cells, so that they seldom share a cache line.
pub const SHARDS: u32 = 8;

pub const DEFAULT_CELLS: u32 = 65536;

/// Who did what, and how it ended. It is the key of a [`Cell`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
pub struct Call {
    pub owner: u64,
    pub mount: u32,
    pub target: u32,
    /// User space's number for the operation, or the protocol's own.
    pub op: u16,
    pub errno: u16,
    pub layer: u8,
    /// `doubling`, `shard` and `generation` tell apart the cells of one kind of call.
    pub doubling: u8,
    pub shard: u8,
    pub generation: u8,
}

/// One doubling of the histogram of one kind of [`Call`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Cell {
    pub total_ns: u64,
    pub bytes: u64,
    /// The baseline has no compare-and-swap, so a race can lose an update of `min_ns` or `max_ns`.
    pub min_ns: u64,
    pub max_ns: u64,
    pub buckets: [u32; PER_DOUBLING],
}

impl Cell {
    /// The cell of a single call, and its doubling.
    pub const fn of_one(duration_ns: u64) -> (Self, u8) {
        let index = bucket::index(duration_ns) as usize;
        let mut buckets = [0; PER_DOUBLING];
        buckets[index % PER_DOUBLING] = 1;
        let cell = Self {
            total_ns: duration_ns,
            bytes: 0,
            min_ns: duration_ns,
            max_ns: duration_ns,
            buckets,
        };
        (cell, (index / PER_DOUBLING) as u8)
    }
}

/// One CPU's count of the calls that entered, and of those that will reach no cell.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Books {
    pub entered: u64,
    pub missed_return: u64,
    pub no_room: u64,
    pub cells_full: u64,
    /// Calls that were seen to end but not to begin. They are not in `entered`, so are not lost.
    pub untimed: u64,
    /// Asynchronous calls whose completion no probe was there to see.
    pub unwatched: u64,
    /// Asynchronous calls, whether or not their completion was probed. With `bystanders`, this
    /// tells whether the completion probes are worth their cost.
    pub queued: u64,
    /// Other file systems' asynchronous calls that ran the completion probes for nothing.
    pub bystanders: u64,
    /// Requests that failed a check of their calibrated layout.
    pub unreadable: u64,
    /// Messages to FUSE daemons that get no reply. They are no calls, but their daemons read them.
    pub forgets: u64,
}

/// How many kernel functions complete asynchronous calls: libaio's and io_uring's.
pub const COMPLETERS: usize = 2;

/// In place of a generation: the probes count nothing.
pub const PAUSED: u32 = 0;

/// The quota of slow calls to queue for each doubling of latency, in each generation.
pub const SLOW_PER_DOUBLING: u32 = 128;

/// The probes' shared variables, which user space maps.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Control {
    /// 1 or 2, or [`PAUSED`].
    pub generation: u32,
    /// Incremented to make every thread drop its cached owner and mount.
    pub epoch: u32,
    /// How many environment variables are being looked for.
    pub variables: u32,
    /// How many cells with a target a generation may make, before processes share their job's.
    pub own_cells_quota: u32,
    pub inodes: InodeTable,
    /// Indexed by [`mark`].
    pub marks: [u32; mark::COUNT],
    /// Keeps the fields above, which every call reads, off the cache lines that probes write.
    pub padding: [u32; 20 - mark::COUNT],
    /// The addresses of the functions that complete asynchronous calls, while they are probed.
    pub completers: [u64; COMPLETERS],
    /// Indexed by the generation's lowest bit.
    pub slow: [SlowQuota; 2],
    /// The cells that count against `own_cells_quota`, indexed likewise.
    pub own_cells: [u32; 2],
    /// Indexed likewise.
    pub files: [FileQuota; 2],
}

/// Bounds the slow calls of one generation while keeping the slowest.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SlowQuota {
    /// All slow calls, whether or not they were queued.
    pub seen: u64,
    pub slowest_ns: u64,
    /// Calls in doublings below this one are no longer queued.
    pub floor: u64,
    pub queued: [u32; 64],
}

/// The most components of a path that are kept, with its root.
pub const PATH_DEPTH: usize = 24;
/// Only the components that end within this many bytes are kept. Must be a power of two.
pub const PATH_BYTES: usize = 1024;
/// The kernel's `NAME_MAX`, and a NUL.
pub const NAME_BYTES: usize = 256;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct DentryPath {
    pub length: u32,
    /// Components from the leaf upwards, each ending in NUL. The root is `/`.
    pub names: [u8; PATH_BYTES + NAME_BYTES],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SlowCall {
    pub call: Call,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub bytes: u64,
    pub tid: u32,
    pub path: DentryPath,
}

/// The most bytes of one [`Peek`].
pub const PEEK_BYTES: usize = 512;
/// How many words of a tracepoint's context are copied to calibrate it. [`Peek::data`] then holds
/// [`CONTEXTS`] such copies.
pub const CONTEXT_WORDS: usize = 8;
pub const CONTEXTS: usize = PEEK_BYTES / (8 * CONTEXT_WORDS);

/// User space's request to read kernel memory, and its answer.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Peek {
    pub address: u64,
    pub length: u64,
    /// The thread that asks. The probe clears it when it has answered.
    pub tid: u32,
    pub failed: u32,
    /// The asking thread's `task_struct`, from which user space can start to follow pointers.
    pub task: u64,
    pub data: [u8; PEEK_BYTES],
}
