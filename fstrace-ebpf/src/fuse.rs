//! What the headers of a FUSE request and of its reply mean, wherever they were read.

use fstrace_common::count::{Call, MISSING, layer};
use fstrace_common::files::order;
use fstrace_common::fuse::{self, ReplyHeader, RequestHeader, Transfer};
use fstrace_common::identity::owner::{BACKGROUND, UNKNOWN};
use fstrace_common::probe::{ENODATA, ENOENT, errno, outcome};
use fstrace_common::request::{Request, RequestKey};

use crate::memory::{hash, zeroed};
use crate::request::FileOfRequest;
use crate::{dentry, fuse_inode, open_file, owner, request};

/// The mount that a request is for, and the daemon that takes it.
pub struct Connection {
    pub mount: u32,
    pub superblock: u64,
    /// The ids of threads that the daemon sees are not the node's.
    pub namespaced: bool,
}

/// Runs in the daemon. `body` gives what follows the header.
#[inline(always)]
pub fn begin(
    key: &RequestKey,
    header: &RequestHeader,
    connection: Connection,
    body: impl FnOnce() -> Transfer,
) {
    let Connection {
        mount,
        superblock,
        namespaced,
    } = connection;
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
        probe: constant!(PROBE.id),
        ..zeroed()
    };
    if fuse_inode::is_wanted() {
        request.order = follow_open_file(header, mount, body) as u16;
        request.inode = fuse_inode::find(superblock, header.node);
    }
    request::begin(key, &mut request, request::Again::MissedEnd);
}

/// Gives the request's order. It is judged as the daemon takes requests, since replies overtake
/// each other.
#[inline(always)]
fn follow_open_file(header: &RequestHeader, mount: u32, body: impl FnOnce() -> Transfer) -> u64 {
    if !matches!(header.opcode, fuse::READ | fuse::WRITE | fuse::RELEASE) {
        return order::NONE;
    }
    let transfer = body();
    // Odd, as no address of a `struct file` is.
    let file = hash(&[mount.into(), header.node, transfer.handle]) | 1;
    if header.opcode == fuse::RELEASE {
        open_file::forget(file);
        return order::NONE;
    }
    open_file::advance(file, transfer.offset, transfer.bytes.into()).order
}

/// Counts a request that has its reply. `body` gives the first word after the header.
#[inline(always)]
pub fn finish(
    request: &mut Request,
    header: &ReplyHeader,
    body: impl Fn() -> u64,
    generation: u8,
    end_ns: u64,
) {
    read_reply(request, header, body);
    let file = |request: &Request| {
        fuse_inode::is_wanted().then(|| FileOfRequest {
            dentry: dentry::of_inode(request.inode),
            moves_bytes: matches!(request.call.op.into(), fuse::READ | fuse::WRITE),
        })
    };
    request::finish_on(request, generation, end_ns, file);
}

/// Sets the request's outcome and bytes.
#[inline(always)]
fn read_reply(request: &mut Request, header: &ReplyHeader, body: impl Fn() -> u64) {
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
