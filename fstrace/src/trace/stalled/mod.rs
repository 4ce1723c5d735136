//! Threads that are blocked in a file system, found from /proc: no probe saw them enter.

mod links;
mod stack;
mod subject;
mod view;

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use self::links::follow as follow_links;
pub use self::stack::{Stack, Whereabouts};
pub use self::view::View;
use super::mounts::mountinfo::Entry;
use super::{bounded, procfs};
use crate::model::{FileSystem, InFlight, OwnerId};

const LIMIT: Duration = Duration::from_millis(300);

#[derive(Clone, Debug)]
pub struct Stalled {
    pub pid: u32,
    pub tid: u32,
    pub fs: FileSystem,
    pub whereabouts: Whereabouts,
    pub stack: Stack,
    pub path: Option<String>,
    pub place: Option<Entry>,
    /// How often it has gone to sleep.
    sleeps: u64,
    found: Instant,
    seen: Instant,
}

impl Stalled {
    /// Without its mount and server, which it does not know.
    pub fn in_flight(&self, owner: OwnerId, with_path: bool) -> InFlight {
        InFlight {
            owner,
            mount: None,
            layer: self.whereabouts.layer,
            op: self.whereabouts.op.clone(),
            tid: Some(self.tid),
            age_ns: (self.seen - self.found).as_nanos() as u64,
            at_least: true,
            target: None,
            path: self.path.clone().filter(|_| with_path),
            path_shortened: false,
        }
    }
}

/// Every thread that is within a file operation now. `mounts` are those of every namespace.
pub fn scan(mounts: Vec<Entry>) -> Vec<Stalled> {
    let threads = procfs::numbers("/proc").into_iter().flat_map(|pid| {
        procfs::numbers(procfs::of_process(pid, "task"))
            .into_iter()
            .map(move |tid| (pid, tid))
    });
    let own = std::process::id();
    let within = bounded::map(
        threads.filter(|(pid, _)| *pid != own).collect(),
        LIMIT,
        |(pid, tid)| {
            let stack = stack_of(tid)?;
            Some(Sleeper {
                pid,
                tid,
                whereabouts: stack.whereabouts()?,
                stack,
                sleeps: sleeps(tid)?,
            })
        },
    );

    // Apart from the stacks, since this may block and the thread is to be listed all the same.
    let views = Mutex::new(HashMap::new());
    let everywhere = mounts.clone();
    let threads = within.iter().map(|it| (it.pid, it.tid)).collect();
    let mut files: HashMap<_, _> = bounded::map(threads, LIMIT, move |(pid, tid)| {
        let mut subject = subject::of(pid, tid)?;
        let place = match subject.mount_id {
            Some(id) => everywhere.iter().find(|it| it.id == id).cloned(),
            None => {
                let read_view = || {
                    // The leader may have exited, and then has none.
                    let text = procfs::read(procfs::of_process(tid, "mountinfo"));
                    Arc::new(View::new(&text.unwrap_or_default(), &everywhere))
                };
                let view = Arc::clone(views.lock().ok()?.entry(pid).or_insert_with(read_view));
                let root = procfs::of_process(tid, "root");
                if let Some(path) = links::follow(&root, &subject.path, &view) {
                    subject.path = path;
                }
                view.place_of(&subject.path).cloned()
            }
        };
        Some((
            tid,
            (procfs::text(subject.path.as_os_str().as_bytes()), place),
        ))
    })
    .into_iter()
    .collect();

    let stalled = |sleeper: Sleeper| {
        let Sleeper {
            pid,
            tid,
            whereabouts,
            stack,
            sleeps,
        } = sleeper;
        let (path, place) = files.remove(&tid).unzip();
        let place = place
            .flatten()
            .filter(|place| whereabouts.fs.is_none_or(|fs| fs == place.fs));
        let fs = whereabouts.fs.or(place.as_ref().map(|place| place.fs))?;
        // The stack of a call into any FUSE file system looks the same.
        if fs == FileSystem::Gluster
            && place.is_none()
            && (path.is_some() || !gluster_is_waited_for(&mounts))
        {
            return None;
        }
        Some(Stalled {
            pid,
            tid,
            fs,
            whereabouts,
            stack,
            path,
            place,
            sleeps,
            found: Instant::now(),
            seen: Instant::now(),
        })
    };
    within.into_iter().filter_map(stalled).collect()
}

/// Those that are not known to have left their call since they were last looked at.
pub fn still(mut stalled: Vec<Stalled>) -> Vec<Stalled> {
    let tids = stalled.iter().map(|thread| thread.tid).collect();
    let look = |tid| {
        Some((
            tid,
            sleeps(tid).zip(stack_of(tid).and_then(|stack| stack.whereabouts())),
        ))
    };
    let mut answers: HashMap<_, _> = bounded::map(tids, LIMIT, look).into_iter().collect();
    stalled.retain_mut(|thread| {
        let Some(answer) = answers.remove(&thread.tid) else {
            return true;
        };
        let Some((sleeps, whereabouts)) = answer else {
            return false;
        };
        // Some waits wake up about once a second to look around; a busy thread sleeps far more often.
        let wakings = 3 + 2 * std::mem::replace(&mut thread.seen, Instant::now())
            .elapsed()
            .as_secs();
        let slept = sleeps.wrapping_sub(std::mem::replace(&mut thread.sleeps, sleeps));
        slept <= wakings && whereabouts == thread.whereabouts
    });
    stalled
}

/// The paths of the files that threads are waiting for.
pub fn paths(tids: Vec<u32>) -> HashMap<u32, String> {
    let path = |tid| {
        Some((
            tid,
            procfs::text(subject::of(tid, tid)?.path.as_os_str().as_bytes()),
        ))
    };
    bounded::map(tids, LIMIT, path).into_iter().collect()
}

struct Sleeper {
    pid: u32,
    tid: u32,
    whereabouts: Whereabouts,
    stack: Stack,
    sleeps: u64,
}

fn stack_of(tid: u32) -> Option<Stack> {
    procfs::read(procfs::of_process(tid, "stack")).map(|text| Stack::parse(&text))
}

fn sleeps(tid: u32) -> Option<u64> {
    let status = procfs::Fields::read(procfs::of_process(tid, "status"))?;
    status
        .get("State")
        .filter(|state| !state.starts_with('R'))?;
    status.number("voluntary_ctxt_switches")
}

/// Also where fusectl is not mounted to tell.
pub fn gluster_is_waited_for(mounts: &[Entry]) -> bool {
    mounts
        .iter()
        .filter(|it| it.fs == FileSystem::Gluster)
        .any(|mount| {
            let waiting =
                procfs::read(format!("/sys/fs/fuse/connections/{}/waiting", mount.device));
            waiting.is_none_or(|count| count.trim() != "0")
        })
}
