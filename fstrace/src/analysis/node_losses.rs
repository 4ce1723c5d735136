//! Each job's capture tells of the whole node's losses. Together they count once.

use std::collections::{BTreeMap, HashMap};

use super::Span;
use crate::model::{Header, Interval, Losses, Text};

/// What has been counted, by session and by the multiple of its interval that it lies in.
#[derive(Default)]
pub struct NodeLosses(HashMap<Text, BTreeMap<u64, Vec<Counted>>>);

struct Counted {
    span: Span,
    lost: Losses,
    undecided: u64,
}

impl NodeLosses {
    /// Leaves in `interval` only what other jobs' intervals of the same time have not told of.
    pub fn keep_new(&mut self, header: &Header, interval: &mut Interval) {
        let has_any = interval.lost.total() > 0 || interval.undecided > 0;
        let Some(session) = header.session.as_ref().filter(|_| has_any) else {
            return;
        };
        let span = Span::of(interval);
        let slots = self.0.entry(session.clone()).or_default();
        let slot = span.middle_ns() / header.interval_ns.max(1);
        let counted = slots.entry(slot).or_default();
        for earlier in counted.iter() {
            if earlier.span.within(span).length_ns() > 0 {
                interval.lost.subtract(&earlier.lost);
                interval.undecided = interval.undecided.saturating_sub(earlier.undecided);
            }
        }
        if interval.lost.total() > 0 || interval.undecided > 0 {
            counted.push(Counted {
                span,
                lost: interval.lost.clone(),
                undecided: interval.undecided,
            });
        }
    }
}
