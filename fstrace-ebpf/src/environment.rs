//! Picks the job variables out of a new program's environment, while its pages are sure to be in
//! memory. No other variable reaches user space.

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::maps::lpm_trie::Key;
use fstrace_common::identity::{
    Environment, PIECE_BYTES, PIECES_PER_ROUND, ROUNDS, VARIABLE_NAME_BYTES, VARIABLES, environment,
};

use crate::maps::{ENVIRONMENTS, SCAN, WANTED};
use crate::memory::{clear, control, found, hash, kernel, load, opaque, store, user_string};

/// A scan's state between its rounds. The verifier follows every turn of a loop, so a long scan
/// is a short loop that tail-calls itself.
#[repr(C)]
pub struct Scan {
    cursor: u64,
    end: u64,
    rounds: u64,
    /// Nonzero while the cursor is in the middle of a variable that is longer than a piece.
    midway: u64,
    piece: Piece,
    environment: Environment,
}

/// Text read from the environment. Its start has the layout of a key of `WANTED`.
#[repr(C, align(8))]
struct Piece {
    prefix_bits: u32,
    text: [u8; PIECE_BYTES],
}

pub enum Progress {
    Unfinished,
    /// Holds the value for `Process::environment`.
    Finished(u64),
}

#[inline(always)]
pub fn begin(task: u64) {
    let Some(scan) = found(SCAN.get_ptr_mut(0)) else {
        return;
    };
    let memory: u64 = kernel(task + offset!(task_mm));
    scan.cursor = kernel(memory + offset!(mm_env_start));
    scan.end = kernel(memory + offset!(mm_env_end));
    scan.rounds = 0;
    scan.midway = 0;
    scan.piece.prefix_bits = 8 * VARIABLE_NAME_BYTES as u32;
    clear(&mut scan.environment);
    scan.environment.known = load(&control().variables).into();
}

#[inline(always)]
pub fn advance() -> Progress {
    let Some(scan) = found(SCAN.get_ptr_mut(0)) else {
        return Progress::Finished(environment::UNKNOWN);
    };
    for _ in 0..PIECES_PER_ROUND {
        if load(&scan.cursor) >= load(&scan.end) {
            break;
        }
        read_piece(scan);
    }
    scan.rounds += 1;
    let cursor = load(&scan.cursor);
    if cursor == scan.end {
        Progress::Finished(publish(&scan.environment))
    } else if cursor < scan.end && scan.rounds < ROUNDS {
        Progress::Unfinished
    } else {
        diagnose!("an environment is unknown: it is unreadable, or too large");
        Progress::Finished(environment::UNKNOWN)
    }
}

#[inline(always)]
fn read_piece(scan: &mut Scan) {
    let cursor = load(&scan.cursor);
    let length = user_string(&mut scan.piece.text, cursor);
    if length <= 0 {
        return store(&mut scan.cursor, u64::MAX);
    }
    let midway = load(&scan.midway);
    // A full piece ends in a NUL that the helper put in place of the next byte.
    let full = length as u64 / PIECE_BYTES as u64;
    store(&mut scan.midway, full);
    store(&mut scan.cursor, cursor + length as u64 - full);
    if midway != 0 {
        return;
    }
    // SAFETY: a piece begins with the fields of a key, which has no alignment of its own.
    let key = unsafe { &*(&raw const scan.piece).cast::<Key<[u8; VARIABLE_NAME_BYTES]>>() };
    if let Some(variable) = WANTED.get(key) {
        let value = &mut scan.environment.values[opaque(variable.slot.into()) as usize % VARIABLES];
        user_string(value, cursor + u64::from(variable.prefix_length));
    }
}

/// Offers the variables to user space under their hash, which the processes of a job share.
#[inline(always)]
fn publish(variables: &Environment) -> u64 {
    const WORDS: usize = size_of::<Environment>() / 8;
    let key = environment::key(hash(bytemuck::cast_ref::<_, [u64; WORDS]>(variables)));
    let known = ENVIRONMENTS.get_ptr(key).is_some();
    if known || ENVIRONMENTS.insert(key, variables, BPF_ANY.into()).is_ok() {
        key
    } else {
        diagnose!("an environment is unknown: the table of environments is full");
        environment::UNKNOWN
    }
}
