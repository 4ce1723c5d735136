//! Rows interval by interval, with the captures of several nodes aligned by wall clock.

use std::collections::HashMap;

use super::coverage::Gaps;
use super::node_losses::NodeLosses;
use super::session::Session;
use super::{Groups, Line, NotTraced, Period, Query, parts};
use crate::model::{Header, Interval, LossCause, Losses, Record, Span, grow};

/// One interval of each capture, or several of a capture whose intervals are shorter.
pub struct Frame {
    pub start_ns: u64,
    pub length_ns: u64,
    pub lines: Vec<Line>,
}

/// Reads all its captures side by side, and holds one interval of each.
pub struct Series<I> {
    query: Query,
    tracks: Vec<Track<I>>,
    node_losses: NodeLosses,
}

struct Track<I> {
    records: I,
    session: Session,
    /// The first track that holds the same capture.
    original: usize,
    next: Option<Interval>,
}

impl<I: Iterator<Item = Record>> Series<I> {
    pub fn new(query: &Query, captures: impl IntoIterator<Item = (Header, I)>) -> Self {
        let mut tracks = Vec::<Track<I>>::new();
        for (header, records) in captures {
            if query.filter.admits_host(&header.host) {
                let session = Session::new("", &header, query);
                let original = tracks
                    .iter()
                    .position(|track| track.session.is_copy_of(&session));
                let original = original.unwrap_or(tracks.len());
                let mut track = Track {
                    records,
                    session,
                    original,
                    next: None,
                };
                track.advance(query.window);
                tracks.push(track);
            }
        }
        Self {
            query: query.clone(),
            tracks,
            node_losses: NodeLosses::default(),
        }
    }

    /// In the frames so far.
    pub fn lost(&self) -> Losses {
        let mut lost = Losses::default();
        self.tracks
            .iter()
            .for_each(|track| lost.merge(&track.session.counted.lost));
        let sessions = self.tracks.iter().map(|track| &track.session);
        let missing = parts::missing_files(sessions, self.query.window);
        lost.add(LossCause::MissingFile, missing.calls);
        lost
    }

    /// In the frames so far.
    pub fn not_traced(&self) -> Vec<NotTraced> {
        let tracks = self.tracks.iter();
        Gaps::merged(tracks.map(|track| track.session.not_traced(&self.query))).in_rows
    }

    /// From the earliest interval that waits, as long as the longest that overlaps it.
    fn next_slot(&self) -> Option<Span> {
        let waiting = || {
            self.tracks
                .iter()
                .filter_map(|track| track.next.as_ref().map(Span::of))
        };
        let first = waiting().min()?;
        let overlapping = waiting().filter(|span| first.contains(span.start_ns));
        let length_ns = overlapping.map(Span::length_ns).max().unwrap_or(0);
        Some(Span::new(first.start_ns, length_ns))
    }
}

impl<I: Iterator<Item = Record>> Iterator for Series<I> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let slot = self.next_slot()?;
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
                    taken
                        .entry(track.original)
                        .and_modify(|all| *all = all.joined(span))
                        .or_insert(span);
                    grow(&mut track_ns, interval.length_ns);
                    self.node_losses
                        .keep_new(&track.session.header, &mut interval);
                    track.session.count(&interval);
                    for row in &interval.rows {
                        groups.add(
                            &self.query,
                            track.session.catalog.origin(row.owner, Some(row.mount)),
                            row,
                        );
                    }
                }
                is_first = false;
                track.advance(self.query.window);
            }
            length_ns = length_ns.max(track_ns);
        }
        Some(Frame {
            start_ns: slot.start_ns,
            length_ns,
            lines: groups.lines(&self.query, |_| length_ns),
        })
    }
}

impl<I: Iterator<Item = Record>> Track<I> {
    fn advance(&mut self, window: Period) {
        let session = &mut self.session;
        while self.next.is_none()
            && let Some(record) = self.records.next()
        {
            for record in session.select(record) {
                session.catalog.learn(&record);
                match record {
                    Record::Interval(interval)
                        if window.contains(session.clock.middle(&interval)) =>
                    {
                        self.next = Some(interval)
                    }
                    Record::Probe(state) => session.learn_probe(state),
                    _ => {}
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
        let summary = |frame: Frame| {
            (
                frame.start_ns / MILLISECOND,
                frame.length_ns / MILLISECOND,
                frame.lines[0].figures.count,
            )
        };
        Series::new(&Query::default(), captures)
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
