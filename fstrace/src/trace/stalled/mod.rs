//! Reads threads' stacks and system calls from /proc, and gives the threads that are blocked in a
//! file system. No probe need have seen them enter.

mod age;
mod links;
pub mod stack;
mod subject;
mod syscalls;
pub mod view;

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use self::age::date;
pub use self::links::follow as follow_links;
use self::stack::{Stack, StackCall};
use self::view::MountView;
use super::blocked::silence::Awaits;
use super::client::{ClientRef, Clients};
use super::mounts::mountinfo::MountPlace;
use super::operation::{OpCode, layer_of};
use crate::bounded;
use crate::kernel::procfs::{self, Syscall};
use crate::kernel::{monotonic_ns, other_runs};
use crate::model::{InFlight, Layer, Op, OwnerId};

const LIMIT: Duration = Duration::from_millis(300);

#[derive(Clone, Debug)]
pub struct StalledThread {
    pub pid: u32,
    pub tid: u32,
    pub client: ClientRef,
    pub call: StackCall,
    pub stack: Stack,
    pub path: Option<String>,
    pub place: Option<MountPlace>,
    sleeps: SleepCount,
    /// By the monotonic clock. Unless `start_is_exact`, the call may have begun earlier.
    pub start_ns: u64,
    start_is_exact: bool,
}

/// How many times a sleeping thread has gone to sleep. A count that barely grows shows it stuck.
#[derive(Clone, Copy, Debug)]
pub struct SleepCount {
    count: u64,
    seen_ns: u64,
}

impl SleepCount {
    /// `None` for a thread that runs, or is gone.
    fn of(tid: u32) -> Option<Self> {
        let status = procfs::Fields::read(procfs::of_process(tid, "status"))?;
        status
            .get("State")
            .filter(|state| !state.starts_with('R'))?;
        Some(Self {
            count: status.number("voluntary_ctxt_switches")?,
            seen_ns: monotonic_ns(),
        })
    }

    /// Whether the thread has made no progress. Some waits wake about once a second to check their
    /// condition; a busy thread sleeps far more often.
    pub fn is_still_since(self, earlier: Self) -> bool {
        let seconds = Duration::from_nanos(self.seen_ns.saturating_sub(earlier.seen_ns)).as_secs();
        self.count.wrapping_sub(earlier.count) <= 3 + 2 * seconds
    }
}

impl StalledThread {
    /// When the thread was last seen in the call.
    pub fn seen_ns(&self) -> u64 {
        self.sleeps.seen_ns
    }

    /// The thread's call, without its mount and server, which only the caller knows.
    pub fn in_flight(&self, owner: OwnerId, at_ns: u64, with_path: bool) -> InFlight {
        InFlight {
            owner,
            mount: None,
            layer: self.call.layer,
            op: self.call.op.clone(),
            tid: Some(self.tid),
            age_ns: at_ns.saturating_sub(self.start_ns),
            at_least: !self.start_is_exact,
            target: None,
            path: self.path.clone().filter(|_| with_path),
            path_shortened: false,
        }
    }
}

