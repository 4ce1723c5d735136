//! The stage of a stream of records that cuts out a part, to stand as a capture of its own.

use super::{Folder, Period, Selector, SteadyClock, Unlisted};
use crate::counters::Baseline;
use crate::model::{EventKind, Filter, Header, Interval, Record};

pub struct Extract {
    whole: Header,
    window: Period,
    clock: SteadyClock,
    flags: Vec<String>,
    selector: Selector,
    /// Folds nothing, but keeps out the owners that only other intervals name.
    folder: Folder,
    baseline: Baseline,
    /// The wall time at which the part begins, once an interval has passed.
    start_ns: Option<u64>,
}

impl Extract {
    pub fn new(whole: &Header, filter: &Filter, window: Period) -> Self {
        Self {
            whole: whole.clone(),
            window,
            clock: SteadyClock::new(whole),
            flags: Filter {
                hosts: Vec::new(),
                ..filter.clone()
            }
            .flags(),
            selector: Selector::new(filter.clone(), whole.slow_ns),
            folder: Folder::new(usize::MAX),
            baseline: Baseline::default(),
            start_ns: None,
        }
    }

    /// The id stays, so that a report of the part and the whole counts their calls once. Where
    /// the clock stepped before the window, the start is right only when the part has begun.
    pub fn header(&self) -> Header {
        let whole = &self.whole;
        let mut header = whole.clone();
        let unstepped_ns = whole.start_ns.max(self.window.span().start_ns);
        header.start_ns = self.start_ns.unwrap_or(unstepped_ns);
        // A part that picks among the whole's own values of a flag has only those.
        header.filters.retain(|old| {
            let name = old.split('=').next();
            let picks = || self.flags.iter().filter(|it| it.split('=').next() == name);
            let is_narrowed = picks().count() > 0 && picks().all(|it| whole.filters.contains(it));
            !is_narrowed || self.flags.contains(old)
        });
        header.filters.extend(
            self.flags
                .iter()
                .filter(|flag| !whole.filters.contains(flag))
                .cloned(),
        );
        header
    }

    /// Whether an interval has passed.
    pub fn has_begun(&self) -> bool {
        self.start_ns.is_some()
    }

    pub fn apply(&mut self, mut record: Record) -> Vec<Record> {
        self.clock.learn(&record);
        if let Record::Interval(interval) = &mut record {
            Unlisted::correct(&self.whole, interval);
        }
        let selected = self.selector.apply(record).into_iter();
        selected.flat_map(|record| self.cut(record)).collect()
    }

    /// By the wall clock as it stands in the part's `first` interval.
    fn start_at(&self, first: &Interval) -> u64 {
        let whole = SteadyClock::new(&self.whole).reached();
        let steady_ns = whole.steady_ns.max(self.window.steady.start_ns);
        let wall_ns = self.clock.start(first).wall_at(steady_ns);
        wall_ns.max(self.window.wall.start_ns)
    }

    fn cut(&mut self, record: Record) -> Vec<Record> {
        // What held before the window may well hold within it.
        let may_hold =
            |time_ns| !self.has_begun() || self.window.ends_after(self.clock.at(time_ns));
        let keep = match &record {
            Record::Mount(_) | Record::Owner(_) => true,
            Record::Probe(state) => may_hold(state.time_ns),
            Record::Source(state) => may_hold(state.time_ns),
            Record::Event(event) if event.kind == EventKind::Warning => may_hold(event.time_ns),
            Record::Event(event) => self.window.contains(self.clock.at(event.time_ns)),
            Record::Interval(interval) => self.window.contains(self.clock.middle(interval)),
        };
        match record {
            Record::Interval(mut interval) if keep => {
                interval
                    .stats
                    .splice(..0, std::mem::take(&mut self.baseline).into_readings());
                self.start_ns = self.start_ns.or_else(|| Some(self.start_at(&interval)));
                self.folder.apply(Record::Interval(interval))
            }
            Record::Interval(Interval { retired, stats, .. }) => {
                stats
                    .into_iter()
                    .for_each(|reading| self.baseline.add(reading));
                self.folder.apply(Record::Interval(Interval {
                    retired,
                    ..Interval::default()
                }));
                Vec::new()
            }
            other if keep => self.folder.apply(other),
            _ => Vec::new(),
        }
    }
}
