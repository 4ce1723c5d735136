//! Finds and checks the members of Lustre's `ptlrpc_request`.

use super::{Calibration, Doubt, Fit, Member, Memory, first, is_pointer, route};
use crate::ptlrpc::{self, BODY_OPCODE, MAGIC, WRITE};

/// No release's request is longer than this.
const REQUEST_WORDS: u64 = 192;
const DEVICE_MAGIC: u32 = 0xab5c_d6ef;
const DEVICE_MAGIC_AT: u64 = 8;
const DEVICE_NAME_AT: u64 = 64;

/// Checks the operation and the server, which are all that a request has before it is sent.
#[inline(always)]
pub fn at_begin(memory: &impl Memory, request: u64, found: &mut Calibration) -> Fit {
    search(memory, request, found);
    // Up to Lustre 2.16 a client's threads hand each other work as requests without a message.
    if found.lacks(Member::Operation) || memory.hop(request, &found.layout.op) == 0 {
        return Err(Doubt::NoEvidence);
    }
    let message = memory.hop(request, &found.layout.op);
    found.check(Member::Operation, is_message(memory, message))?;
    found.check(Member::Server, has_server(memory, request, found))
}

#[inline(always)]
pub fn at_reply(memory: &impl Memory, request: u64, found: &mut Calibration) -> Fit {
    /// The `pb_type` of a request, which an error's and a reply's follow.
    const ASKS: u32 = 4711;
    const BODY_TYPE: u64 = 8;
    search(memory, request, found);
    let message = memory.hop(request, &found.layout.op);
    let asked = body(memory, message);
    let is_request = memory.read::<u32>(asked + BODY_TYPE) == ASKS;
    found.check(Member::Operation, is_request)?;
    found.check(Member::Server, has_server(memory, request, found))?;

    let answer = body(memory, memory.hop(request, &found.layout.result));
    let opcode: u32 = memory.read(asked + BODY_OPCODE);
    let is_reply = memory
        .read::<u32>(answer + BODY_TYPE)
        .wrapping_sub(ASKS + 1)
        < 2;
    let is_its_reply = is_reply && memory.read::<u32>(answer + BODY_OPCODE) == opcode;
    found.check(Member::Result, is_its_reply)?;
    check_bulk(memory, request, message, opcode, found)
}

#[inline(always)]
fn is_message(memory: &impl Memory, address: u64) -> bool {
    memory.read::<u32>(address.wrapping_add(8)) == MAGIC
}

/// The address of a message's body, or zero if it is no message.
#[inline(always)]
fn body(memory: &impl Memory, message: u64) -> u64 {
    ptlrpc::body(message, memory.read(message)).unwrap_or(0)
}

#[inline(always)]
fn is_device(memory: &impl Memory, address: u64) -> bool {
    memory.read::<u32>(address.wrapping_add(DEVICE_MAGIC_AT)) == DEVICE_MAGIC
}

/// Whether the server's route leads through an import to a device, and to the start of a text.
#[inline(always)]
fn has_server(memory: &impl Memory, request: u64, found: &Calibration) -> bool {
    let route = &found.layout.target;
    let device = memory.word(
        memory
            .hop(request, route)
            .wrapping_add_signed(route.offsets[1]),
    );
    let [before, start]: [u8; 2] = memory.read(device.wrapping_add_signed(route.bias - 1));
    is_device(memory, device) && before == 0 && start > b' '
}

