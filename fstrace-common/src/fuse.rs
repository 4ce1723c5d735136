//! The FUSE protocol, as far as timing a daemon's requests needs it.

use bytemuck::{Pod, Zeroable};

pub const LOOKUP: u32 = 1;
pub const READ: u32 = 15;
pub const WRITE: u32 = 16;
pub const RELEASE: u32 = 18;
pub const GETXATTR: u32 = 22;
pub const RELEASEDIR: u32 = 29;
pub const COPY_FILE_RANGE: u32 = 47;

/// Whether a request is a file operation with a reply. FORGET, INIT, INTERRUPT, DESTROY,
/// NOTIFY_REPLY and BATCH_FORGET are not.
#[inline(always)]
pub const fn is_timed(opcode: u32) -> bool {
    !matches!(opcode, 2 | 26 | 36 | 38 | 41 | 42)
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct RequestHeader {
    pub length: u32,
    pub opcode: u32,
    pub unique: u64,
    pub node: u64,
    pub uid: u32,
    pub gid: u32,
    /// A thread's id in the daemon's pid namespace, or zero.
    pub tid: u32,
    pub padding: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ReplyHeader {
    pub length: u32,
    pub error: u32,
    /// Zero in a notification.
    pub unique: u64,
}

/// How the body of a read or write begins. That of a release has only the handle.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Transfer {
    pub handle: u64,
    pub offset: u64,
    pub bytes: u32,
    pub flags: u32,
}

/// A FUSE mount's subtype, padded with NULs.
pub type Subtype = [u64; 3];

pub const SUPERBLOCK_MAGIC: u64 = 0x6573_5546;

/// Byte offsets in the kernel's own records of a request.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct KernelLayout {
    /// Nonzero if the probe that sees a daemon take a request is handed a `fuse_copy_state`, and
    /// not the request.
    pub is_copying: u16,
    /// In a `fuse_copy_state`.
    pub request: u16,
    /// In a `fuse_req`. [`crate::probe::Probe::superblock`] leads on from the pointer at `link`.
    pub link: u16,
    pub arguments: u16,
    pub request_header: u16,
    pub reply_header: u16,
    /// In a `fuse_args`.
    pub opcode: u16,
    pub inputs: u16,
    pub outputs: u16,
    pub first_output: u16,
    pub first_input: u16,
    pub padding: u16,
}

/// A traced FUSE daemon, in a map keyed by its pid.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Daemon {
    /// The daemon's descriptor of `/dev/fuse`.
    pub fd: u32,
    pub mount: u32,
    /// Nonzero if the daemon has its own pid namespace, so the ids that it sees are not the node's.
    pub namespaced: u32,
    /// Counts the requests that were read but are not [timed](is_timed), and wraps round.
    pub passed_over: u32,
    /// Where a connection to a server holds its name, once the probes have found that. Else zero.
    pub name_offset: u32,
    pub padding: u32,
    pub superblock: u64,
}
