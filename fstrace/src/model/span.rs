//! Stretches of wall time.

use super::Interval;

/// From `start_ns` up to, but without, `end_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Default for Span {
    fn default() -> Self {
        Self::ALWAYS
    }
}

impl Span {
    pub const ALWAYS: Self = Self {
        start_ns: 0,
        end_ns: u64::MAX,
    };

    pub fn new(start_ns: u64, length_ns: u64) -> Self {
        Self {
            start_ns,
            end_ns: start_ns.saturating_add(length_ns),
        }
    }

    pub fn of(interval: &Interval) -> Self {
        Self::new(interval.start_ns, interval.length_ns)
    }

    pub fn length_ns(self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    pub fn middle_ns(self) -> u64 {
        self.start_ns.midpoint(self.end_ns)
    }

    pub fn contains(self, time_ns: u64) -> bool {
        (self.start_ns..self.end_ns).contains(&time_ns)
    }

    /// Whether the middle of `interval` lies in this span.
    pub fn holds(self, interval: &Interval) -> bool {
        self.contains(Self::of(interval).middle_ns())
    }

    /// The time that both spans cover, which may be empty.
    pub fn within(self, other: Self) -> Self {
        Self {
            start_ns: self.start_ns.max(other.start_ns),
            end_ns: self.end_ns.min(other.end_ns),
        }
    }

    pub fn widened(self, by_ns: u64) -> Self {
        Self {
            start_ns: self.start_ns.saturating_sub(by_ns),
            end_ns: self.end_ns.saturating_add(by_ns),
        }
    }

    /// Intervals that end once this holds end together on every node.
    pub fn reaches_a_multiple_of(self, length_ns: u64) -> bool {
        (self.start_ns % length_ns).saturating_add(self.length_ns()) >= length_ns
    }

    /// The shortest span that covers both.
    pub fn joined(self, other: Self) -> Self {
        Self {
            start_ns: self.start_ns.min(other.start_ns),
            end_ns: self.end_ns.max(other.end_ns),
        }
    }

    /// The time that any of `spans` covers, as spans that do not overlap, in order.
    pub fn union(spans: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut spans: Vec<_> = spans
            .into_iter()
            .filter(|span| span.length_ns() > 0)
            .collect();
        spans.sort_unstable();
        spans.dedup_by(|later, earlier| {
            let overlaps = later.start_ns < earlier.end_ns;
            if overlaps {
                *earlier = earlier.joined(*later);
            }
            overlaps
        });
        spans
    }

    pub fn covered_ns(spans: impl IntoIterator<Item = Self>) -> u64 {
        Self::union(spans).into_iter().map(Self::length_ns).sum()
    }
}
