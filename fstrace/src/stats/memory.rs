//! Ends a reading with an error before it runs into `ulimit -v`, where it would abort.

use std::fs;

use anyhow::{Result, ensure};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::units;

/// The process's size is looked up once for every this many bytes of text.
const CHECK_BYTES: usize = 256 << 10;
/// A line counts as at least this long, as even a short one may allocate a block.
const LEAST_LINE_BYTES: usize = 64;

#[derive(Debug, Default)]
pub struct MemoryGuard {
    /// `None` lets everything through.
    limit: Option<u64>,
    size: u64,
    /// The most that the process grew by between two checks.
    largest_step: u64,
    unchecked_bytes: usize,
    is_full: bool,
}

impl MemoryGuard {
    pub fn of_process() -> Self {
        let limit = getrlimit(Resource::RLIMIT_AS).ok().map(|(soft, _)| soft);
        let size = process_size();
        Self {
            limit: limit.filter(|limit| *limit != RLIM_INFINITY && size.is_some()),
            size: size.unwrap_or(0),
            ..Self::default()
        }
    }

    /// Call before parsing `length` more bytes of text. Fails if memory is about to run out.
    pub fn take(&mut self, length: usize) -> Result<()> {
        self.unchecked_bytes += length.max(LEAST_LINE_BYTES);
        match self.unchecked_bytes < CHECK_BYTES {
            true => self.check(),
            // Tables double as they grow, and are copied once at the end.
            false => self.ensure_room(self.largest_step.saturating_mul(4)),
        }
    }

    pub fn ensure_room(&mut self, bytes: u64) -> Result<()> {
        self.unchecked_bytes = 0;
        let Some(limit) = self.limit else {
            return Ok(());
        };
        let size = process_size().unwrap_or(self.size);
        self.largest_step = self.largest_step.max(size.saturating_sub(self.size));
        self.size = size;
        self.is_full |= size.saturating_add(bytes) >= limit - limit / 16;
        self.check()
    }

    /// Fails if any earlier check found too little room.
    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.is_full,
            "the counters do not fit in the {} of memory that `ulimit -v` allows; raise that \
             limit, read fewer files at a time, or keep fewer jobs with --top or --job",
            units::size(self.limit.unwrap_or(0))
        );
        Ok(())
    }
}

fn process_size() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|it| it.strip_prefix("VmSize:"))?;
    let kibibytes: u64 = size.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
