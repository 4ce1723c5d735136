//! Takes the probes' maps, and gives user space typed access to them.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use aya::maps::lpm_trie::{Key, LpmTrie};
use aya::maps::{Array, HashMap, IterableMap, Map, MapData, PerCpuArray};
use aya_obj::generated::{BPF_ANY, BPF_NOEXIST};
use bytemuck::{Pod, Zeroable};
use fstrace_common::calibration::Calibration;
use fstrace_common::count::{
    self, Books, COMPLETERS, Call, Cell, DentryPath, Peek, SlowCall, layer,
};
use fstrace_common::discovery::SeenTables;
use fstrace_common::files::{FileCell, FileName, InodeTable, OpenFile};
use fstrace_common::fuse::{Daemon, Subtype};
use fstrace_common::identity::{
    Announcement, CgroupPath, Environment, Exit, Process, RequestJob, VARIABLE_NAME_BYTES, Variable,
};
use fstrace_common::request::{Request, RequestKey, RetriedFault, TargetName};
use fstrace_common::thread::{Frame, Thread};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};

use super::preemption::undisturbed;
use super::{loader, sys};

pub struct Maps {
    pub control: ControlMap,
    pub cells: HashTable<Call, Cell>,
    pub overflow: HashTable<Call, Cell>,
    pub jobs: HashTable<u64, u64>,
    pub slow: QueueMap<SlowCall>,
    pub file_cells: HashTable<u64, FileCell>,
    pub file_names: HashTable<u64, FileName>,
    pub directory_names: HashTable<u64, DentryPath>,
    pub spilled_files: HashTable<u64, OpenFile>,
    pub requests: HashTable<RequestKey, Request>,
    pub calibrations: HashTable<u16, Calibration>,
    pub refuted: HashTable<u16, u8>,
    pub retried: HashTable<RequestKey, RetriedFault>,
    pub targets: HashTable<u32, TargetName>,
    pub disconnects: HashTable<u64, u64>,
    pub mounts: HashTable<u64, u32>,
    pub subtypes: HashTable<Subtype, u32>,
    pub seen_tables: HashTable<SeenTables, u8>,
    pub daemons: HashTable<u32, Daemon>,
    pub readers: HashTable<u32, u64>,
    pub processes: HashTable<u32, Process>,
    pub announcements: QueueMap<Announcement>,
    pub exits: QueueMap<Exit>,
    pub environments: HashTable<u64, Environment>,
    pub cgroups: HashTable<u64, CgroupPath>,
    pub request_jobs: HashTable<u64, RequestJob>,
    pub(super) peek: MappedArray<Peek>,
    threads: MappedArray<Thread>,
    spilled: HashTable<u64, Thread>,
    books: PerCpuArray<MapData, Plain<Books>>,
    wanted: LpmTrie<MapData, [u8; VARIABLE_NAME_BYTES], Plain<Variable>>,
}

impl Maps {
    pub(super) fn new(open: &dyn Fn(&str) -> Result<MapData>) -> Result<Self> {
        let cells = HashTable::new(open("CELLS")?)?;
        // The rest is for jobs' cells, for calls without a target, and for the other generation.
        let own_cells_quota = cells.capacity() as u32 / 8;
        Ok(Self {
            control: ControlMap::new(open(loader::CONTROL)?, own_cells_quota)?,
            cells,
            overflow: HashTable::new(open("OVERFLOW")?)?,
            jobs: HashTable::new(open("JOBS")?)?,
            slow: QueueMap(Map::Queue(open("SLOW")?).try_into()?),
            file_cells: HashTable::new(open("FILE_CELLS")?)?,
            file_names: HashTable::new(open("FILE_NAMES")?)?,
            directory_names: HashTable::new(open("DIRECTORY_NAMES")?)?,
            spilled_files: HashTable::new(open("SPILLED_FILES")?)?,
            requests: HashTable::new(open("REQUESTS")?)?,
            calibrations: HashTable::new(open("CALIBRATIONS")?)?,
            refuted: HashTable::new(open("REFUTED")?)?,
            retried: HashTable::new(open("RETRIED")?)?,
            targets: HashTable::new(open("TARGETS")?)?,
            disconnects: HashTable::new(open("DISCONNECTS")?)?,
            mounts: HashTable::new(open("MOUNTS")?)?,
            subtypes: HashTable::new(open("SUBTYPES")?)?,
            seen_tables: HashTable::new(open("SEEN_TABLES")?)?,
            daemons: HashTable::new(open("DAEMONS")?)?,
            readers: HashTable::new(open("READERS")?)?,
            processes: HashTable::new(open("PROCESSES")?)?,
            announcements: QueueMap(Map::Queue(open("ANNOUNCEMENTS")?).try_into()?),
            exits: QueueMap(Map::Queue(open("EXITS")?).try_into()?),
            environments: HashTable::new(open("ENVIRONMENTS")?)?,
            cgroups: HashTable::new(open("CGROUPS")?)?,
            request_jobs: HashTable::new(open("REQUEST_JOBS")?)?,
            peek: MappedArray::new(&open("PEEK")?)?,
            threads: MappedArray::new(&open("THREADS")?)?,
            spilled: HashTable::new(open("SPILLED")?)?,
            books: Map::PerCpuArray(open("BOOKS")?).try_into()?,
            wanted: Map::LpmTrie(open("WANTED")?).try_into()?,
        })
    }

