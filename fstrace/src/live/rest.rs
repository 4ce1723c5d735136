//! Lets a session on an idle node sleep through its intervals. Takes what each interval held, and
//! tells when a rest may begin; then waits for the first sign of an event.

use std::io;
use std::time::{Duration, Instant};

use crate::kernel::{Marks, MountWatch, monotonic_ns};
use crate::model::{Interval, Record};

/// How often the probes' marks are looked at during a rest.
const GLANCE_EVERY: Duration = Duration::from_millis(3400);
/// A program that has just begun may be about to mount a file system.
const AWAKE_AFTER_ACTIVITY: Duration = Duration::from_secs(2);
/// Long enough for the sweeps to find which owners have gone.
const AWAKE_AFTER_CALLS: Duration = Duration::from_secs(12);

#[derive(Clone, Copy)]
pub struct RestSettings {
    /// After this long a rest ends in any case, for what sets no mark.
    pub longest: Duration,
    /// The length of the empty intervals that stand for the time of a rest.
    pub interval: Duration,
}

/// The time until which there is no rest.
pub struct Wakefulness(Instant);

impl Wakefulness {
    pub fn new(now: Instant) -> Self {
        Self(now + AWAKE_AFTER_CALLS)
    }

    pub fn may_rest(&self, now: Instant) -> bool {
        now >= self.0
    }

    pub fn note_activity(&mut self, now: Instant) {
        self.0 = self.0.max(now + AWAKE_AFTER_ACTIVITY);
    }

    pub fn note_interval(&mut self, records: &[Record], interval: &Interval, now: Instant) {
        let is_empty = records.is_empty()
            && interval.rows.is_empty()
            && interval.in_flight.is_empty()
            && interval.lives.is_empty()
            && interval.retired.is_empty();
        if !is_empty {
            *self = Self::new(now);
        }
    }
}

/// A rest that is under way.
pub struct Rest {
    marks: Marks,
    ends: Instant,
    /// Until when nothing is known to have happened, by the monotonic clock.
    pub quiet_until_ns: u64,
    /// An event has cut it short.
    pub is_disturbed: bool,
}

impl Rest {
    pub fn begin(marks: Marks, settings: RestSettings) -> Self {
        Self {
            marks,
            ends: Instant::now() + settings.longest,
            quiet_until_ns: 0,
            is_disturbed: false,
        }
    }

    /// Waits for its end. Nothing is lost if the wait is cancelled.
    pub async fn wait(&mut self, mounts: &MountWatch) -> io::Result<()> {
        while !self.is_disturbed && Instant::now() < self.ends {
            let left = self.ends.saturating_duration_since(Instant::now());
            let has_mounted = mounts.sleep(left.min(GLANCE_EVERY)).await?;
            let now_ns = monotonic_ns();
            self.is_disturbed = has_mounted || self.marks.tell_of_events();
            if !self.is_disturbed {
                self.quiet_until_ns = now_ns;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::OwnerId;

    #[test]
    fn calls_keep_a_session_awake_for_longer_than_programs_do() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut awake = Wakefulness::new(start);
        awake.note_activity(at(1));
        awake.note_interval(&[], &Interval::default(), at(11));
        assert_eq!([11, 12].map(|it| awake.may_rest(at(it))), [false, true]);
        awake.note_activity(at(20));
        assert_eq!([21, 22].map(|it| awake.may_rest(at(it))), [false, true]);
        let eventful = Interval {
            retired: vec![OwnerId(1)],
            ..Interval::default()
        };
        awake.note_interval(&[], &eventful, at(30));
        assert_eq!([41, 42].map(|it| awake.may_rest(at(it))), [false, true]);
    }
}
