//! The probes' arrays that are mapped into this process, and so are read without a system call.

use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::ptr::NonNull;

use anyhow::{Context, Result, ensure};
use aya::maps::MapData;
use bytemuck::Pod;
use fstrace_common::front::{self, FrontSlot};
use fstrace_common::thread::Thread;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use super::marks::Mark;

/// An array that is mapped into this process.
pub struct MappedArray<T> {
    start: NonNull<libc::c_void>,
    pub length: usize,
    item: PhantomData<T>,
}

impl<T: Pod> MappedArray<T> {
    pub fn new(map: &MapData) -> Result<Self> {
        let info = map.info()?;
        let packed =
            size_of::<T>().is_multiple_of(8) && info.value_size() as usize == size_of::<T>();
        ensure!(packed, "a map's values are not what fstrace expects");
        let length = info.max_entries() as usize;
        let bytes = NonZeroUsize::new(length * size_of::<T>()).context("a map is empty")?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no other mapping is disturbed.
        let start = unsafe {
            mmap(
                None,
                bytes,
                access,
                MapFlags::MAP_SHARED,
                map.fd().as_fd(),
                0,
            )
        }?;
        Ok(Self {
            start,
            length,
            item: PhantomData,
        })
    }

    /// A pointer to an item. The probes write at any time, so every access must be volatile or
    /// atomic.
    pub fn item(&self, index: usize) -> Option<*mut T> {
        (index < self.length).then(|| self.first().wrapping_add(index))
    }

    pub fn first(&self) -> *mut T {
        self.start.as_ptr().cast()
    }
}

impl MappedArray<Thread> {
    /// The slots that are in use.
    pub fn threads(&self) -> impl Iterator<Item = Thread> {
        (0..self.length).filter_map(|index| {
            let slot = self.item(index)?;
            // SAFETY: the slot is mapped, and any bytes are a `Thread`. Most slots are unused,
            // so one word is read before the whole.
            unsafe {
                ((&raw const (*slot).task).read_volatile() != 0).then(|| slot.read_volatile())
            }
        })
    }
}

impl<T> Drop for MappedArray<T> {
    fn drop(&mut self) {
        // SAFETY: `new` made this mapping, and no pointer into it outlives `self`.
        let _ = unsafe { munmap(self.start, self.length * size_of::<T>()) };
    }
}

// SAFETY: the mapping belongs to no thread, and is shared with the probes in any case: every access
// through it is volatile or atomic.
unsafe impl<T: Pod> Send for MappedArray<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Pod> Sync for MappedArray<T> {}

/// One of the tables of [`front`].
pub struct FrontTable<K, V> {
    slots: MappedArray<FrontSlot<K, V>>,
    mark: Mark,
}

impl<K: Pod + Default + PartialEq, V: Pod> FrontTable<K, V>
where
    FrontSlot<K, V>: Pod,
{
    pub(super) fn new(map: &MapData, mark: Mark) -> Result<Self> {
        let slots = MappedArray::new(map)?;
        Ok(Self { slots, mark })
    }

    /// Empties the half of a generation that the probes have left.
    pub fn drain(&mut self, generation: u32) -> Vec<(K, V)> {
        let mut cells = Vec::new();
        if !self.mark.take() {
            return cells;
        }
        for slot in self.claimed(generation) {
            // SAFETY: the slot is mapped, any bytes are a slot, and no probe uses this half.
            let FrontSlot { key, cell, .. } = unsafe {
                let taken = slot.read_volatile();
                slot.write_bytes(0, 1);
                taken
            };
            cells.extend((key != K::default()).then_some((key, cell)));
        }
        if self.claimed(generation + 1).next().is_some() {
            self.mark.set();
        }
        cells
    }

    fn claimed(&self, generation: u32) -> impl Iterator<Item = *mut FrontSlot<K, V>> {
        let half = front::half(generation, self.slots.length);
        let slots = half.filter_map(|index| self.slots.item(index));
        // SAFETY: the slot is mapped, and any bytes are a number.
        slots.filter(|slot| unsafe { (&raw const (**slot).claims).read_volatile() } != 0)
    }
}
