//! Times requests, which may end in another thread than they began in.

use aya_ebpf::bindings::{BPF_ANY, BPF_NOEXIST};
use fstrace_common::count::NO_TARGET;
use fstrace_common::files::size;
use fstrace_common::request::{Request, RequestKey, TargetName};

use crate::count::{count_request, tally};
use crate::files::{self, FileCall, Subject};
use crate::maps::{REQUESTS, TARGETS};
use crate::memory::{found, hash, now_ns};
use crate::slow::{self, Finished};

/// What it means when a request begins that is already in flight.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Again {
    /// The request is being passed on or sent again, and keeps its first start time.
    SameRequest,
    /// The end of an earlier request with this key was missed.
    MissedEnd,
}

#[inline(always)]
pub fn begin(key: &RequestKey, request: &mut Request, again: Again) {
    request.start_ns = now_ns();
    begin_dated(key, request, again);
}

/// Like [`begin`], for a request that has its `start_ns`.
#[inline(always)]
pub fn begin_dated(key: &RequestKey, request: &Request, again: Again) {
    const EEXIST: i32 = 17;
    let mut result = REQUESTS.insert(key, request, BPF_NOEXIST.into());
    if result == Err(-EEXIST) {
        if again == Again::SameRequest {
            return;
        }
        diagnose!("lost a request: its end was missed, and its id is in use again");
        tally(|books| &mut books.missed_return);
        result = REQUESTS.insert(key, request, BPF_ANY.into());
    }
    if result.is_err() {
        diagnose!("lost a request: the table of requests is full");
        tally(|books| &mut books.no_room);
    }
    tally(|books| &mut books.entered);
}

/// Takes a request out of those in flight.
#[inline(always)]
pub fn take(key: &RequestKey) -> Option<Request> {
    let request = *found(REQUESTS.get_ptr_mut(key))?;
    // User space may remove requests too. Only the side whose removal succeeds counts one.
    REQUESTS.remove(key).ok().map(|()| request)
}

#[inline(always)]
pub fn finish(request: &mut Request, generation: u8, end_ns: u64) {
    finish_on(request, generation, end_ns, |_| None);
}

pub struct FileOfRequest {
    /// Zero if it is not known.
    pub dentry: u64,
    pub moves_bytes: bool,
}

/// Like [`finish`], for a request that may be on a file.
#[inline(always)]
pub fn finish_on(
    request: &mut Request,
    generation: u8,
    end_ns: u64,
    file: impl Fn(&Request) -> Option<FileOfRequest>,
) {
    let duration_ns = end_ns.saturating_sub(request.start_ns);
    request.call.generation = generation;
    count_request(&mut request.call, duration_ns, request.bytes);
    let call = &request.call;
    if files::is_wanted()
        && let Some(file) = file(request)
    {
        let size = match file.moves_bytes && call.errno == 0 {
            true => size::of(request.bytes),
            false => size::NONE,
        };
        let file_call = FileCall {
            call,
            size,
            duration_ns,
        };
        if let Some(cell) = file_call.cell_for(Subject::new(file.dentry, false, call.mount)) {
            files::add(cell, duration_ns, request.bytes, request.order.into());
        }
    }
    let finished = Finished {
        call,
        tid: request.tid,
        start_ns: request.start_ns,
        duration_ns,
        bytes: request.bytes,
    };
    slow::note(finished, || Some(file(request)?.dentry));
}

/// The target id for a server's name. The name is stored in `TARGETS` for user space.
#[inline(always)]
pub fn named_target(name: &TargetName) -> u32 {
    let whole = hash(name);
    let target = (whole >> 32) as u32;
    let is_its = match found(TARGETS.get_ptr_mut(target)) {
        // If two names share a 32-bit hash, the later stays unknown rather than pass for the other.
        Some(known) => hash(known) == whole,
        None => name[0] != 0 && TARGETS.insert(target, name, 0).is_ok(),
    };
    if !is_its {
        diagnose!("a server is unknown: its name is unreadable, or has no room");
        return NO_TARGET;
    }
    target
}
