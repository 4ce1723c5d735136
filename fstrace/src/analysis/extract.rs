//! The stage of a stream of records that cuts out a part, to stand as a capture of its own.

use super::baseline::Baseline;
use super::{Filter, Folder, Selector, Span};
use crate::model::{EventKind, Header, Interval, Record};

pub struct Extract {
    window: Span,
    flags: Vec<String>,
    selector: Selector,
    /// Folds nothing, but keeps out the owners that only other intervals name.
    folder: Folder,
    baseline: Baseline,
    has_begun: bool,
}

impl Extract {
    pub fn new(filter: &Filter, window: Span) -> Self {
        Self {
            window,
            flags: Filter {
                hosts: Vec::new(),
                ..filter.clone()
            }
            .flags(),
            selector: Selector::new(filter.clone()),
            folder: Folder::new(usize::MAX),
            baseline: Baseline::default(),
            has_begun: false,
        }
    }

    /// The id stays, so that a report of the part and the whole counts their calls once.
    pub fn header(&self, whole: &Header) -> Header {
        let mut header = whole.clone();
        header.start_ns = header.start_ns.max(self.window.start_ns);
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
        self.has_begun
    }

    pub fn apply(&mut self, record: Record) -> Vec<Record> {
        let selected = self.selector.apply(record).into_iter();
        selected.flat_map(|record| self.cut(record)).collect()
    }

    fn cut(&mut self, record: Record) -> Vec<Record> {
        let keep = match &record {
            Record::Mount(_) | Record::Owner(_) => true,
            Record::Probe(state) => state.time_ns < self.window.end_ns,
            Record::Source(state) => state.time_ns < self.window.end_ns,
            Record::Event(event) if event.kind == EventKind::Warning => {
                event.time_ns < self.window.end_ns
            }
            Record::Event(event) => self.window.contains(event.time_ns),
            Record::Interval(interval) => self.window.holds(interval),
        };
        match record {
            Record::Interval(mut interval) if keep => {
                interval
                    .stats
                    .splice(..0, std::mem::take(&mut self.baseline).into_readings());
                self.has_begun = true;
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