/// Both searches start from `rq_pill`, the last member, which begins with the request's own
/// address. The other members that hold that address follow a pointer to a callback.
#[inline(always)]
fn search(memory: &impl Memory, request: u64, found: &mut Calibration) -> Option<()> {
    if !found.lacks(Member::Server) {
        return None;
    }
    let pill = 8 + first(REQUEST_WORDS, |at| {
        let [before, word]: [u64; 2] = memory.read(request + at);
        word == request && before >> 56 != 0xff
    })?;
    let has_message = |at| is_message(memory, memory.word(request + at));
    // From Lustre 2.15 on the messages are in the pill. Before, they precede the buffers that hold
    // them.
    let message = match has_message(pill + 8) {
        true => pill + 8,
        false => first(32, has_message)?,
    };
    found.layout.op = route(1, [message, 0, 0], 0);
    found.layout.result = route(1, [message + 8, 0, 0], 0);
    found.learn(Member::Operation);
    found.learn(Member::Result);

    // Only times and network addresses lie between the import and the pill.
    let before_pill = pill - 8;
    let import = before_pill.wrapping_sub(first(32, |back| {
        let word = memory.word((request + before_pill).wrapping_sub(back));
        is_pointer(word) && memory.word(word) | memory.word(word + 16) != 0
    })?);
    let address = memory.word(request.wrapping_add(import));
    let device = first(64, |at| {
        is_device(memory, memory.word(address.wrapping_add(at)))
    })?;
    found.layout.target = route(2, [import, device, 0], DEVICE_NAME_AT);
    found.learn(Member::Server);
    Some(())
}

/// Checks the size of a bulk transfer, for the two operations that are certain to have one.
#[inline(always)]
fn check_bulk(
    memory: &impl Memory,
    request: u64,
    message: u64,
    opcode: u32,
    found: &mut Calibration,
) -> Fit {
    const READ_DIRECTORY: u32 = 37;
    /// A `niobuf_remote`, which describes one extent of a write: its offset, length and flags.
    const EXTENT_BYTES: u32 = 16;
    let [header, body, objects, extents, _, short_io]: [u32; 6] =
        memory.read(message + ptlrpc::HEADER_BYTES);
    let is_write = opcode == u32::from(WRITE) && short_io == 0;
    if !is_write && opcode != READ_DIRECTORY {
        return Ok(());
    }
    if found.lacks(Member::Bytes) {
        search_bulk(memory, request, found);
    }
    let route = &found.layout.bytes;
    let bytes: u32 = memory.read(memory.hop(request, route).wrapping_add_signed(route.bias));
    let padded = |length: u32| (u64::from(length) + 7) & !7;
    let extent = self::body(memory, message) + padded(header) + padded(body) + padded(objects);
    let first_extent: u32 = memory.read(extent + 8);
    let holds = match (is_write, extents) {
        (true, EXTENT_BYTES) => bytes == first_extent,
        (true, _) => bytes > first_extent,
        (false, _) => bytes != 0 && bytes.is_multiple_of(4096),
    };
    found.check(Member::Bytes, holds)
}

