//! Unless the length of its intervals is given, a capture that grows too fast gets longer ones.

/// A capture may grow by this much at first, and then by some 4.5 MB a day.
const FIRST_BYTES: u64 = 256 << 10;
const BYTES_PER_SECOND: u64 = 52;
const MOST_TIMES_LONGER: u64 = 30;

/// Whether a capture's interval goes on, when it is `times_longer` than was asked for.
pub fn holds_back(written_bytes: u64, age_ns: u64, times_longer: u64) -> bool {
    let allowance = FIRST_BYTES + BYTES_PER_SECOND * (age_ns / 1_000_000_000);
    written_bytes > allowance && times_longer < MOST_TIMES_LONGER
}

#[cfg(test)]
mod tests {
    /// The bytes of a day's capture, and the lengths of its intervals in minutes.
    fn day(interval_bytes: u64) -> (u64, Vec<u64>) {
        let (mut bytes, mut lengths, mut length) = (0, Vec::new(), 0);
        for minute in 1..=1440 {
            length += 1;
            if !super::holds_back(bytes, minute * 60_000_000_000, length) {
                bytes += interval_bytes;
                lengths.push(std::mem::take(&mut length));
            }
        }
        (bytes, lengths)
    }

    #[test]
    fn only_a_busy_job_gets_longer_intervals_and_none_over_half_an_hour() {
        assert_eq!(day(3000).1, [1; 1440]);
        let (bytes, lengths) = day(10_000);
        assert!((4_700_000..4_800_000).contains(&bytes), "{bytes}");
        assert_eq!(lengths[..30], [1; 30]);
        assert_eq!(day(1_000_000).1.into_iter().max(), Some(30));
    }
}