    /// The counts of entered and lost calls, summed over all CPUs.
    pub fn books(&self) -> Result<Books> {
        const ENTRIES: usize = size_of::<Books>() / 8;
        let mut sums = [0_u64; ENTRIES];
        for Plain(books) in undisturbed(|| self.books.get(&0, 0))?.iter() {
            for (sum, entry) in sums
                .iter_mut()
                .zip(bytemuck::cast::<_, [u64; ENTRIES]>(*books))
            {
                *sum = sum.wrapping_add(entry);
            }
        }
        Ok(bytemuck::cast(sums))
    }

    /// The entered calls that are counted in threads' slots, and so not in [`Self::books`]. The sum
    /// is exact only while the probes are paused.
    pub fn frames_entered(&self) -> u64 {
        let slots = (0..self.threads.length).filter_map(|index| self.threads.item(index));
        // SAFETY: each slot is mapped, and any bytes are a number.
        let slots = slots.map(|slot| unsafe { (&raw const (*slot).entered).read_volatile() });
        slots
            .chain(
                self.spilled
                    .entries()
                    .into_iter()
                    .map(|(_, thread)| thread.entered),
            )
            .sum()
    }

    /// The threads that are within a call.
    pub fn busy_threads(&self) -> Vec<Thread> {
        let is_open = |frame: &Frame| frame.start_ns != 0;
        let spilled = self.spilled.entries().into_iter().map(|(_, thread)| thread);
        (self.threads.threads())
            .chain(spilled)
            .filter(|thread| thread.frames.iter().any(is_open))
            .collect()
    }

    /// The threads that are in a call, or wait for a FUSE request, that began after `time_ns`.
    pub fn threads_entered_since(&self, time_ns: u64) -> HashSet<u32> {
        let is_new = |thread: &Thread| thread.frames.iter().any(|it| it.start_ns > time_ns);
        let in_calls = self.busy_threads().into_iter().filter(is_new);
        let requests = self.requests.entries().into_iter().map(|(_, it)| it);
        let requests = requests.filter(|it| it.call.layer == layer::FOP && it.start_ns > time_ns);
        let tids = in_calls.map(|thread| thread.tid);
        tids.chain(requests.map(|request| request.tid)).collect()
    }

    /// A thread's slot as it is now.
    pub fn thread(&self, task: u64) -> Option<Thread> {
        let slot = self
            .threads
            .item(fstrace_common::thread::slot(task) as usize)?;
        // SAFETY: the slot is mapped, and any bytes are a `Thread`.
        let thread = unsafe { slot.read_volatile() };
        if thread.task == task {
            Some(thread)
        } else {
            self.spilled.get(&task)
        }
    }

