//! Takes the intervals that go into a [`Report`], and gives the page's charts and further tables.

use crate::analysis::{
    By, Curves, Follower, Groups, LongCalls, Query, Report, ReportRow, SavedCounters, Timeline,
};
use crate::counters::Accumulator;
use crate::model::{Header, Interval, Layer, Row};

/// The keys of the page's tables that its timeline has no figures for.
const TABLES: [&[By]; 5] = [
    &[By::Job, By::Pid],
    &[By::File],
    &[By::Job, By::File],
    &[By::Dir],
    &[By::Job, By::Dir],
];

pub struct Overview {
    pub timeline: Timeline,
    pub long_calls: LongCalls,
    pub curves: Curves,
    query: Query,
    tables: Vec<(Query, Groups)>,
    /// The header and the native counters of the capture that is being read.
    counters: (Header, Accumulator),
}

impl Overview {
    pub fn new(query: &Query, saved: &SavedCounters) -> Self {
        let table = |by: &[By]| {
            let query = Query {
                by: by.to_vec(),
                top: None,
                histogram: false,
                sizes: query.sizes && by.contains(&By::File),
                ..query.clone()
            };
            (query, Groups::default())
        };
        let query = Query {
            by: Vec::new(),
            ..query.clone()
        };
        let mut curves = Curves::default();
        curves.add_saved(&saved.blocks, &query.filter);
        Self {
            timeline: Timeline::default(),
            long_calls: LongCalls::default(),
            curves,
            tables: TABLES.map(table).into(),
            query,
            counters: Default::default(),
        }
    }

    /// Every interval must come here, as a reading holds only what changed since the last.
    pub fn add(&mut self, stream: &Follower, interval: &Interval, is_counted: bool) {
        let (header, catalog) = (&stream.header, &stream.catalog);
        self.add_counters(header, interval, is_counted);
        if !is_counted {
            return;
        }
        // Servers are compared whichever layer is asked for.
        let is_wanted =
            |row: &Row| row.layer == Layer::Rpc || self.query.filter.layers.admits(&row.layer);
        self.timeline.add(header, catalog, interval, is_wanted);
        self.long_calls.add(stream, interval);
        for (origin, row) in catalog.rows(interval) {
            for (query, groups) in &mut self.tables {
                groups.add(query, origin, row);
            }
        }
    }

    fn add_counters(&mut self, header: &Header, interval: &Interval, is_counted: bool) {
        if self.counters.0 != *header {
            self.counters = (header.clone(), Accumulator::default());
        }
        let changes = self.counters.1.advance(&interval.stats);
        for mut change in changes.into_iter().filter(|_| is_counted) {
            let has_length = change.span.end_ns > change.span.start_ns;
            // A first reading is only where changes start from, unless it brings a series.
            change
                .blocks
                .retain(|block| has_length || block.time_ns.is_some());
            if has_length || !change.blocks.is_empty() {
                let name = format!("{} on {}", change.source, header.host);
                self.curves
                    .add_change(name, change.span.end_ns, change.blocks, &self.query.filter);
            }
        }
    }

    /// The rows of one of [`TABLES`].
    pub fn lines(&self, by: &[By], report: &Report) -> Vec<ReportRow> {
        let tables = self.tables.iter().filter(|(query, _)| query.by == by);
        tables
            .flat_map(|(query, groups)| groups.lines(query, |key| report.duration_of(key)))
            .collect()
    }
}
