//! Turns a session's readings into the change of each counter over a stretch of time.

use std::collections::BTreeMap;

use super::Block;
use crate::model::{Basis, Counter, Labels, Reading, Sample, Span, Subject, Text, Window};

/// The change of one source's counters.
#[derive(Clone, Debug, PartialEq)]
pub struct CounterChange {
    /// The source's name, as `--source` takes it.
    pub source: Text,
    /// The wall times between which the source was read.
    pub span: Span,
    /// The length of `span`, by the monotonic clock.
    pub length_ns: u64,
    /// Counters that stood still are left out.
    pub blocks: Vec<Block>,
}

/// Must be given every reading of one session, in order, because a reading holds only what changed.
#[derive(Default)]
pub struct Accumulator {
    sources: BTreeMap<Text, SourceTally>,
}

impl Accumulator {
    pub fn add(&mut self, reading: &Reading) {
        let tally = self.sources.entry(reading.source.clone());
        let tally = tally.or_insert_with(|| SourceTally {
            span: Span::new(reading.time_ns.saturating_sub(reading.length_ns), 0),
            ..SourceTally::default()
        });
        tally.length_ns = tally.length_ns.saturating_add(reading.length_ns);
        tally.span.end_ns = reading.time_ns;
        tally.was_read = true;
        for sample in &reading.samples {
            tally.add(sample);
        }
        for subject in &reading.gone {
            if let Some(subject) = tally.subjects.get_mut(subject) {
                subject.gone = true;
            }
        }
    }

    /// Each source's change since its first reading or the last [`restart`](Self::restart). Sources
    /// that were not read in that time are left out.
    pub fn changes(&self) -> Vec<CounterChange> {
        let read = self.sources.iter().filter(|(_, tally)| tally.was_read);
        read.map(|(source, tally)| CounterChange {
            source: source.clone(),
            span: tally.span,
            length_ns: tally.length_ns,
            blocks: tally.blocks(),
        })
        .collect()
    }

    /// Measures from each source's latest reading on, and forgets the subjects that have gone.
    pub fn restart(&mut self) {
        self.sources.values_mut().for_each(SourceTally::restart);
    }

    /// Adds `readings`, and gives the change since the last call, for figures by interval.
    pub fn advance(&mut self, readings: &[Reading]) -> Vec<CounterChange> {
        readings.iter().for_each(|reading| self.add(reading));
        let changes = self.changes();
        self.restart();
        changes
    }
}

#[derive(Default)]
struct SourceTally {
    span: Span,
    /// The length of `span`, by the monotonic clock.
    length_ns: u64,
    was_read: bool,
    subjects: BTreeMap<Subject, SubjectTally>,
    /// Buckets of a series that the source keeps itself.
    buckets: Vec<Block>,
}

impl SourceTally {
    fn add(&mut self, sample: &Sample) {
        if sample.time_ns.is_some() {
            return self.buckets.push(Block {
                counters: sample.counters.clone(),
                time_ns: sample.time_ns,
                length_ns: sample.length_ns,
                ..Block::new(sample.subject.clone())
            });
        }
        let tally = self.subjects.entry(sample.subject.clone());
        let tally = tally.or_insert_with(|| SubjectTally {
            unseen_ns: match sample.basis {
                Basis::Baseline => self.length_ns,
                _ => 0,
            },
            ..SubjectTally::default()
        });
        tally.add(sample);
    }

    fn blocks(&self) -> Vec<Block> {
        let subjects = self.subjects.iter().filter_map(|(subject, tally)| {
            let counters = tally
                .counters
                .iter()
                .map(|runs| runs.change(resets(subject)));
            let counters: Vec<_> = counters.filter(|counter| !counter.is_idle()).collect();
            (!counters.is_empty() || tally.counters.is_empty()).then(|| Block {
                details: tally.details.clone(),
                counters,
                length_ns: Some(self.length_ns.saturating_sub(tally.unseen_ns)),
                ..Block::new(subject.clone())
            })
        });
        subjects.chain(self.buckets.iter().cloned()).collect()
    }

    fn restart(&mut self) {
        if !self.was_read {
            return;
        }
        self.span.start_ns = self.span.end_ns;
        self.length_ns = 0;
        self.was_read = false;
        self.buckets.clear();
        self.subjects.retain(|_, tally| {
            tally.unseen_ns = 0;
            for runs in &mut tally.counters {
                runs.start = RunStart::Last;
                runs.closed = None;
            }
            !tally.gone
        });
    }
}

#[derive(Default)]
struct SubjectTally {
    details: Labels,
    /// How much of the span had passed when this subject's counters were first known.
    unseen_ns: u64,
    gone: bool,
    counters: Vec<CounterRuns>,
}

impl SubjectTally {
    fn add(&mut self, sample: &Sample) {
        let resets = resets(&sample.subject);
        self.gone = false;
        if sample.details != Labels::default() {
            self.details = sample.details.clone();
        }
        if sample.basis == Basis::Zero {
            self.counters.iter_mut().for_each(|runs| runs.close(resets));
        }
        if self.counters.is_empty() {
            self.counters.reserve_exact(sample.counters.len());
        }
        for counter in &sample.counters {
            let known = self
                .counters
                .iter()
                .position(|t| t.last.name == counter.name);
            let at = known.unwrap_or_else(|| {
                self.counters.push(CounterRuns::default());
                self.counters.len() - 1
            });
            let runs = &mut self.counters[at];
            if sample.basis == Basis::Baseline {
                runs.close(resets);
            }
            let former = std::mem::replace(&mut runs.last, counter.clone());
            match (sample.basis, &runs.start) {
                (Basis::Baseline, _) => runs.start = RunStart::Last,
                (Basis::Zero, _) => runs.start = RunStart::Zero,
                (Basis::Continued, _) if runs.was_zeroed => runs.start = RunStart::Zero,
                (Basis::Continued, RunStart::Last) => runs.start = RunStart::At(Box::new(former)),
                (Basis::Continued, _) => {}
            }
            runs.was_zeroed = false;
        }
    }
}

/// Whether reading the subject clears its counters.
fn resets(subject: &Subject) -> bool {
    subject.window == Some(Window::Interval)
}

/// One counter, as runs: stretches in which it was never reset. The change is taken between the
/// ends of each run, not summed reading by reading, so that rounding errors do not pile up.
#[derive(Default)]
struct CounterRuns {
    start: RunStart,
    last: Counter,
    /// The change over the earlier runs.
    closed: Option<Box<Counter>>,
    /// The subject's counters were reset, and this counter has had no value since.
    was_zeroed: bool,
}

/// Where a run is measured from. A node has thousands of counters, so this seldom holds a copy.
#[derive(Default)]
enum RunStart {
    #[default]
    Zero,
    /// The counter's last value.
    Last,
    At(Box<Counter>),
}

impl CounterRuns {
    fn change(&self, resets: bool) -> Counter {
        let run = match &self.start {
            // A source that resets as it is read knows the extremes of each interval.
            RunStart::Zero if resets => self.last.clone(),
            RunStart::Zero => self.last.since(None),
            RunStart::Last => self.last.since(Some(&self.last)),
            RunStart::At(first) => self.last.since(Some(first)),
        };
        match &self.closed {
            Some(closed) if run.accumulates() => {
                let mut sum = Counter::clone(closed);
                sum.add(&run);
                sum
            }
            _ => run,
        }
    }

    fn close(&mut self, resets: bool) {
        if self.last.accumulates() {
            self.closed = Some(Box::new(self.change(resets)));
            self.start = RunStart::Last;
        }
        self.was_zeroed = true;
    }
}
