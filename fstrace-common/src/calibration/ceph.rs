//! Finds and checks the members of Ceph's `ceph_mds_request` and `ceph_osd_request`.
//!
//! Both begin with their transaction id, and a `ceph_msg` begins with its header as on the wire.

use super::{Calibration, Doubt, Fit, Member, Memory, first, is_pointer, route};

/// A superblock is named after its type. Its magic number does not serve: RHEL 8 and 9 leave it zero.
const SUPERBLOCK_NAME: u64 = u64::from_ne_bytes(*b"ceph\0\0\0\0");

/// Offsets in a message's header.
mod header {
    pub const TRANSACTION: u64 = 8;
    pub const TYPE: u64 = 16;
    pub const FRONT_LENGTH: u64 = 22;
    pub const DATA_LENGTH: u64 = 30;
    pub const SENDER_NUMBER: u64 = 37;
}

/// The types of messages.
const MDS_REQUEST: u16 = 24;
const OSD_REQUEST: u16 = 42;
const OSD_REPLY: u16 = 43;

#[inline(always)]
fn has_type(memory: &impl Memory, message: u64, wanted: u16) -> bool {
    memory.read::<u16>(message.wrapping_add(header::TYPE)) == wanted
}

#[inline(always)]
fn is_about(memory: &impl Memory, message: u64, request: u64) -> bool {
    memory.word(message.wrapping_add(header::TRANSACTION)) == memory.word(request)
}

#[inline(always)]
fn is_superblock(memory: &impl Memory, address: u64, found: &Calibration) -> bool {
    memory.word(address.wrapping_add(found.superblock_name)) == SUPERBLOCK_NAME
}

/// Requests to metadata servers.
pub mod mds {
    use super::*;

    /// The client, the reference count and the operation follow each other.
    #[inline(always)]
    pub fn at_begin(memory: &impl Memory, request: u64, found: &mut Calibration) -> Fit {
        let leads_to_mount = |at| {
            is_superblock(
                memory,
                memory.word(memory.word(memory.word(request + at))),
                found,
            )
        };
        if found.lacks(Member::Mount)
            && let Some(client) = first(16, leads_to_mount)
        {
            found.layout.superblock = route(3, [client, 0, 0], 0);
            found.layout.reference_count = client + 8;
            found.layout.op = route(0, [0; 3], client + 12);
            found.learn(Member::ReferenceCount);
            found.learn(Member::Operation);
            found.learn(Member::Mount);
        }
        found.check(Member::Mount, has_mount(memory, request, found))?;
        // An operation is a class, a number within it, and a bit for changes.
        let op = op(memory, request, found);
        found.check(Member::Operation, op & !0x173f == 0 && op & 0x700 != 0)
    }

    #[inline(always)]
    pub fn at_reply(memory: &impl Memory, request: u64, found: &mut Calibration) -> Fit {
        if found.lacks(Member::Mount) {
            return Err(Doubt::NoEvidence);
        }
        if found.lacks(Member::Server) {
            search_reply(memory, request, found);
        }
        // A reply's head holds the operation, and then the result.
        let route = &found.layout.result;
        let result = memory.hop(request, route).wrapping_add_signed(route.bias);
        let answered: u32 = memory.read(result.wrapping_sub(4));
        found.check(Member::Result, answered == op(memory, request, found))?;

        let route = &found.layout.target;
        let session = memory.hop(request, route);
        let rank: u32 = memory.read(session.wrapping_add_signed(route.bias));
        if found.witness == 0 {
            found.witness = peer_name(memory, session).unwrap_or(0);
        }
        let peer = memory.word(session.wrapping_add(found.witness));
        found.check(Member::Server, peer == u64::from(rank) << 8 | ENTITY_MDS)
    }

    /// `counter` is the request's reference count, which has just reached zero.
    #[inline(always)]
    pub fn at_free(memory: &impl Memory, counter: u64, found: &mut Calibration) -> Fit {
        if found.lacks(Member::ReferenceCount) {
            return Err(Doubt::NoEvidence);
        }
        let request = counter.wrapping_sub(found.layout.reference_count);
        found.check(Member::ReferenceCount, has_mount(memory, request, found))
    }

