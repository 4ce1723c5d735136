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
    let shift = (value | 16).ilog2() - 4;
    shift * 16 + (value >> shift) as u32
}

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
