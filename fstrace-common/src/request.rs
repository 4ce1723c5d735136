//! Requests: calls that may end in another thread than they began in.

use bytemuck::{Pod, Zeroable};

use crate::count::Call;
use crate::probe::Route;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct RequestKey {
    /// What `id` is unique within: a mount, a connection, or zero for the kernel's memory.
    pub space: u64,
    pub id: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Request {
    pub call: Call,
    pub start_ns: u64,
    pub bytes: u64,
    /// The thread that caused it, or zero.
    pub tid: u32,
    /// The probe that saw it begin.
    pub probe: u32,
}

/// A page fault that the kernel is about to try again, by its `task_struct` and its page.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct RetriedFault {
    pub call: Call,
    /// Of its attempts so far.
    pub duration_ns: u64,
    pub end_ns: u64,
}

/// Routes from a kernel's request to what is known of it.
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
    /// To a 32-bit count of the bytes that it carries, if `has_bytes`.
    pub bytes: Route,
    pub named: u16,
    pub has_bytes: u16,
    /// A positive result is the bytes that were read.
    pub result_is_bytes: u16,
    /// The protocol is PtlRPC, so `op` and `result` lead to the messages that hold them.
    pub is_ptlrpc: u16,
}

/// A server's name, under its hash.
pub type TargetName = [u64; 8];

/// The target of a server that has a number. Negative ones stand for none.
#[inline(always)]
pub const fn numbered_target(number: i32) -> u32 {
    if number < 0 {
        crate::count::NO_TARGET
    } else {
        number as u32 + 1
    }
}