    const ENTITY_MDS: u64 = 2;

    #[inline(always)]
    fn op(memory: &impl Memory, request: u64, found: &Calibration) -> u32 {
        memory.read(request.wrapping_add_signed(found.layout.op.bias))
    }

    #[inline(always)]
    fn has_mount(memory: &impl Memory, request: u64, found: &Calibration) -> bool {
        let route = &found.layout.superblock;
        let client = memory.word(
            memory
                .hop(request, route)
                .wrapping_add_signed(route.offsets[1]),
        );
        let superblock = memory.word(client.wrapping_add_signed(route.offsets[2]));
        is_superblock(memory, superblock, found)
    }

    /// The reply's head follows the request's and the reply's messages. A session begins with the
    /// client, and then the server's rank.
    #[inline(always)]
    fn search_reply(memory: &impl Memory, request: u64, found: &mut Calibration) -> Option<()> {
        const REQUEST_WORDS: u64 = 256;
        let message = first(96, |at| {
            let message = memory.word(request + at);
            has_type(memory, message, MDS_REQUEST) & is_about(memory, message, request)
        })?;
        found.layout.result = route(1, [message + 16, 0, 0], 4);
        found.learn(Member::Result);
        let client = memory.hop(request, &found.layout.superblock);
        let session = first(REQUEST_WORDS, |at| {
            memory.word(memory.word(request + at)) == client
        })?;
        found.layout.target = route(1, [session, 0, 0], 8);
        found.learn(Member::Server);
        Some(())
    }

    /// Where a session's connection names its peer: a byte for the kind of server and eight for
    /// its number, after an error message that is null. A connection begins with its session.
    #[inline(always)]
    fn peer_name(memory: &impl Memory, session: u64) -> Option<u64> {
        let connection = first(32, |at| memory.word(session.wrapping_add(at)) == session)?;
        let error = first(48, |at| {
            let [error, name, rest]: [u64; 3] = memory.read(session.wrapping_add(connection + at));
            error | (name & 0xffff_ffff_0000_00ff ^ ENTITY_MDS) | rest & 0xff == 0
        })?;
        Some(connection + error + 8)
    }
}

/// Requests to object storage daemons.
pub mod osd {
    use super::*;

    #[inline(always)]
    pub fn at_begin(memory: &impl Memory, request: u64, found: &mut Calibration) -> Fit {
        if found.lacks(Member::Operation) {
            search(memory, request, found);
        }
        let op = memory.read(request.wrapping_add_signed(found.layout.op.bias));
        found.check(Member::Operation, is_operation(op))?;
        let message = memory.hop(request, &found.layout.bytes);
        let is_length = found.layout.bytes.bias == header::DATA_LENGTH as i64;
        found.check(
            Member::Bytes,
            is_length && has_type(memory, message, OSD_REQUEST),
        )?;
        if found.of(Member::Mount).agreed > 0 {
            return Ok(());
        }
        // Only some requests have an inode. The others count within their thread's call, or are
        // not the file system's.
        let is_inode = |at| {
            let inode = memory.word(request.wrapping_add(at));
            is_superblock(
                memory,
                memory.word(inode.wrapping_add(found.inode_superblock)),
                found,
            )
        };
        let messages = found.layout.bytes.offsets[0] as u64;
        let Some(inode) = first(16, |at| is_inode(messages + at)).map(|at| messages + at) else {
            return Ok(());
        };
        let route = route(2, [inode, found.inode_superblock, 0], 0);
        if found.lacks(Member::Mount) {
            found.layout.superblock = route;
            found.learn(Member::Mount);
        }
        let [to_inode, to_superblock, _] = found.layout.superblock.offsets;
        let holds = to_inode == route.offsets[0] && to_superblock == route.offsets[1];
        found.check(Member::Mount, holds)
    }