/// Every thread that is within a file operation now, but for the `known`. `mounts` are those of
/// every namespace.
pub fn scan(mounts: Vec<MountPlace>, known: HashSet<u32>, clients: Clients) -> Vec<StalledThread> {
    let threads = procfs::numbers("/proc").into_iter().flat_map(|pid| {
        procfs::numbers(procfs::of_process(pid, "task"))
            .into_iter()
            .map(move |tid| (pid, tid))
    });
    let (own, timed) = (std::process::id(), timed_by_any_run());
    let within = bounded::map(
        threads
            .filter(|(pid, tid)| *pid != own && !known.contains(tid))
            .collect(),
        LIMIT,
        move |(pid, tid)| {
            let stack = stack_of(tid)?;
            Some(SleepingThread {
                pid,
                tid,
                call: call_of(&stack, timed.get(&tid), || Syscall::of(pid, tid), clients)?,
                stack,
                sleeps: SleepCount::of(tid)?,
            })
        },
    );

    // Paths are read apart from stacks, since that may block and the thread must still be listed.
    let threads = within.iter().map(|it| (it.pid, it.tid)).collect();
    let mut files = files_of(threads, mounts.clone(), clients);
    let is_fault =
        |it: &&SleepingThread| it.call.client.is_none() && it.call.op.as_str() == "fault";
    let faulting = within.iter().filter(is_fault).map(|it| it.tid).collect();
    let mut mapped = hung_mappings(faulting, &mounts);

    let stalled = |thread: SleepingThread| {
        let (tid, call) = (thread.tid, thread.call);
        let (path, place) = files.remove(&tid).unzip();
        let place = (place.flatten().or_else(|| mapped.remove(&tid))).filter(|place| {
            let is_same = |it: ClientRef| it.family == place.client.family;
            // A discovered file system may be built on another's functions.
            place.client.probes.is_discovered() || call.client.is_none_or(is_same)
        });
        let mut client = place.as_ref().map(|place| place.client).or(call.client)?;
        // The stack of a call looks the same for every daemon's mounts, traced or not.
        if client.daemon_requests.is_some() && place.is_none() {
            let waited_for = mounts
                .iter()
                .filter(|it| path.is_none() && waits_for_daemon(it));
            client = waited_for.map(|it| it.client).next()?;
        }
        Some(StalledThread {
            pid: thread.pid,
            tid,
            client,
            call,
            stack: thread.stack,
            path,
            place,
            sleeps: thread.sleeps,
            start_ns: thread.sleeps.seen_ns,
            start_is_exact: false,
        })
    };
    within.into_iter().filter_map(stalled).collect()
}

/// The call that a stack is in. Where a return probe has cut the stack short, a run's probes tell
/// the call as `timed`. A probe cuts stacks even after its run has ended, and then only the system
/// call can tell.
fn call_of(
    stack: &Stack,
    timed: Option<&Op>,
    syscall: impl FnOnce() -> Option<Syscall>,
    clients: Clients,
) -> Option<StackCall> {
    let vfs_call = |client, op| StackCall {
        client,
        layer: Layer::Vfs,
        op,
    };
    let timed = timed.cloned();
    match stack.call(clients) {
        None if !stack.has_part("syscall") => timed.map(|op| vfs_call(None, op)),
        Some(wait) if wait.layer == Layer::Wait && stack.cut_at_wait(clients).is_some() => {
            let outer = timed.or_else(|| syscalls::operation(syscall()?.number));
            Some(outer.map(|op| vfs_call(wait.client, op)).unwrap_or(wait))
        }
        shown => shown,
    }
}

/// The `vfs` operation of each thread that the probes of a run on this node have seen enter one.
fn timed_by_any_run() -> HashMap<u32, Op> {
    let open = other_runs::open_calls().into_iter();
    let calls = open.filter(|it| layer_of(&it.call) == Layer::Vfs);
    calls.map(|it| (it.tid, OpCode(it.call.op).op())).collect()
}

/// Takes out the threads that are known to have left their call since they were last looked at.
pub fn take_ended(stalled: &mut Vec<StalledThread>, clients: Clients) -> Vec<StalledThread> {
    let tids = stalled.iter().map(|thread| thread.tid).collect();
    let look = move |tid| {
        let call = stack_of(tid).map(|stack| stack.call(clients));
        Some((tid, SleepCount::of(tid).zip(call)))
    };
    let mut answers: HashMap<_, _> = bounded::map(tids, LIMIT, look).into_iter().collect();
    let has_ended = |thread: &mut StalledThread| {
        let Some(answer) = answers.remove(&thread.tid) else {
            return false;
        };
        let Some((sleeps, call)) = answer else {
            return true;
        };
        if !sleeps.is_still_since(thread.sleeps) || call != thread.stack.call(clients) {
            return true;
        }
        thread.sleeps = sleeps;
        false
    };
    stalled.extract_if(.., has_ended).collect()
}

/// The sleep count of each of `tids` that is asleep.
pub fn sleeps(tids: Vec<u32>) -> HashMap<u32, SleepCount> {
    let of = |tid| Some((tid, SleepCount::of(tid)?));
    bounded::map(tids, LIMIT, of).into_iter().collect()
}

/// What threads wait for, where their stacks tell.
pub fn awaited(tids: Vec<u32>, clients: Clients) -> HashMap<u32, Awaits> {
    let awaits = move |tid| Some((tid, stack_of(tid)?.awaits(clients)?));
    bounded::map(tids, LIMIT, awaits).into_iter().collect()
}

