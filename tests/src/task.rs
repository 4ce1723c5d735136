//! What the `workload` binary can be asked to do.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The workload's only argument, as JSON.
///
/// The workload prepares, prints `ready`, waits for a line on its standard input, works, and
/// prints its [`Ledger`](crate::Ledger).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Every operation that is counted exactly, some failing, in the new directory `dir`.
    Mixed {
        dir: PathBuf,
        counts: Counts,
        /// Only calls that reach a FUSE daemon one for one.
        direct_only: bool,
    },
    /// One row of docs/operations.md in the new directory `dir`. A child makes the calls and
    /// nothing else, and the ledger has its pid.
    Call {
        dir: PathBuf,
        name: String,
        times: u32,
    },
    /// `statfs`, which no cache answers, so it marks a process in every layer.
    Statfs {
        dir: PathBuf,
        threads: u32,
        each: u32,
    },
    /// Forks `count` children in turn, with the pids in `reuse` where they are free. Each makes
    /// one `statfs`.
    Forks {
        dir: PathBuf,
        count: u32,
        reuse: Vec<u32>,
    },
    /// Direct writes of consecutive blocks, then direct reads of them.
    Direct {
        file: PathBuf,
        size: usize,
        writes: u32,
        reads: u32,
    },
    /// Makes `count` files of one small write each, in directories of a thousand under `dir`.
    /// Halfway it makes `dir/slow`, with so many synced writes.
    ManyFiles {
        dir: PathBuf,
        count: u32,
        slow_writes: u32,
    },
    /// One `mkdir` after another in `dir`.
    Mkdirs { dir: PathBuf, count: u32 },
    /// Each thread makes `dir/dN/new`, or `dir/newN` with `one_directory`. The parents are opened
    /// beforehand, so that behind a stalled server it is the `mkdir` that blocks.
    ParallelMkdirs {
        dir: PathBuf,
        threads: u32,
        one_directory: bool,
    },
    /// Cached reads, with one write and `fsync` in their midst.
    FsyncAmongReads { file: PathBuf, reads: u32 },
    /// Mounts an empty FUSE file system of type `fuse.SUBTYPE`, and serves it as `uid` until it
    /// is unmounted.
    Fuse {
        dir: PathBuf,
        /// Its type and source, as mountinfo shows them.
        kind: String,
        source: String,
        uid: u32,
    },
}

/// How often [`Task::Mixed`] does each thing. Primes keep one count from passing for another.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counts {
    /// Of each kind: plain, positioned, vectored, and both.
    pub writes: u32,
    pub reads: u32,
    pub fsyncs: u32,
    pub files: u32,
    pub renames: u32,
    pub directories: u32,
    pub failures: u32,
}

impl Counts {
    pub const SMALL: Self = Self {
        writes: 11,
        reads: 7,
        fsyncs: 5,
        files: 17,
        renames: 13,
        directories: 19,
        failures: 3,
    };
    pub const LARGE: Self = Self {
        writes: 23,
        reads: 19,
        fsyncs: 11,
        files: 31,
        renames: 29,
        directories: 13,
        failures: 7,
    };
}
