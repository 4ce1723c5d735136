//! The histogram's buckets: HdrHistogram's layout at one significant digit.
//!
//! Values below 32 have a bucket each. From there, every doubling has 16 buckets.

/// Buckets in one doubling.
pub const PER_DOUBLING: usize = 16;

/// Buckets that the range of a `u64` needs.
pub const COUNT: u32 = 976;

/// The bucket that holds `value`.
#[inline(always)]
pub const fn index(value: u64) -> u32 {
    // eBPF has no instruction for `ilog2`, and the compiler's fallback is twice as long as this.
    let mut ones = value | 16;
    ones |= ones >> 1;
    ones |= ones >> 2;
    ones |= ones >> 4;
    ones |= ones >> 8;
    ones |= ones >> 16;
    ones |= ones >> 32;
    let shift = SHIFTS[place_of(ones)] as u64;
    (shift * 16 + (value >> shift)) as u32
}

/// Gives each of the numbers 1, 3, 7, 15… its own index below 64, by a de Bruijn sequence.
#[inline(always)]
pub(crate) const fn place_of(ones: u64) -> usize {
    (ones.wrapping_mul(0x03f7_9d71_b4cb_0a89) >> 58) as usize
}

/// How far to shift a value to leave its top five bits, indexed by [`place_of`].
static SHIFTS: [u8; 64] = {
    let (mut shifts, mut shift) = ([0; 64], 0);
    while shift < 60 {
        shifts[place_of(u64::MAX >> (59 - shift))] = shift;
        shift += 1;
    }
    shifts
};

/// The least value in bucket `index`, which must be below [`COUNT`].
pub const fn low(index: u32) -> u64 {
    let shift = shift(index);
    ((index - shift * 16) as u64) << shift
}

/// The greatest value in bucket `index`, which must be below [`COUNT`].
pub const fn high(index: u32) -> u64 {
    low(index) + ((1 << shift(index)) - 1)
}

const fn shift(index: u32) -> u32 {
    (index / 16).saturating_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_tile_the_whole_range() {
        assert_eq!(low(0), 0);
        assert_eq!(high(COUNT - 1), u64::MAX);
        for bucket in 0..COUNT {
            assert_eq!(index(low(bucket)), bucket);
            assert_eq!(index(high(bucket)), bucket);
            if bucket > 0 {
                assert_eq!(low(bucket), high(bucket - 1) + 1);
            }
        }
    }

    #[test]
    fn no_bucket_is_wider_than_a_sixteenth_of_its_start() {
        for bucket in 16..COUNT {
            assert!(high(bucket) - low(bucket) < low(bucket) / 16);
        }
    }
}
