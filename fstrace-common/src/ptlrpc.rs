//! The messages of PtlRPC, Lustre's protocol. They go on the wire, so every release has this layout.

pub const MAGIC: u32 = 0x0bd0_0bd3;
/// The header is followed by the lengths of the message's buffers, and then by the buffers.
pub const HEADER_BYTES: u64 = 32;
pub const BODY_OPCODE: u64 = 16;
pub const BODY_STATUS: u64 = 20;
pub const BODY_JOB: u64 = 152;
pub const READ: u16 = 3;
pub const WRITE: u16 = 4;

/// The address of the body, the first buffer, of the message that begins with `start`.
#[inline(always)]
pub fn body(message: u64, start: [u32; 3]) -> Option<u64> {
    let [buffers, _, magic] = start;
    (magic == MAGIC).then(|| message + ((HEADER_BYTES + 4 * u64::from(buffers) + 7) & !7))
}
