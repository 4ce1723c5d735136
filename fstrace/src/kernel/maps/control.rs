//! Steers the probes through the variables that they share with this process.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use aya::maps::{Array, IterableMap, MapData};
use bytemuck::Zeroable;
use fstrace_common::count::{self, COMPLETERS};
use fstrace_common::files::InodeTable;

use super::mapped::MappedArray;
use super::marks::Marks;
use crate::kernel::preemption::undisturbed;
use crate::kernel::sys;

/// The probes' shared variables.
pub struct ControlMap {
    mapped: Arc<MappedArray<count::Control>>,
    /// Updating a map of maps waits until every running program has ended.
    barrier: OwnedFd,
    barrier_content: Array<MapData, u32>,
}

impl ControlMap {
    pub(super) fn new(map: MapData, own_cells_quota: u32) -> Result<Self> {
        let barrier_content = Array::create(1, 0)?;
        let barrier = sys::create_array_of_maps(barrier_content.map().fd().as_fd())?;
        let control = Self {
            mapped: Arc::new(MappedArray::new(&map)?),
            barrier,
            barrier_content,
        };
        (control.word(std::mem::offset_of!(count::Control, own_cells_quota)))
            .store(own_cells_quota, Ordering::SeqCst);
        Ok(control)
    }

    pub fn marks(&self) -> Marks {
        Marks(Arc::clone(&self.mapped))
    }

    /// Tells the probes how many environment variables are looked for.
    pub(super) fn set_variables(&self, count: u32) {
        self.word(std::mem::offset_of!(count::Control, variables))
            .store(count, Ordering::SeqCst);
    }

    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: callers pass the offset of a `u32` member, which lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.mapped.first().byte_add(offset).cast()) }
    }

    /// Switches the probes to `generation`, which none of them may still be using.
    pub fn set_generation(&self, generation: u32) {
        if generation != count::PAUSED {
            let (control, half) = (self.mapped.first(), generation as usize % 2);
            // SAFETY: all are mapped, and no probe touches them until the store below.
            unsafe {
                (&raw mut (*control).slow[half]).write_volatile(Zeroable::zeroed());
                (&raw mut (*control).own_cells[half]).write_volatile(0);
                (&raw mut (*control).files[half]).write_bytes(0, 1);
            }
        }
        self.word(std::mem::offset_of!(count::Control, generation))
            .store(generation, Ordering::SeqCst);
    }

    /// The number of slow calls in a generation that the probes have left.
    pub fn slow_calls(&self, generation: u32) -> u64 {
        // SAFETY: the quota is mapped, and any bytes are a number.
        unsafe {
            (&raw const (*self.mapped.first()).slow[generation as usize % 2].seen).read_volatile()
        }
    }

    /// Returns when no probe that began before the call is still running.
    pub fn wait_for_probes(&self) -> Result<()> {
        let content = self
            .barrier_content
            .map()
            .fd()
            .as_fd()
            .as_raw_fd()
            .to_ne_bytes();
        // SAFETY: the values of an array of maps are descriptors.
        undisturbed(|| unsafe { sys::set_first(self.barrier.as_fd(), &content) })
            .context("cannot wait for the probes")
    }

    /// Tells the probes the addresses of the completion functions that are being probed.
    pub fn set_completers(&self, addresses: [u64; COMPLETERS]) {
        // SAFETY: the place is mapped, and the probes only read it.
        unsafe { (&raw mut (*self.mapped.first()).completers).write_volatile(addresses) };
    }

    /// Has FUSE requests counted by file, or with a table at address zero no longer.
    pub fn set_inode_table(&self, table: InodeTable) {
        // SAFETY: the place is mapped, and the probes only read it.
        unsafe { (&raw mut (*self.mapped.first()).inodes).write_volatile(table) };
    }

    /// Makes every thread look its owner and mount up again.
    pub fn invalidate_caches(&self) {
        self.word(std::mem::offset_of!(count::Control, epoch))
            .fetch_add(1, Ordering::SeqCst);
    }
}
