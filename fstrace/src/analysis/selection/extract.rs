//! The stage of a stream of records that cuts out a part, to stand as a capture of its own.

use crate::analysis::{Follower, Period, ProcessLimiter, Selector};
use crate::counters::LatestValues;
use crate::model::{EventKind, Filter, Header, Interval, Record};

pub struct Extract {
    whole: Follower,
    /// The filter, as the part's header tells of it.
    flags: Vec<String>,
    /// Folds nothing, but keeps out the owners that only other intervals name.
    limiter: ProcessLimiter,
    /// The native counters as they stood before the window, for the first interval to start from.
    baseline: LatestValues,
    /// The wall time at which the part begins, once an interval has passed.
    start_ns: Option<u64>,
}

impl Extract {
    pub fn new(whole: &Header, filter: &Filter, window: Period) -> Self {
        let selector = Selector::new(filter.clone(), whole.slow_ns);
        let mut flags = filter.flags();
        flags.retain(|flag| !flag.starts_with("--host="));
        Self {
            whole: Follower::new(whole, selector, window),
            flags,
            limiter: ProcessLimiter::new(usize::MAX),
            baseline: LatestValues::default(),
            start_ns: None,
        }
    }

    /// The part's header keeps the id, so that a report of part and whole counts their calls once.
    /// If the clock stepped before the window, the start is right only once [`Self::has_begun`].
    pub fn header(&self) -> Header {
        let whole = &self.whole.header;
        let mut header = whole.clone();
        let unstepped_ns = whole.start_ns.max(self.whole.window.span().start_ns);
        header.start_ns = self.start_ns.unwrap_or(unstepped_ns);
        // Where the part picks among the values that a flag already had, only the picks stay.
        header.filters.retain(|old| {
            let name = old.split('=').next();
            let picks = || self.flags.iter().filter(|it| it.split('=').next() == name);
            let is_narrowed = picks().count() > 0 && picks().all(|it| whole.filters.contains(it));
            !is_narrowed || self.flags.contains(old)
        });
        let new = self.flags.iter().filter(|it| !whole.filters.contains(it));
        header.filters.extend(new.cloned());
        header
    }

    /// Whether an interval has passed.
    pub fn has_begun(&self) -> bool {
        self.start_ns.is_some()
    }

    pub fn apply(&mut self, record: Record) -> Vec<Record> {
        let selected = self.whole.push(record).into_iter();
        selected.flat_map(|record| self.cut(record)).collect()
    }

    /// The part's start, by the wall clock as it stands in its `first` interval.
    fn start_at(&self, first: &Interval) -> u64 {
        let (whole, window) = (&self.whole, self.whole.window);
        let steady_ns = whole.start.steady_ns.max(window.steady.start_ns);
        let wall_ns = whole.clock.start(first).wall_at(steady_ns);
        wall_ns.max(window.wall.start_ns)
    }

    fn cut(&mut self, record: Record) -> Vec<Record> {
        let may_hold = || !self.has_begun() || self.whole.may_hold_in_window(&record);
        let keep = match &record {
            Record::Mount(_) | Record::Owner(_) => true,
            Record::Probe(_) | Record::Source(_) => may_hold(),
            Record::Event(event) if event.kind == EventKind::Warning => may_hold(),
            Record::Event(_) | Record::Interval(_) => self.whole.is_in_window(&record),
        };
        match record {
            Record::Interval(mut interval) if keep => {
                let baseline = std::mem::take(&mut self.baseline);
                interval.stats.splice(..0, baseline.into_readings());
                self.start_ns = self.start_ns.or_else(|| Some(self.start_at(&interval)));
                self.limiter.apply(Record::Interval(interval))
            }
            Record::Interval(Interval { retired, stats, .. }) => {
                stats.into_iter().for_each(|it| self.baseline.add(it));
                self.limiter.apply(Record::Interval(Interval {
                    retired,
                    ..Interval::default()
                }));
                Vec::new()
            }
            other if keep => self.limiter.apply(other),
            _ => Vec::new(),
        }
    }
}