    /// Makes the probes keep the variable `name` at each later exec. `slot` must be the next free
    /// one.
    pub fn want_variable(&mut self, name: &str, slot: u32) -> Result<()> {
        let prefix = format!("{name}=");
        let mut data = [0; VARIABLE_NAME_BYTES];
        data.get_mut(..prefix.len())
            .context("its name is too long")?
            .copy_from_slice(prefix.as_bytes());
        let prefix_length = prefix.len() as u32;
        let key = Key::new(8 * prefix_length, data);
        let variable = Plain(Variable {
            slot,
            prefix_length,
        });
        undisturbed(|| self.wanted.insert(&key, variable, 0))?;
        self.control
            .word(std::mem::offset_of!(count::Control, variables))
            .store(slot + 1, Ordering::SeqCst);
        Ok(())
    }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
struct Plain<T>(T);

// SAFETY: bytemuck's `Pod` promises all that aya's does.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

pub struct QueueMap<T: Pod>(aya::maps::Queue<MapData, Plain<T>>);

impl<T: Pod> QueueMap<T> {
    /// Empties the queue, but stops at its capacity, however fast the probes refill it.
    pub fn drain(&mut self) -> Vec<T> {
        let capacity = self.0.capacity() as usize;
        std::iter::from_fn(|| self.0.pop(0).ok())
            .take(capacity)
            .map(|Plain(item)| item)
            .collect()
    }
}

/// A BPF hash map, and its capacity.
pub struct HashTable<K: Pod, V: Pod>(HashMap<MapData, Plain<K>, Plain<V>>, usize);

impl<K: Pod, V: Pod> HashTable<K, V> {
    pub(super) fn new(map: MapData) -> Result<Self> {
        let capacity = map.info()?.max_entries() as usize;
        Ok(Self(Map::HashMap(map).try_into()?, capacity))
    }

    pub fn capacity(&self) -> usize {
        self.1
    }

    pub fn get(&self, key: &K) -> Option<V> {
        undisturbed(|| self.0.get(&Plain(*key), 0))
            .ok()
            .map(|Plain(value)| value)
    }

    pub fn set(&mut self, key: K, value: V) -> Result<()> {
        Ok(undisturbed(|| {
            self.0.insert(Plain(key), Plain(value), BPF_ANY.into())
        })?)
    }

    /// The value that `key` has afterwards: the one it had, or else `value`.
    pub fn get_or_insert(&mut self, key: K, value: V) -> Option<V> {
        self.get(&key).or_else(|| {
            let _ = undisturbed(|| self.0.insert(Plain(key), Plain(value), BPF_NOEXIST.into()));
            self.get(&key)
        })
    }

    /// Tells whether the key was present.
    pub fn remove(&mut self, key: &K) -> bool {
        undisturbed(|| self.0.remove(&Plain(*key))).is_ok()
    }

    pub fn entries(&self) -> Vec<(K, V)> {
        // Most tables are empty most of the time, and asking for a first key is the quickest check.
        if self.0.keys().next().is_none() {
            return Vec::new();
        }
        // SAFETY: aya compared the sizes of `K` and `V` with the map's.
        undisturbed(|| unsafe { sys::lookup_batches(self.0.map().fd().as_fd()) })
            .unwrap_or_else(|_| self.entries_one_by_one())
    }

    fn entries_one_by_one(&self) -> Vec<(K, V)> {
        // The kernel restarts the walk whenever a probe deletes the current key, so it is bounded.
        let limit = 4 * self.capacity();
        let mut seen = HashSet::new();
        let keys = self.0.keys().take(limit).map_while(Result::ok);
        keys.filter(|Plain(key)| seen.insert(bytemuck::bytes_of(key).to_vec()))
            .filter_map(|Plain(key)| Some((key, self.get(&key)?)))
            .collect()
    }

    /// Removes and gives the entries whose keys are `wanted`.
    pub fn drain(&mut self, wanted: impl Fn(&K) -> bool) -> Vec<(K, V)> {
        let mut entries = self.entries();
        entries.retain(|(key, _)| wanted(key));
        if entries.is_empty() {
            return entries;
        }
        let keys: Vec<K> = entries.iter().map(|(key, _)| *key).collect();
        // SAFETY: as in `entries`.
        if undisturbed(|| unsafe { sys::delete_batch(self.0.map().fd().as_fd(), &keys) }).is_err() {
            for key in &keys {
                self.remove(key);
            }
        }
        entries
    }
}

/// An array that is mapped into this process.
pub(super) struct MappedArray<T> {
    start: NonNull<libc::c_void>,
    length: usize,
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

/// The probes' shared variables.
pub struct ControlMap {
    mapped: MappedArray<count::Control>,
    /// Updating a map of maps waits until every running program has ended.
    barrier: OwnedFd,
    barrier_content: Array<MapData, u32>,
}

impl ControlMap {
    fn new(map: MapData, own_cells_quota: u32) -> Result<Self> {
        let barrier_content = Array::create(1, 0)?;
        let barrier = sys::create_array_of_maps(barrier_content.map().fd().as_fd())?;
        let control = Self {
            mapped: MappedArray::new(&map)?,
            barrier,
            barrier_content,
        };
        (control.word(std::mem::offset_of!(count::Control, own_cells_quota)))
            .store(own_cells_quota, Ordering::SeqCst);
        Ok(control)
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
