//! Takes the probes' maps, and gives user space typed access to them.

mod control;
mod mapped;
mod marks;
mod tables;

use std::collections::HashSet;

use anyhow::{Context, Result};
use aya::maps::lpm_trie::{Key, LpmTrie};
use aya::maps::{Map, MapData, PerCpuArray};
use fstrace_common::calibration::Calibration;
use fstrace_common::count::{Books, Call, Cell, DentryPath, Peek, SlowCall, layer};
use fstrace_common::discovery::SeenTables;
use fstrace_common::files::{FileCell, FileName, OpenFile};
use fstrace_common::fuse::{Daemon, Subtype};
use fstrace_common::identity::{
    Announcement, CgroupPath, Environment, Exit, Process, RequestJob, VARIABLE_NAME_BYTES, Variable,
};
use fstrace_common::mark;
use fstrace_common::request::{Request, RequestKey, RetriedFault, TargetName};
use fstrace_common::thread::{Frame, Thread};

use self::control::ControlMap;
use self::mapped::FrontTable;
pub(super) use self::mapped::MappedArray;
pub use self::marks::Marks;
pub use self::tables::HashTable;
use self::tables::{Plain, QueueMap};
use super::loader;
use super::preemption::undisturbed;

pub struct Maps {
    pub control: ControlMap,
    pub front_cells: FrontTable<Call, Cell>,
    pub cells: HashTable<Call, Cell>,
    pub overflow: HashTable<Call, Cell>,
    pub jobs: HashTable<u64, u64>,
    pub slow: QueueMap<SlowCall>,
    pub front_file_cells: FrontTable<u64, FileCell>,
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
        let cells = open("CELLS")?;
        // The rest is for jobs' cells, for calls without a target, and for the other generation.
        let own_cells_quota = cells.info()?.max_entries() / 8;
        let control = ControlMap::new(open(loader::CONTROL)?, own_cells_quota)?;
        let marks = control.marks();
        Ok(Self {
            control,
            front_cells: FrontTable::new(&open("FRONT_CELLS")?, marks.one(mark::FRONT_CELLS))?,
            cells: HashTable::marked(cells, marks.one(mark::CELLS))?,
            overflow: HashTable::marked(open("OVERFLOW")?, marks.one(mark::OVERFLOW))?,
            jobs: HashTable::new(open("JOBS")?)?,
            slow: QueueMap::new(open("SLOW")?)?,
            front_file_cells: FrontTable::new(
                &open("FRONT_FILE_CELLS")?,
                marks.one(mark::FRONT_FILE_CELLS),
            )?,
            file_cells: HashTable::marked(open("FILE_CELLS")?, marks.one(mark::FILE_CELLS))?,
            file_names: HashTable::marked(open("FILE_NAMES")?, marks.one(mark::FILE_NAMES))?,
            directory_names: HashTable::new(open("DIRECTORY_NAMES")?)?,
            spilled_files: HashTable::new(open("SPILLED_FILES")?)?,
            requests: HashTable::marked(open("REQUESTS")?, marks.one(mark::REQUESTS))?,
            calibrations: HashTable::new(open("CALIBRATIONS")?)?,
            refuted: HashTable::new(open("REFUTED")?)?,
            retried: HashTable::marked(open("RETRIED")?, marks.one(mark::RETRIED))?,
            targets: HashTable::new(open("TARGETS")?)?,
            disconnects: HashTable::new(open("DISCONNECTS")?)?,
            mounts: HashTable::new(open("MOUNTS")?)?,
            subtypes: HashTable::new(open("SUBTYPES")?)?,
            seen_tables: HashTable::new(open("SEEN_TABLES")?)?,
            daemons: HashTable::new(open("DAEMONS")?)?,
            readers: HashTable::new(open("READERS")?)?,
            processes: HashTable::new(open("PROCESSES")?)?,
            announcements: QueueMap::new(open("ANNOUNCEMENTS")?)?,
            exits: QueueMap::new(open("EXITS")?)?,
            environments: HashTable::new(open("ENVIRONMENTS")?)?,
            cgroups: HashTable::new(open("CGROUPS")?)?,
            request_jobs: HashTable::marked(open("REQUEST_JOBS")?, marks.one(mark::REQUEST_JOBS))?,
            peek: MappedArray::new(&open("PEEK")?)?,
            threads: MappedArray::new(&open("THREADS")?)?,
            spilled: HashTable::marked(open("SPILLED")?, marks.one(mark::SPILLED))?,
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
        self.control.set_variables(slot + 1);
        Ok(())
    }
}
