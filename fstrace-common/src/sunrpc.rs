//! Sun RPC, which carries NFS, as far as the kernel's tracepoints tell of it.

use bytemuck::{Pod, Zeroable};

/// The byte offsets of fields in one tracepoint's record. Those that it lacks are zero.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct EventFields {
    pub task: u16,
    pub client: u16,
    pub xid: u16,
    pub status: u16,
    /// These three are texts. The field's low 16 bits tell where in the record the text is.
    pub program: u16,
    pub procedure: u16,
    pub address: u16,
    pub padding: u16,
}

/// A name of a program or procedure, padded with NULs.
pub type Name = [u64; 3];

pub const NFS_PROGRAM: u64 = u64::from_ne_bytes(*b"nfs\0\0\0\0\0");

/// The number under which a procedure is counted. The tracepoints give only its name, and the two
/// versions of NFS number theirs differently.
#[inline(always)]
pub const fn procedure_number(name: &Name) -> u16 {
    const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
    let hash = name[0].wrapping_mul(MIX).rotate_left(21) ^ name[1];
    ((hash.wrapping_mul(MIX).rotate_left(21) ^ name[2]).wrapping_mul(MIX) >> 48) as u16
}

/// The number of the procedure that the kernel names in capitals.
pub const fn number_of(name: &str) -> u16 {
    let (mut words, mut at) = ([[0; 8]; 3], 0);
    while at < name.len() {
        words[at / 8][at % 8] = name.as_bytes()[at].to_ascii_uppercase();
        at += 1;
    }
    procedure_number(&[
        u64::from_ne_bytes(words[0]),
        u64::from_ne_bytes(words[1]),
        u64::from_ne_bytes(words[2]),
    ])
}

/// Whether a positive result of the procedure is the bytes that it moved.
#[inline(always)]
pub const fn moves_data(procedure: u16) -> bool {
    procedure == const { number_of("read") }
        || procedure == const { number_of("write") }
        || procedure == const { number_of("read_plus") }
}

/// How many tasks, replies and clients the probes remember. Each has the place that its number
/// gives it, so nothing needs to be removed.
pub const TASKS: u32 = 1 << 13;
pub const REPLIES: u32 = 1 << 12;
pub const CLIENTS: u32 = 1 << 10;

/// Who submitted a task. Its request may be made later, by a worker thread, and more than once.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Submission {
    /// The numbers of the client and of the task.
    pub id: u64,
    pub owner: u64,
    /// Zero once the first request has been made.
    pub start_ns: u64,
    pub mount: u32,
    pub tid: u32,
}

/// The server that has answered the request with this transaction id.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Reply {
    pub xid: u32,
    pub target: u32,
}

/// The mount in whose calls an RPC client was last used.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ClientMount {
    pub client: u32,
    pub mount: u32,
    /// A client's number is used again after an unmount, which begins a new epoch.
    pub epoch: u32,
}
