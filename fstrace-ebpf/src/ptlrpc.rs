//! What the `rpc` layer reads from the messages of PtlRPC, which is Lustre's protocol. For a probe
//! of any other protocol the verifier drops all of this.

use fstrace_common::identity::{self, RequestJob};
use fstrace_common::ptlrpc::{BODY_JOB, HEADER_BYTES, READ, WRITE, body};
use fstrace_common::request::{RequestLayout, protocol};

use crate::maps::REQUEST_JOBS;
use crate::memory::{hash, kernel, kernel_string, locate, zeroed};

#[inline(always)]
pub fn is_used() -> bool {
    constant!(PROBE.request.protocol) == protocol::PTLRPC
}

#[inline(always)]
pub fn is_read(op: u16) -> bool {
    is_used() && op == READ
}

#[inline(always)]
pub fn is_write(op: u16) -> bool {
    is_used() && op == WRITE
}

/// The bytes of a write of up to 16 KiB, which go within the message and not in bulk.
#[inline(always)]
pub fn short_io_bytes(request: u64, layout: &RequestLayout) -> u32 {
    /// Where a write's header holds the length of its sixth buffer, which is for short I/O.
    const SHORT_IO_LENGTH: u64 = HEADER_BYTES + 5 * 4;
    kernel(locate(request, &layout.op) + SHORT_IO_LENGTH)
}

/// The owner of a read or write, from the job id in the request. The current thread does not tell,
/// as any thread may send file data that is ready.
#[inline(always)]
pub fn bulk_owner(request: u64, layout: &RequestLayout, op: u16) -> Option<u64> {
    if !is_used() || !matches!(op, READ | WRITE) {
        return None;
    }
    let mut id: RequestJob = zeroed();
    let place = field(locate(request, &layout.op), BODY_JOB)?;
    if kernel_string(bytemuck::bytes_of_mut(&mut id), place) <= 1 {
        return None;
    }
    let owner = identity::owner::of_request_job(hash(&id));
    (REQUEST_JOBS.get_ptr(owner).is_some() || REQUEST_JOBS.insert(owner, &id, 0).is_ok())
        .then_some(owner)
}

/// The address of a field: `offset` into the body of the PtlRPC message at `place`, or `place`
/// itself for other protocols.
#[inline(always)]
pub fn field(place: u64, offset: u64) -> Option<u64> {
    if !is_used() {
        return Some(place);
    }
    let body = body(place, kernel(place));
    if body.is_none() && place != 0 {
        diagnose!("a PtlRPC message is unreadable: it lacks the magic number");
    }
    body.map(|body| body + offset)
}
