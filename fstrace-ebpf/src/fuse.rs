//! What the headers of a FUSE request and of its reply mean, wherever they were read.

use fstrace_common::count::{Call, MISSING, layer};
use fstrace_common::fuse::{self, ReplyHeader, RequestHeader};
use fstrace_common::identity::owner::{BACKGROUND, UNKNOWN};
use fstrace_common::probe::{ENODATA, ENOENT, errno, outcome};
use fstrace_common::request::{Request, RequestKey};

use crate::memory::zeroed;
use crate::{owner, request};

/// Runs in the daemon, which is `namespaced` if the ids of threads that it sees are not the node's.
#[inline(always)]
pub fn begin(key: &RequestKey, header: &RequestHeader, mount: u32, namespaced: bool) {
    let owner = match header.tid {
        0 if namespaced && !matches!(header.opcode, fuse::RELEASE | fuse::RELEASEDIR) => UNKNOWN,
        0 => BACKGROUND,
        tid => owner::of_tid(tid, namespaced),
    };
    let call = Call {
        owner,
        mount,
        op: header.opcode as u16,
        layer: layer::FOP,
        ..zeroed()
    };
    let mut request = Request {
        call,
        tid: if namespaced { 0 } else { header.tid },
        probe: constant!(PROBE.id).into(),
        ..zeroed()
    };
    request::begin(key, &mut request, request::Again::MissedEnd);
}

/// Sets the request's outcome and bytes. `body` gives the first word after the header.
#[inline(always)]
pub fn read_reply(request: &mut Request, header: &ReplyHeader, body: impl Fn() -> u64) {
    let errno = errno(header.error.into(), true);
    let call = &mut request.call;
    match u32::from(call.op) {
        // A name that may be cached as missing is answered with node 0.
        fuse::LOOKUP if errno == 0 && body() == 0 => call.errno = MISSING,
        fuse::LOOKUP => call.errno = outcome(errno, 0, ENOENT),
        fuse::GETXATTR => call.errno = outcome(errno, 0, ENODATA),
        _ if errno != 0 => call.errno = errno,
        fuse::READ => {
            request.bytes =
                u64::from(header.length).saturating_sub(size_of::<ReplyHeader>() as u64);
        }
        fuse::WRITE | fuse::COPY_FILE_RANGE => request.bytes = (body() as u32).into(),
        _ => {}
    }
}
