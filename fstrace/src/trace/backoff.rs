//! When to try again something that keeps failing.

use std::time::{Duration, Instant};

/// The first try is due at once. The pause after each doubles, up to a limit.
pub struct Backoff {
    due: Option<Instant>,
    pause: Duration,
    longest: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self {
            due: None,
            pause: first,
            longest,
        }
    }

    /// Whether a try is due. If so, the caller must make it: the next pause begins now.
    pub fn take_turn(&mut self, now: Instant) -> bool {
        let is_due = self.due.is_none_or(|due| now >= due);
        if is_due {
            self.due = Some(now + self.pause);
            self.pause = self.longest.min(2 * self.pause);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tries_thin_out_but_never_end() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let mut backoff = Backoff::new(seconds(1), seconds(10));
        let tries = (0..40).filter(|it| backoff.take_turn(start + seconds(*it)));
        assert_eq!(Vec::from_iter(tries), [0, 1, 3, 7, 15, 25, 35]);
    }
}
