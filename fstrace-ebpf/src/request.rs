//! Times requests, which may end in another thread than they began in.

use aya_ebpf::bindings::{BPF_ANY, BPF_NOEXIST};
use fstrace_common::count::NO_TARGET;
use fstrace_common::request::{Request, RequestKey, TargetName};

use crate::count::{count_request, tally};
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
    finish_on(request, generation, end_ns, || None);
}

/// Like [`finish`], for a request on a file. `dentry` gives the path, if the request is slow.
#[inline(always)]
pub fn finish_on(
    request: &mut Request,
    generation: u8,
    end_ns: u64,
    dentry: impl FnOnce() -> Option<u64>,
) {
    let Request {
        call,
        start_ns,
        bytes,
        tid,
        ..
    } = request;
    let duration_ns = end_ns.saturating_sub(*start_ns);
    call.generation = generation;
    count_request(call, duration_ns, *bytes);
    let finished = Finished {
        call,
        tid: *tid,
        start_ns: *start_ns,
        duration_ns,
        bytes: *bytes,
    };
    slow::note(finished, dentry);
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
