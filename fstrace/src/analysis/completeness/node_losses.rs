//! Takes the intervals of jobs' captures, which each hold the whole node's losses, and leaves
//! each loss in only one of them.

use std::collections::{BTreeMap, HashMap};

use crate::model::{Header, Interval, LossCause, Losses, Span, Text};

/// The losses that have been counted, by session.
#[derive(Default)]
pub struct NodeLosses(HashMap<Text, SessionLosses>);

#[derive(Default)]
struct SessionLosses {
    by_end: BTreeMap<u64, Vec<CountedLosses>>,
    longest_ns: u64,
}

struct CountedLosses {
    capture: Text,
    span: Span,
    lost: Losses,
    undecided: u64,
}

impl NodeLosses {
    /// Leaves in `interval` only what other jobs' intervals of the same time cannot have told of.
    pub fn keep_new(&mut self, header: &Header, interval: &mut Interval) {
        let own = interval.lost.take(LossCause::is_of_one_job);
        self.subtract_known(header, interval);
        interval.lost.merge(&own);
    }

    fn subtract_known(&mut self, header: &Header, interval: &mut Interval) {
        let has_any = |it: &Interval| it.lost.total() > 0 || it.undecided > 0;
        let Some(session) = header.session.as_ref().filter(|_| has_any(interval)) else {
            return;
        };
        let span = Span::of(interval);
        let known = self.0.entry(session.clone()).or_default();
        let ends = span.start_ns..=span.end_ns.saturating_add(known.longest_ns);
        for earlier in known.by_end.range(ends).flat_map(|(_, all)| all) {
            // One job's own intervals overlap only where the wall clock stepped back.
            if earlier.capture != header.id && overlap(earlier.span, span) {
                interval.lost.subtract(&earlier.lost);
                interval.undecided = interval.undecided.saturating_sub(earlier.undecided);
            }
        }
        if has_any(interval) {
            known.longest_ns = known.longest_ns.max(span.length_ns());
            let ending_now = known.by_end.entry(span.end_ns).or_default();
            ending_now.push(CountedLosses {
                capture: header.id.clone(),
                span,
                lost: interval.lost.clone(),
                undecided: interval.undecided,
            });
        }
    }
}

/// Whether two spans overlap by more than adjacent intervals do while the wall clock is slewed.
pub fn overlap(one: Span, other: Span) -> bool {
    const SLACK_NS: u64 = 10_000_000;
    let shorter = one.length_ns().min(other.length_ns());
    one.within(other).length_ns() > SLACK_NS.min(shorter / 2)
}
