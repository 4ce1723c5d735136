//! The layouts of the front tables: small arrays that are tried before the hash maps of cells.
//!
//! A slot belongs to the first key that claims it in a generation, and other keys go on to the hash
//! map. Finding a slot takes one multiplication, so a busy cell is found in a fifth of the time.

use bytemuck::{Pod, Zeroable};

use crate::count::{Call, Cell};
use crate::files::{self, FileCell};

pub const FILE_SLOTS: u32 = 4096;

/// The slots for cells of calls, beside a hash map of `max_cells`. It is a power of two.
pub const fn call_slots(max_cells: u32) -> u32 {
    const MOST: u32 = 4096;
    match max_cells / 16 {
        ..2 => 2,
        MOST.. => MOST,
        slots => 1 << slots.ilog2(),
    }
}

/// What [`slot`] takes for a table of this many slots.
pub const fn shift(slots: u32) -> u64 {
    64 - slots.trailing_zeros() as u64
}

/// The slot of a key that [`files::key`] has made. Each generation has a half of the table to
/// itself, so that user space can empty that half with no probe at work in it.
#[inline(always)]
pub const fn slot(key: u64, shift: u64) -> u32 {
    (key.rotate_right(1) >> (shift & 63)) as u32
}

/// The slots of a generation, in a table of `slots`.
pub const fn half(generation: u32, slots: usize) -> core::ops::Range<usize> {
    let first = generation as usize % 2 * (slots / 2);
    first..first + slots / 2
}

/// Takes the three words of a [`Call`].
#[inline(always)]
pub const fn call_key(words: [u64; 3], generation: u8) -> u64 {
    let hash = (words[0] ^ words[1] ^ words[2]).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    files::key(hash, generation)
}

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct FrontSlot<K, V> {
    /// How many wanted this slot. One that reads 1 after adding itself has it.
    pub claims: u64,
    /// Written last. It stays zero if two raced for the slot and both lost.
    pub key: K,
    pub cell: V,
}

pub type CallSlot = FrontSlot<Call, Cell>;
pub type FileSlot = FrontSlot<u64, FileCell>;

// SAFETY: every member is plain data, and a whole number of words, so there is no padding.
unsafe impl Pod for CallSlot {}
// SAFETY: as for `CallSlot`.
unsafe impl Pod for FileSlot {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_lies_in_the_half_of_its_generation() {
        for max_cells in [0, 8, 255, 65536, u32::MAX] {
            let slots = call_slots(max_cells);
            for generation in [1, 2] {
                for word in [0, 1, 0x1234_5678_9abc_def0, u64::MAX] {
                    let key = call_key([word, 7, 9], generation);
                    let found = slot(key, shift(slots)) as usize;
                    assert!(half(generation.into(), slots as usize).contains(&found));
                }
            }
        }
    }

    #[test]
    fn the_cells_of_one_process_seldom_share_a_slot() {
        let mut slots = std::collections::HashSet::new();
        for (op, doubling) in (0..8).flat_map(|op| (5..13).map(move |it| (op, it))) {
            let call = Call {
                owner: crate::identity::owner::new(1 << 40, 4711),
                op,
                doubling,
                generation: 1,
                ..Call::default()
            };
            slots.insert(slot(call_key(bytemuck::cast(call), 1), shift(4096)));
        }
        assert!(slots.len() >= 62, "{}", slots.len());
    }
}
