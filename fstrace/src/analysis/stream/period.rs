//! The time that `--from` and `--to` choose, in a capture whose wall clock may step.
//!
//! A capture's *steady clock* is its wall clock as it would have run without any step.

use crate::model::{EventKind, Header, Interval, Record, Span};

/// A smaller jump between intervals is no step: the tracer tells of none under half a second.
const LEAST_STEP_NS: u64 = 100_000_000;

/// A time must lie in both spans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    /// Set by times of day and dates.
    pub wall: Span,
    /// Set by times into the capture.
    pub steady: Span,
}

/// One point in time, by both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    pub wall_ns: u64,
    pub steady_ns: u64,
}

impl Period {
    pub const ALWAYS: Self = Self {
        wall: Span::ALWAYS,
        steady: Span::ALWAYS,
    };

    /// The period as one span, which is right where the clock does not step.
    pub fn span(self) -> Span {
        self.wall.within(self.steady)
    }

    pub fn contains(self, time: Time) -> bool {
        self.wall.contains(time.wall_ns) && self.steady.contains(time.steady_ns)
    }

    pub fn begins_before(self, time: Time) -> bool {
        self.wall.start_ns < time.wall_ns && self.steady.start_ns < time.steady_ns
    }

    pub fn ends_after(self, time: Time) -> bool {
        time.wall_ns < self.wall.end_ns && time.steady_ns < self.steady.end_ns
    }
}

impl From<Span> for Period {
    fn from(wall: Span) -> Self {
        Self {
            wall,
            ..Self::ALWAYS
        }
    }
}

/// Follows the records of one capture.
pub struct SteadyClock {
    /// How far the wall clock is ahead of the steady clock.
    step_ns: i128,
    /// The wall time at which the last interval ended, or the capture began.
    reached_ns: u64,
    has_interval: bool,
    /// An event has told of a step, whose size the next jump between intervals will show.
    is_stepping: bool,
}

impl SteadyClock {
    pub fn new(header: &Header) -> Self {
        Self {
            step_ns: header.part.map_or(0, |part| part.clock_step_ns.into()),
            reached_ns: header.start_ns,
            has_interval: false,
            is_stepping: false,
        }
    }

    pub fn has_interval(&self) -> bool {
        self.has_interval
    }

    /// Must be called before any question about `record`.
    pub fn learn(&mut self, record: &Record) {
        match record {
            Record::Event(event) if event.kind == EventKind::ClockStepped => {
                self.is_stepping = true;
            }
            Record::Interval(interval) => self.advance(Span::of(interval)),
            _ => {}
        }
    }

    fn advance(&mut self, interval: Span) {
        let is_step = match self.has_interval {
            // A part of a capture may begin within its first interval.
            false if !self.is_stepping => interval.end_ns < self.reached_ns,
            _ if interval.start_ns.abs_diff(self.reached_ns) < LEAST_STEP_NS => false,
            // With no event, a jump forward is the time of records that cannot be read.
            _ => self.is_stepping || interval.start_ns < self.reached_ns,
        };
        if is_step {
            self.step_ns += i128::from(interval.start_ns) - i128::from(self.reached_ns);
            self.is_stepping = false;
        }
        (self.reached_ns, self.has_interval) = (interval.end_ns, true);
    }

    /// Dates a record that is no interval. During a step of unknown size, steady time stands still.
    pub fn at(&self, wall_ns: u64) -> Time {
        match self.is_stepping {
            true => Time {
                wall_ns,
                ..self.reached()
            },
            false => self.time(wall_ns),
        }
    }

    /// An interval cannot be split, so it counts where its middle lies.
    pub fn middle(&self, latest: &Interval) -> Time {
        self.time(Span::of(latest).middle_ns())
    }

    pub fn start(&self, latest: &Interval) -> Time {
        self.time(latest.start_ns)
    }

    /// The end of the latest interval, or the start of the capture.
    pub fn reached(&self) -> Time {
        self.time(self.reached_ns)
    }

    fn time(&self, wall_ns: u64) -> Time {
        Time {
            wall_ns,
            steady_ns: clamped(i128::from(wall_ns) - self.step_ns),
        }
    }
}

impl Time {
    /// What the wall clock shows at `steady_ns`, if it does not step between then and this time.
    pub fn wall_at(self, steady_ns: u64) -> u64 {
        clamped(i128::from(steady_ns) + i128::from(self.wall_ns) - i128::from(self.steady_ns))
    }
}

fn clamped(time_ns: i128) -> u64 {
    time_ns.clamp(0, u64::MAX.into()) as u64
}
