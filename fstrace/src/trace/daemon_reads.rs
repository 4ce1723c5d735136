//! Takes the kernel's count of a daemon's reads, and gives how many of them the probes should have
//! counted as requests.

use crate::model::MountId;

/// The requests that one mount's daemon has read since the last look.
#[derive(Clone, Copy, Debug)]
pub struct DaemonReads {
    pub mount: MountId,
    pub requests: u64,
}

#[derive(Default)]
pub struct ReadTally {
    earlier: Option<(u64, u32)>,
    /// Requests that were passed over before their reads showed, as the two are not read at once.
    owed: u64,
}

impl ReadTally {
    /// Takes the totals of reads, and of the requests that the probes passed over as they get no
    /// reply. Gives the growth of the difference.
    pub fn advance(&mut self, reads: u64, passed_over: u32) -> u64 {
        let Some((read_before, passed_before)) = self.earlier.replace((reads, passed_over)) else {
            return 0;
        };
        let reads = reads.saturating_sub(read_before);
        let owed = self.owed + u64::from(passed_over.wrapping_sub(passed_before));
        self.owed = owed.saturating_sub(reads);
        reads.saturating_sub(owed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_without_a_reply_never_count_whenever_their_reads_show() {
        let mut tally = ReadTally::default();
        let totals = [(9000, u32::MAX), (9010, 49), (9050, 49), (9057, 49)];
        assert_eq!(
            totals.map(|(reads, passed)| tally.advance(reads, passed)),
            [0, 0, 0, 7]
        );
    }
}
