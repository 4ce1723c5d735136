//! The layouts for counting calls by file, and the rules for which files are kept apart.
//!
//! All of it lasts one generation. A file's name is read again in each generation that has a call
//! on it, so no name goes stale and none has to be expired.

use bytemuck::{Pod, Zeroable};

use crate::count::{Call, NAME_BYTES};

/// The ids of places. An id is a hash of an inode and its name, with a kind in its two lowest bits.
pub mod place {
    pub const NOWHERE: u64 = 0;
    pub const FILE: u64 = 1;
    /// A directory itself, and the names in it.
    pub const DIRECTORY: u64 = 2;
    /// The files in a directory that are not kept apart.
    pub const OTHER_FILES: u64 = 3;
    /// No cell has this place, as a place of the kind `NOWHERE` has no hash.
    pub const UNRESOLVED: u64 = 4;

    #[inline(always)]
    pub const fn kind(id: u64) -> u64 {
        id & 3
    }

    #[inline(always)]
    pub const fn with_kind(id: u64, kind: u64) -> u64 {
        id & !3 | kind
    }
}

/// The key of a name or cell with this hash in a generation.
#[inline(always)]
pub const fn key(hash: u64, generation: u8) -> u64 {
    place::with_kind(hash, generation as u64)
}

/// The key of the cell for calls of one size at a place. It is made at every call, so each word gets
/// one multiplication; the place is a hash already.
#[inline(always)]
pub fn cell_key(call: &Call, size: u8, place: u64) -> u64 {
    const DOUBLING: usize = 8 * (core::mem::offset_of!(Call, doubling) % 8);
    let [owner, mount, kind]: &[u64; 3] = bytemuck::cast_ref(call);
    // Hidden from the compiler, which would put the word together from its fields anew.
    // SAFETY: a reference is valid to read.
    let kind = unsafe { (&raw const *kind).read_volatile() };
    let kind = kind & !(0xff << DOUBLING) | u64::from(size) << DOUBLING;
    let hash = place
        .wrapping_add(owner.wrapping_mul(0x9e37_79b9_7f4a_7c15))
        .wrapping_add(mount.wrapping_mul(0xbf58_476d_1ce4_e5b9))
        .wrapping_add(kind.wrapping_mul(0x94d0_49bb_1331_11eb));
    key(hash, call.generation)
}

pub const fn is_of_generation(key: u64, generation: u32) -> bool {
    place::kind(key) == generation as u64
}

/// Values of [`Call::doubling`] in a [`FileCell`]: how many bytes each of its calls moved.
pub mod size {
    use crate::bucket::place_of;

    /// The calls are no reads or writes, or they failed.
    pub const NONE: u8 = 0;

    /// The kernel moves less than 2 GiB in a call.
    #[inline(always)]
    pub const fn of(bytes: u64) -> u8 {
        let mut ones = bytes << 1 | 1;
        ones |= ones >> 1;
        ones |= ones >> 2;
        ones |= ones >> 4;
        ones |= ones >> 8;
        ones |= ones >> 16;
        BITS[place_of(ones)]
    }

    /// How many ones a number has, indexed by [`place_of`].
    static BITS: [u8; 64] = {
        let (mut table, mut bits) = ([0; 64], 1);
        while bits <= 64 {
            table[place_of(u64::MAX >> (64 - bits))] = bits;
            bits += 1;
        }
        table
    };

    /// The least number of bytes that has this size.
    pub const fn low(size: u8) -> Option<u64> {
        match size {
            NONE | 66.. => None,
            1 => Some(0),
            _ => Some(1 << (size - 2)),
        }
    }
}

/// How a read or write follows the one before it on its open file.
pub mod order {
    /// There was none before it, or that is not known.
    pub const NONE: u64 = 0;
    pub const SEQUENTIAL: u64 = 1;
    pub const JUMP: u64 = 2;
}

/// The calls of one kind and size at one place. Its key is a hash of `call` and `place`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct FileCell {
    pub call: Call,
    pub place: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    /// How many calls had each [`order`]. The last is not used.
    pub counts: [u32; 4],
}

impl FileCell {
    pub fn count(&self) -> u64 {
        self.counts.iter().copied().map(u64::from).sum()
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct FileName {
    /// The place of the directory that holds the file.
    pub directory: u64,
    pub name: [u8; NAME_BYTES],
}

/// What is kept of an open file between its reads and writes.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct OpenFile {
    /// The address of its `struct file`, or a hash of its FUSE node and handle. Zero in a free slot.
    pub id: u64,
    pub place: u64,
    /// Where the last read or write ended.
    pub end: u64,
    /// Its bytes, shifted left by 8, and their [`size`]. They are one word, as threads share it.
    pub sized: u64,
}

pub const OPEN_FILE_SLOTS: u32 = 16384;

#[inline(always)]
pub const fn open_file_slot(id: u64) -> u32 {
    (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - OPEN_FILE_SLOTS.trailing_zeros())) as u32
}