    /// Compares the request with its reply. One that ends without a reply can be read only if
    /// another's reply has borne the layout out.
    #[inline(always)]
    pub fn at_end(memory: &impl Memory, request: u64, found: &mut Calibration) -> Fit {
        let layout = &found.layout;
        let reply = memory.word(request.wrapping_add_signed(layout.bytes.offsets[0] + 8));
        let result: i32 = memory.read(request.wrapping_add_signed(layout.result.bias));
        let server: u32 = memory.read(request.wrapping_add_signed(layout.target.bias));
        let op: u16 = memory.read(request.wrapping_add_signed(layout.op.bias));
        let is_answered = has_type(memory, reply, OSD_REPLY) && is_about(memory, reply, request);
        if !is_answered || found.lacks(Member::Operation) {
            return match found.of(Member::Result).agreed {
                0 => Err(Doubt::NoEvidence),
                _ => Ok(()),
            };
        }
        let sender: u32 = memory.read(reply + header::SENDER_NUMBER);
        found.check(Member::Server, server == sender)?;

        // The front holds the object's name, and then fields of fixed sizes.
        const RESULT_AFTER_NAME: u64 = 29;
        const OPERATION_AFTER_NAME: u64 = 53;
        if found.witness == 0 {
            found.witness = front(memory, reply).unwrap_or(0);
        }
        let front = memory.word(reply + found.witness);
        let fields = front.wrapping_add(memory.read::<u32>(front).into());
        let answered: u16 = memory.read(fields.wrapping_add(OPERATION_AFTER_NAME));
        found.check(Member::Operation, is_answer_to(op, answered))?;
        let sent = match memory.read::<i32>(fields.wrapping_add(RESULT_AFTER_NAME)) {
            0 => memory.read(reply + header::DATA_LENGTH),
            status => status,
        };
        found.check(Member::Result, result == sent)
    }

    /// A server that is to zero an object up to its end truncates it, and says so in its reply.
    #[inline(always)]
    pub(super) fn is_answer_to(asked: u16, answered: u16) -> bool {
        const TRUNCATE: u16 = 0x2203;
        const ZERO: u16 = 0x2204;
        asked == answered || asked == ZERO && answered == TRUNCATE
    }

    /// An operation is a mode, such as reading, a kind of data, and a number. Padding follows it.
    #[inline(always)]
    fn is_operation(op: u32) -> bool {
        op & !0x373f == 0 && op & 0x3000 != 0 && op & 0x700 != 0
    }

    /// The server, which is still -1, precedes the two messages. The result follows them after two
    /// numbers, and the operations come last, after times that are still zero.
    #[inline(always)]
    fn search(memory: &impl Memory, request: u64, found: &mut Calibration) -> Option<()> {
        let messages = first(128, |at| {
            has_type(memory, memory.word(request + at), OSD_REQUEST)
        })?;
        let server = match memory.read::<i32>(request + messages - 4) {
            -1 => messages - 4,
            _ => messages - 8,
        };
        let operations = 16
            + first(48, |at| {
                let [one, two, op]: [u64; 3] = memory.read(request + messages + at);
                one | two == 0 && is_operation(op as u32)
            })?;
        found.layout.bytes = route(1, [messages, 0, 0], header::DATA_LENGTH);
        found.layout.target = route(0, [0; 3], server);
        found.layout.result = route(0, [0; 3], messages + 24);
        found.layout.op = route(0, [0; 3], messages + operations);
        found.learn(Member::Bytes);
        found.learn(Member::Server);
        found.learn(Member::Result);
        found.learn(Member::Operation);
        Some(())
    }

    /// Where a message points to its front: just before the length that its header gives too.
    #[inline(always)]
    fn front(memory: &impl Memory, message: u64) -> Option<u64> {
        let length: u32 = memory.read(message + header::FRONT_LENGTH);
        first(16, |at| {
            let [start, bytes]: [u64; 2] = memory.read(message + at);
            is_pointer(start) && bytes == u64::from(length)
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_zeroing_may_be_answered_as_truncating() {
        let fits = [(0x2204, 0x2203), (0x2201, 0x2203), (0x2203, 0x2204)];
        let fits = fits.map(|(asked, answered)| super::osd::is_answer_to(asked, answered));
        assert_eq!(fits, [true, false, false]);
    }
}
