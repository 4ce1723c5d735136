//! Every map and global. User space may change their sizes before it creates them.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LpmTrie, PerCpuArray, ProgramArray, Queue};
use fstrace_common::calibration::Calibration;
use fstrace_common::count::{
    Books, Call, Cell, Control, DEFAULT_CELLS, DentryPath, Peek, SlowCall,
};
use fstrace_common::discovery::SeenTables;
use fstrace_common::files::{self, FileCell, FileName, OpenFile};
use fstrace_common::front::{self, CallSlot, FileSlot};
use fstrace_common::fuse::{Daemon, Subtype};
use fstrace_common::identity::{
    Announcement, CgroupPath, Environment, Exit, Process, RequestJob, VARIABLE_NAME_BYTES,
    VARIABLES, Variable,
};
use fstrace_common::mark;
use fstrace_common::probe::Probe;
use fstrace_common::request::{Request, RequestKey, RetriedFault, TargetName};
use fstrace_common::settings::Settings;
use fstrace_common::sunrpc::{self, ClientMount, Reply, Submission};
use fstrace_common::thread::{SLOTS, Thread};

use crate::mark::MarkedMap;
use crate::memory::zeroed;
use crate::{cgroup, dentry, environment};

#[unsafe(link_section = ".rodata.settings")]
#[unsafe(no_mangle)]
pub static SETTINGS: Settings = zeroed();

#[unsafe(link_section = ".rodata.probe")]
#[unsafe(no_mangle)]
pub static PROBE: Probe = zeroed();

#[unsafe(link_section = ".data.control")]
#[unsafe(no_mangle)]
pub static mut CONTROL: Control = zeroed();

#[map]
pub static THREADS: Array<Thread> = Array::with_max_entries(SLOTS, BPF_F_MMAPABLE);
/// Threads whose slot in `THREADS` another thread holds, keyed by `task_struct`.
#[map]
pub static SPILLED: MarkedMap<u64, Thread, { mark::SPILLED }> = MarkedMap::with_max_entries(16384);
#[map]
pub static REQUESTS: MarkedMap<RequestKey, Request, { mark::REQUESTS }> =
    MarkedMap::with_max_entries(32768);
/// The layouts of requests that no module's BTF gives, by the id of their probes.
#[map]
pub static CALIBRATIONS: HashMap<u16, Calibration> = HashMap::with_max_entries(64, 0);
/// The ids of the probes that have found a request not to be laid out as they were told.
#[map]
pub static REFUTED: HashMap<u16, u8> = HashMap::with_max_entries(64, 0);
#[map]
pub static RPC_TASKS: Array<Submission> = Array::with_max_entries(sunrpc::TASKS, 0);
#[map]
pub static RPC_REPLIES: Array<Reply> = Array::with_max_entries(sunrpc::REPLIES, 0);
#[map]
pub static RPC_CLIENTS: Array<ClientMount> = Array::with_max_entries(sunrpc::CLIENTS, 0);
#[map]
pub static RETRIED: MarkedMap<RequestKey, RetriedFault, { mark::RETRIED }> =
    MarkedMap::with_max_entries(4096);
#[map]
pub static TARGETS: HashMap<u32, TargetName> = HashMap::with_max_entries(16384, 0);
/// When a daemon's connection to a server last broke, keyed by `RequestKey::space`.
#[map]
pub static DISCONNECTS: HashMap<u64, u64> = HashMap::with_max_entries(1024, 0);

/// User space sizes it by `CELLS`.
#[map]
pub static FRONT_CELLS: Array<CallSlot> = Array::with_max_entries(2, BPF_F_MMAPABLE);
#[map]
pub static CELLS: MarkedMap<Call, Cell, { mark::CELLS }> =
    MarkedMap::with_max_entries(DEFAULT_CELLS);
/// Cells without owner or target, for the calls that find `CELLS` full.
#[map]
pub static OVERFLOW: MarkedMap<Call, Cell, { mark::OVERFLOW }> = MarkedMap::with_max_entries(16384);
/// The id of a process's job, by the process's. User space fills it, and sizes it by the CPUs.
#[map]
pub static JOBS: HashMap<u64, u64> = HashMap::with_max_entries(1, 0);
#[map]
pub static BOOKS: PerCpuArray<Books> = PerCpuArray::with_max_entries(1, 0);
#[map]
pub static SLOW: Queue<SlowCall> = Queue::with_max_entries(2048, 0);
#[map]
pub static PATH_DRAFT: PerCpuArray<dentry::Draft> = PerCpuArray::with_max_entries(1, 0);

