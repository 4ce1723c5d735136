//! Takes the captures of several nodes, and gives rows interval by interval, aligned by wall clock.

use std::collections::HashMap;

use crate::analysis::completeness::coverage::Gaps;
use crate::analysis::completeness::node_losses::NodeLosses;
use crate::analysis::completeness::parts;
use crate::analysis::report::capture_log::CaptureLog;
use crate::analysis::stream::merge::next_slot;
use crate::analysis::{Groups, NotTraced, Query, ReportRow, Unmatched};
use crate::model::{Header, Interval, Losses, Record, Span, grow};

/// One interval of each capture, or several of a capture whose intervals are shorter.
pub struct SeriesFrame {
    pub start_ns: u64,
    pub length_ns: u64,
    pub lines: Vec<ReportRow>,
}

/// Reads all its captures side by side, and holds one interval of each.
pub struct RowSeries<I> {
    query: Query,
    tracks: Vec<SeriesTrack<I>>,
    node_losses: NodeLosses,
    pub unmatched: Unmatched,
}

struct SeriesTrack<I> {
    records: I,
    capture: CaptureLog,
    /// The first track that holds the same capture.
    original: usize,
    next: Option<Interval>,
}

impl<I: Iterator<Item = Record>> RowSeries<I> {
    pub fn new(query: &Query, captures: impl IntoIterator<Item = (Header, I)>) -> Self {
        let mut tracks = Vec::<SeriesTrack<I>>::new();
        let mut unmatched = Unmatched::of_captures(&query.filter);
        for (header, records) in captures {
            unmatched.learn_host(&header.host);
            if query.filter.admits_host(&header.host) {
                let capture = CaptureLog::new("", &header, query);
                let is_copy = |track: &SeriesTrack<I>| track.capture.is_copy_of(&capture);
                let original = tracks.iter().position(is_copy).unwrap_or(tracks.len());
                let mut track = SeriesTrack {
                    records,
                    capture,
                    original,
                    next: None,
                };
                track.advance(&mut unmatched);
                tracks.push(track);
            }
        }
        Self {
            query: query.clone(),
            tracks,
            node_losses: NodeLosses::default(),
            unmatched,
        }
    }

    /// The calls lost in the frames so far.
    pub fn lost(&self) -> Losses {
        let captures = self.tracks.iter().map(|track| &track.capture);
        let missing = parts::missing_files(captures.clone(), self.query.window);
        missing.with_losses(captures.map(|it| it.counted.lost.clone()))
    }

    /// What was not traced in the frames so far.
    pub fn not_traced(&self) -> Vec<NotTraced> {
        let tracks = self.tracks.iter();
        Gaps::merged(tracks.map(|track| track.capture.not_traced(&self.query))).in_rows
    }
}

impl<I: Iterator<Item = Record>> Iterator for RowSeries<I> {
    type Item = SeriesFrame;

    fn next(&mut self) -> Option<SeriesFrame> {
        let slot = next_slot(self.tracks.iter().flat_map(|it| &it.next).map(Span::of))?;
        let mut groups = Groups::default();
        let mut taken = HashMap::<usize, Span>::new();
        let mut length_ns = 0;
        for track in &mut self.tracks {
            let from_a_copy = taken.get(&track.original).copied();
            let mut track_ns = 0;
            let mut is_first = true;
            // A capture's first interval need only begin in the slot; any more must lie in it.
            while let Some(mut interval) = track.next.take_if(|next| match is_first {
                true => next.start_ns == slot.start_ns || slot.contains(next.start_ns),
                false => slot.holds(next),
            }) {
                if !from_a_copy.is_some_and(|span| span.holds(&interval)) {
                    let span = Span::of(&interval);
                    let all = taken.entry(track.original).or_insert(span);
                    *all = all.joined(span);
                    grow(&mut track_ns, interval.length_ns);
                    track.capture.count(&mut interval, &mut self.node_losses);
                    for (origin, row) in track.capture.stream.catalog.rows(&interval) {
                        groups.add(&self.query, origin, row);
                    }
                }
                is_first = false;
                track.advance(&mut self.unmatched);
            }
            length_ns = length_ns.max(track_ns);
        }
        Some(SeriesFrame {
            start_ns: slot.start_ns,
            length_ns,
            lines: groups.lines(&self.query, |_| length_ns),
        })
    }
}

impl<I: Iterator<Item = Record>> SeriesTrack<I> {
    /// Reads on to the next interval in the window.
    fn advance(&mut self, unmatched: &mut Unmatched) {
        while self.next.is_none()
            && let Some(record) = self.records.next()
        {
            unmatched.learn(&record);
            for record in self.capture.push(record) {
                if self.capture.is_new(&record)
                    && let Record::Interval(interval) = record
                {
                    self.next = Some(interval);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::example::*;

    /// Intervals of one call each, given as start and length in milliseconds.
    fn frames(nodes: &[(&str, &[(u64, u64)])]) -> Vec<(u64, u64, u64)> {
        let record = |&(start, length): &(u64, u64)| {
            let rows = vec![row(1, "read", &[5])];
            Record::Interval(Interval {
                start_ns: start * MILLISECOND,
                length_ns: length * MILLISECOND,
                ..interval(0, rows)
            })
        };
        let captures = nodes
            .iter()
            .map(|(host, spans)| (header(host), spans.iter().map(record)));
        let summary = |frame: SeriesFrame| {
            (
                frame.start_ns / MILLISECOND,
                frame.length_ns / MILLISECOND,
                frame.lines[0].figures.count,
            )
        };
        RowSeries::new(&Query::default(), captures)
            .map(summary)
            .collect()
    }

    #[test]
    fn one_capture_keeps_its_own_intervals_whatever_the_clock_does() {
        let spans = [
            (5000, 1000),
            (6000, 9000),
            (1000, 1000),
            (2000, 0),
            (2000, 300),
        ];
        assert_eq!(
            frames(&[("n1", &spans)]),
            spans.map(|(start, length)| (start, length, 1))
        );
    }

    #[test]
    fn nodes_are_aligned_and_copies_count_once() {
        let early = ("n1", &[(0, 1000), (1000, 1000), (2000, 1000)][..]);
        let late = ("n2", &[(1400, 1000), (2400, 1000), (3400, 1000)][..]);
        assert_eq!(
            frames(&[early, late, early]),
            [
                (0, 1000, 1),
                (1000, 1000, 2),
                (2000, 1000, 2),
                (3400, 1000, 1)
            ]
        );
        assert_eq!(frames(&[early, ("n3", &[(100, 3000)])]), [(0, 3000, 4)]);
    }
}