/// The paths of the files that threads are waiting for.
pub fn paths(tids: Vec<u32>, mounts: Vec<MountPlace>, clients: Clients) -> HashMap<u32, String> {
    let files = files_of(
        tids.into_iter().map(|tid| (tid, tid)).collect(),
        mounts,
        clients,
    );
    let paths = files.into_iter().map(|(tid, (path, _))| (tid, path));
    paths.collect()
}

/// The path in each thread's system call, and the mount to which it leads.
fn files_of(
    threads: Vec<(u32, u32)>,
    mounts: Vec<MountPlace>,
    clients: Clients,
) -> HashMap<u32, (String, Option<MountPlace>)> {
    let views = Mutex::new(HashMap::new());
    let file = move |(pid, tid)| {
        let mut subject = subject::of(pid, tid)?;
        let place = match subject.mount_id {
            Some(id) => mounts.iter().find(|it| it.id == id).cloned(),
            None => {
                let read_view = || {
                    // By tid: the process's first thread may have exited, and then has no
                    // mountinfo.
                    let text = procfs::read(procfs::of_process(tid, "mountinfo"));
                    Arc::new(MountView::new(&text.unwrap_or_default(), &mounts, clients))
                };
                let view = Arc::clone(views.lock().ok()?.entry(pid).or_insert_with(read_view));
                let root = procfs::of_process(tid, "root");
                if let Some(path) = links::follow(&root, &subject.path, &view) {
                    subject.path = path;
                }
                view.place_of(&subject.path).cloned()
            }
        };
        let path = procfs::text(subject.path.as_os_str().as_bytes());
        Some((tid, (path, place)))
    };
    bounded::map(threads, LIMIT, file).into_iter().collect()
}

/// Finds the mount of each thread in a page fault, which on FUSE has no system call and only
/// generic code on its stack. Of the daemons' mounts with requests waiting, the thread must have
/// mapped files of exactly one.
fn hung_mappings(tids: Vec<u32>, mounts: &[MountPlace]) -> HashMap<u32, MountPlace> {
    if tids.is_empty() {
        return HashMap::new();
    }
    let mut hung = mounts.to_vec();
    hung.retain(waits_for_daemon);
    let mapped = move |tid| {
        let devices = subject::mapped_devices(tid)?;
        let mut places = hung.iter().filter(|it| devices.contains(&it.device));
        let first = places.next()?;
        (places.all(|it| it.device == first.device)).then(|| (tid, first.clone()))
    };
    bounded::map(tids, LIMIT, mapped).into_iter().collect()
}

struct SleepingThread {
    pid: u32,
    tid: u32,
    call: StackCall,
    stack: Stack,
    sleeps: SleepCount,
}

fn stack_of(tid: u32) -> Option<Stack> {
    procfs::read(procfs::of_process(tid, "stack")).map(|text| Stack::parse(&text))
}

/// Whether a daemon serves the mount, and may have requests to answer.
pub fn waits_for_daemon(mount: &MountPlace) -> bool {
    (mount.client.daemon_requests).is_some_and(|it| (it.are_waiting)(mount.device))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_stack_takes_its_call_from_a_run_or_else_from_the_system_call() {
        let found = |frame: &str, timed: Option<&str>, number| {
            let stack = Stack::parse(&format!("[<0>] {frame}\n[<0>] kretprobe_trampoline"));
            let arguments = [0; 5];
            let syscall = || Some(Syscall { number, arguments });
            let timed = timed.map(Op::new);
            let call = call_of(
                &stack,
                timed.as_ref(),
                syscall,
                crate::fs::tracing::clients(),
            )?;
            Some(format!("{} {}", call.layer, call.op))
        };
        let (wait, read, stat) = ("fuse_simple_request", libc::SYS_pread64, libc::SYS_statx);
        assert_eq!(found(wait, Some("mkdir"), stat).unwrap(), "vfs mkdir");
        assert_eq!(found(wait, None, read).unwrap(), "vfs read");
        assert_eq!(found(wait, None, stat).unwrap(), "wait revalidate");
        assert_eq!(found("unknown", Some("read"), read).unwrap(), "vfs read");
        assert_eq!(found("unknown", None, read), None);
    }
}