#[map]
pub static FRONT_FILE_CELLS: Array<FileSlot> =
    Array::with_max_entries(front::FILE_SLOTS, BPF_F_MMAPABLE);
/// The keys of these three are made by `files::key`.
#[map]
pub static FILE_CELLS: MarkedMap<u64, FileCell, { mark::FILE_CELLS }> =
    MarkedMap::with_max_entries(files::FILE_CELLS.capacity);
#[map]
pub static FILE_NAMES: MarkedMap<u64, FileName, { mark::FILE_NAMES }> =
    MarkedMap::with_max_entries(files::FILE_NAMES.capacity);
#[map]
pub static DIRECTORY_NAMES: HashMap<u64, DentryPath> =
    HashMap::with_max_entries(files::DIRECTORY_NAMES.capacity, 0);
#[map]
pub static OPEN_FILES: Array<OpenFile> = Array::with_max_entries(files::OPEN_FILE_SLOTS, 0);
/// The open files whose slot in `OPEN_FILES` another holds, by their ids.
#[map]
pub static SPILLED_FILES: HashMap<u64, OpenFile> = HashMap::with_max_entries(8192, 0);

/// A mount's id, by its superblock.
#[map]
pub static MOUNTS: HashMap<u64, u32> = HashMap::with_max_entries(4096, 0);
/// The kind of the FUSE mounts of each subtype that is traced.
#[map]
pub static SUBTYPES: HashMap<Subtype, u32> = HashMap::with_max_entries(32, 0);
/// A set, which user space empties as it reads it.
#[map]
pub static SEEN_TABLES: HashMap<SeenTables, u8> = HashMap::with_max_entries(256, 0);
#[map]
pub static DAEMONS: HashMap<u32, Daemon> = HashMap::with_max_entries(1024, 0);
/// By thread id: the `iovec` that a daemon's thread is reading a request into, or zero.
#[map]
pub static READERS: HashMap<u32, u64> = HashMap::with_max_entries(8192, 0);

#[map]
pub static PROCESSES: HashMap<u32, Process> = HashMap::with_max_entries(32768, 0);
#[map]
pub static ANNOUNCEMENTS: Queue<Announcement> = Queue::with_max_entries(16384, 0);
#[map]
pub static EXITS: Queue<Exit> = Queue::with_max_entries(8192, 0);
/// User space empties this map, `CGROUPS` and `REQUEST_JOBS` as it reads them, so they hold only
/// the distinct values since its last look.
#[map]
pub static ENVIRONMENTS: HashMap<u64, Environment> = HashMap::with_max_entries(1024, 0);
#[map]
pub static CGROUPS: HashMap<u64, CgroupPath> = HashMap::with_max_entries(1024, 0);
/// The job ids that requests have carried, keyed by `owner::of_request_job`.
#[map]
pub static REQUEST_JOBS: MarkedMap<u64, RequestJob, { mark::REQUEST_JOBS }> =
    MarkedMap::with_max_entries(4096);
/// The environment variables to keep, keyed by `NAME=` so that one prefix lookup finds a match.
#[map]
pub static WANTED: LpmTrie<[u8; VARIABLE_NAME_BYTES], Variable> =
    LpmTrie::with_max_entries(VARIABLES as u32, BPF_F_NO_PREALLOC);
#[map]
pub static SCAN: PerCpuArray<environment::Scan> = PerCpuArray::with_max_entries(1, 0);
/// Holds the program `scan_environment`, for tail calls.
#[map]
pub static SCANNER: ProgramArray = ProgramArray::with_max_entries(1, 0);
/// One for each program that notes cgroups, since one may preempt another.
#[map]
pub static CGROUP_DRAFT: PerCpuArray<cgroup::Draft> = PerCpuArray::with_max_entries(3, 0);

#[map]
pub static PEEK: Array<Peek> = Array::with_max_entries(1, BPF_F_MMAPABLE);