/// A table's capacity, and how much of it goes to whichever places come first. The rest is for the
/// costly ones.
pub struct Room {
    pub capacity: u32,
    pub free: u32,
}

pub const FILE_NAMES: Room = Room {
    capacity: 4096,
    free: 2048,
};
pub const DIRECTORY_NAMES: Room = Room {
    capacity: 1024,
    free: 512,
};
pub const FILE_CELLS: Room = Room {
    capacity: 16384,
    free: 8192,
};
/// Directories go on getting cells when files no longer do.
pub const DIRECTORY_CELLS: Room = Room {
    free: 12288,
    ..FILE_CELLS
};

impl Room {
    /// Whether a place gets an entry when `used` are taken. `is_costly` is 1 or 0.
    #[inline(always)]
    pub const fn admits(&self, used: u32, is_costly: u64) -> bool {
        (used as u64) < self.free as u64 + is_costly * self.capacity as u64
    }
}

pub const COST_SLOTS: usize = 2048;

/// How much of the tables one generation has taken, and which places are costly in it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct FileQuota {
    pub cells: u32,
    pub file_names: u32,
    pub directory_names: u32,
    pub padding: u32,
    /// The time of all calls that found no cell for their own place.
    pub unplaced_ns: u64,
    /// That time by place. Places share slots, which at worst makes a cheap one pass for costly.
    pub spent_ns: [u64; COST_SLOTS],
}

#[inline(always)]
pub const fn cost_slot(place: u64) -> usize {
    (place >> 32) as usize % COST_SLOTS
}

/// 1 if a place has taken a millisecond and a 128th of the time that found no cell, else 0. It has
/// no branch, as the verifier would follow each through the reading of a path.
#[inline(always)]
pub const fn is_costly(spent_ns: u64, unplaced_ns: u64) -> u64 {
    (1_000_000 + unplaced_ns / 128).wrapping_sub(spent_ns) >> 63
}

/// The kernel's hash table of inodes, in which a FUSE request's node is found.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct InodeTable {
    /// Zero while requests are not counted by file.
    pub address: u64,
    /// The table has two to this power buckets.
    pub bits: u64,
}

impl InodeTable {
    /// How far into the table the bucket of an inode lies, by the kernel's hash function.
    #[inline(always)]
    pub const fn bucket_offset(bits: u64, superblock: u64, number: u64) -> u64 {
        const GOLDEN_RATIO: u64 = 0x61c8_8646_80b5_83eb;
        const CACHE_LINE_BYTES: u64 = 64;
        let mixed = number.wrapping_mul(superblock)
            ^ (GOLDEN_RATIO.wrapping_add(number) / CACHE_LINE_BYTES);
        let folded = mixed ^ (mixed ^ GOLDEN_RATIO) >> (bits & 63);
        8 * (folded & ((1 << (bits & 63)) - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_the_doubling_of_its_bytes() {
        assert_eq!(size::low(size::NONE), None);
        assert_eq!(size::low(size::of(0)), Some(0));
        for low in (0..31).map(|power| 1 << power) {
            for bytes in [low, 2 * low - 1] {
                assert_eq!(size::low(size::of(bytes)), Some(low), "{bytes}");
            }
        }
    }

    #[test]
    fn calls_that_differ_have_different_cells() {
        extern crate std;
        let mut keys = std::collections::HashSet::new();
        for bits in 0..1_u64 << 20 {
            let part = |from: u32, width: u32| bits >> from & ((1 << width) - 1);
            let call = Call {
                owner: part(0, 3) | part(3, 3) << 32,
                mount: part(6, 2) as u32,
                op: part(8, 3) as u16,
                errno: part(11, 2) as u16,
                shard: part(13, 3) as u8,
                ..Call::zeroed()
            };
            assert!(keys.insert(cell_key(&call, part(16, 4) as u8, place::NOWHERE)));
        }
    }

    #[test]
    fn a_million_files_leave_room_for_a_costly_one() {
        let id = |file: u64| file.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut quota = FileQuota::zeroed();
        let mut admit = |file, duration_ns| {
            let spent_ns = &mut quota.spent_ns[cost_slot(id(file))];
            *spent_ns += duration_ns;
            quota.unplaced_ns += duration_ns;
            let is_costly = is_costly(*spent_ns, quota.unplaced_ns);
            let is_admitted = FILE_NAMES.admits(quota.file_names, is_costly);
            quota.file_names += u32::from(is_admitted);
            is_admitted
        };
        let admitted = (1..=1_000_000).filter(|file| admit(*file, 2_000)).count();
        assert_eq!(admitted, FILE_NAMES.free as usize);
        // Its calls are no slower than the others, but many.
        let calls = (1..).find(|_| admit(0, 2_000)).unwrap();
        assert!(calls < 10_000, "{calls}");
        assert!(admit(2_000_000, 50_000_000));
    }
}