/// A bulk descriptor holds the import and then the request. Its size is the third number after the
/// empty list of a wait queue.
#[inline(always)]
fn search_bulk(memory: &impl Memory, request: u64, found: &mut Calibration) -> Option<()> {
    let import = memory.hop(request, &found.layout.target);
    let member = first(32, |at| {
        let start = memory.word(request + at);
        let has_both = |inner| {
            let [one, next]: [u64; 2] = memory.read(start.wrapping_add(inner));
            (one ^ import) | (next ^ request) == 0
        };
        first(8, has_both).is_some()
    })?;
    let bulk = memory.word(request + member);
    let waiters = first(24, |at| memory.word(bulk + at) == bulk + at)?;
    found.layout.bytes = route(1, [member, 0, 0], waiters + 24);
    found.learn(Member::Bytes);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calibration::fake::{FakeMemory, object};

    const REQUEST: u64 = object(1);
    const ASKED: u64 = object(2);
    const ANSWER: u64 = object(3);
    const IMPORT: u64 = object(4);
    const DEVICE: u64 = object(5);
    const BULK: u64 = object(6);
    const EXPORT: u64 = object(7);

    /// A write of 64 KiB that has its reply, with the members that could pass for the wanted ones.
    fn write(messages: u64, pill: u64) -> FakeMemory {
        let mut memory = FakeMemory::default();
        for (message, kind) in [(ASKED, 4711), (ANSWER, 4713)] {
            memory.put(message, [6, 0, MAGIC]);
            memory.put(message + 32, [184_u32, 208, 24, 16, 0, 0]);
            memory.put(message + 56, [0, 0, kind, 0, u32::from(WRITE)]);
        }
        memory.put(ASKED + 56 + 184 + 208 + 24 + 8, 65_536_u32);
        memory.put(REQUEST + messages, [ASKED, ANSWER]);
        memory.put(REQUEST + 128, BULK);
        memory.put(REQUEST + 288, [0xffff_ffff_c0a1_2345, REQUEST, EXPORT]);
        memory.put(REQUEST + 504, [ASKED, object(8), ANSWER]);
        memory.put(REQUEST + pill - 72, [IMPORT, u64::MAX, 12_345]);
        memory.put(REQUEST + pill - 8, [1_800_000_000, REQUEST]);
        memory.put(IMPORT, 3_u32);
        memory.put(IMPORT + 232, DEVICE);
        memory.put(EXPORT + 200, DEVICE);
        memory.put(DEVICE + 8, DEVICE_MAGIC);
        memory.put(DEVICE + 24, *b"6f1c0c2e");
        memory.put(DEVICE + 64, *b"home-OST");
        memory.put(BULK + 32, [IMPORT, REQUEST, 0, 0, BULK + 64, BULK + 64]);
        memory.put(BULK + 80, [16_u32, 16, 65_536]);
        memory
    }

    fn calibrated(memory: &FakeMemory) -> Calibration {
        let mut found = Calibration::default();
        assert_eq!(at_begin(memory, REQUEST, &mut found), Ok(()));
        assert_eq!(at_reply(memory, REQUEST, &mut found), Ok(()));
        found
    }

    #[test]
    fn members_are_found_before_and_after_the_messages_moved_into_the_pill() {
        for (messages, pill) in [(72, 984), (680, 672)] {
            let layout = calibrated(&write(messages, pill)).layout;
            assert_eq!(layout.op, route(1, [messages, 0, 0], 0));
            assert_eq!(layout.result, route(1, [messages + 8, 0, 0], 0));
            assert_eq!(layout.target, route(2, [pill - 72, 232, 0], 64));
            assert_eq!(layout.bytes, route(1, [128, 0, 0], 88));
        }
    }

    #[test]
    fn each_wrong_offset_fails_its_own_check() {
        type Spoil = fn(&mut Calibration);
        let cases: [(Member, Spoil); 7] = [
            (Member::Operation, |it| it.layout.op.offsets[0] += 8),
            (Member::Result, |it| it.layout.result.offsets[0] -= 8),
            (Member::Server, |it| it.layout.target.offsets[0] += 8),
            (Member::Server, |it| it.layout.target.offsets[1] += 8),
            (Member::Server, |it| it.layout.target.bias += 4),
            (Member::Bytes, |it| it.layout.bytes.offsets[0] += 8),
            (Member::Bytes, |it| it.layout.bytes.bias -= 4),
        ];
        let memory = write(680, 672);
        for (member, spoil) in cases {
            let mut found = calibrated(&memory);
            spoil(&mut found);
            assert_eq!(at_reply(&memory, REQUEST, &mut found), Err(Doubt::Failed));
            assert!(found.of(member).is_refuted(), "{member:?}");
        }
    }

    #[test]
    fn a_request_without_a_message_refutes_nothing_but_a_reply_without_one_does() {
        let (memory, mut found) = (FakeMemory::default(), Calibration::default());
        assert_eq!(
            at_begin(&memory, REQUEST, &mut found),
            Err(Doubt::NoEvidence)
        );
        assert_eq!(found, Calibration::default());
        assert_eq!(at_reply(&memory, REQUEST, &mut found), Err(Doubt::Failed));
    }
}
