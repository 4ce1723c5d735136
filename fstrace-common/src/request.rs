//! The layouts for timing requests: calls that may end in another thread than they began in.

use bytemuck::{Pod, Zeroable};

use crate::count::Call;
use crate::probe::Route;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct RequestKey {
    /// What `id` is unique within: a mount, a connection, a task, or zero for a kernel address.
    pub space: u64,
    pub id: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Request {
    pub call: Call,
    pub start_ns: u64,
    pub bytes: u64,
    /// The inode of a FUSE request that is counted by file, or zero.
    pub inode: u64,
    /// The thread that caused the request, or zero.
    pub tid: u32,
    /// The id of the probe that saw the request begin.
    pub probe: u16,
    /// One of [`crate::files::order`].
    pub order: u16,
}

/// A page fault that the kernel is about to try again, in a map keyed by task and page.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RetriedFault {
    pub call: Call,
    /// The total time of the attempts so far.
    pub duration_ns: u64,
    pub end_ns: u64,
    pub place: u64,
}

/// Routes from a kernel client's request struct to the fields that the probes read.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct RequestLayout {
    /// To a number whose low 16 bits are the operation.
    pub op: Route,
    /// To the server's 32-bit number, or if `named` to a name that ends in the sixteen hex
    /// digits of the superblock's address.
    pub target: Route,
    /// To a 32-bit status.
    pub result: Route,
    /// To a 32-bit count of the bytes that the request carries, if `has_bytes`.
    pub bytes: Route,
    /// To the superblock, for a request that is made outside any traced call.
    pub superblock: Route,
    /// The offset of the reference count, if the function that frees a request is handed that.
    pub reference_count: u64,
    pub named: u16,
    pub has_bytes: u16,
    /// A positive result is the bytes that were read.
    pub result_is_bytes: u16,
    /// One of [`protocol`].
    pub protocol: u16,
}

/// The protocols whose messages the probes can read, and so whose layouts they can calibrate.
pub mod protocol {
    /// Lustre's. The routes `op` and `result` lead to the messages that hold those values.
    pub const PTLRPC: u16 = 1;
    pub const CEPH_MDS: u16 = 2;
    pub const CEPH_OSD: u16 = 3;
}

/// A server's name, in a map keyed by its hash.
pub type TargetName = [u64; 8];

/// The target id of the server with this number. A negative number means no server.
#[inline(always)]
pub const fn numbered_target(number: i32) -> u32 {
    if number < 0 {
        crate::count::NO_TARGET
    } else {
        number as u32 + 1
    }
}
