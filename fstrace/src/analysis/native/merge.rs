//! Takes the counters of several captures and saved files, and gives them together, each once.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::{Covers, SavedCounters};
use crate::counters::{Block, CounterChange};
use crate::fs::counters::rules;
use crate::model::{Span, Subject};
use crate::units;

pub struct CountedBlock {
    pub block: Block,
    pub covers: Covers,
    /// For a capture's counters: from its first reading to its last.
    pub span: Option<Span>,
}

pub fn merge(
    mut changes: Vec<CounterChange>,
    saved: &SavedCounters,
    warnings: &mut Vec<String>,
) -> Vec<CountedBlock> {
    // Where captures saw the same counters at the same time, the longest one counts.
    changes.sort_by_key(|change| Reverse(change.span.length_ns()));
    // For each subject, the changes that have given its counters, and for which times.
    let mut claims: HashMap<Subject, Vec<(usize, Span)>> = HashMap::new();
    // Where each subject, or bucket of a series, stands in `counted`.
    let mut places = HashMap::new();
    let mut counted: Vec<CountedBlock> = Vec::new();
    let mut repeated = BTreeSet::new();
    for (index, change) in changes.into_iter().enumerate() {
        let span = change.span;
        for block in change.blocks {
            if block.time_ns.is_none() {
                // All the jobs of one table are read at once, and so are claimed together.
                let table = block.subject.job_table();
                let file = table.unwrap_or_else(|| block.subject.clone());
                let claims = claims.entry(file).or_default();
                let mut of_others = claims.iter().filter(|(by, _)| *by != index);
                if of_others.any(|(_, then)| then.within(span).length_ns() > 0) {
                    repeated.insert(block.subject.source);
                    continue;
                }
                if claims.last().is_none_or(|(by, _)| *by != index) {
                    claims.push((index, span));
                }
            }
            let key = (block.subject.clone(), block.time_ns);
            let at = *places.entry(key).or_insert(counted.len());
            match counted.get_mut(at) {
                None => counted.push(CountedBlock {
                    block,
                    covers: Covers::Capture,
                    span: Some(span),
                }),
                Some(known) if block.time_ns.is_none() => known.extend(&block, span),
                Some(_) => {}
            }
        }
    }
    if !repeated.is_empty() {
        warnings.push(format!(
            "several captures hold the same counters of {} for the same time; only the longest counts",
            units::listed(&Vec::from_iter(repeated), 3)
        ));
    }
    add_saved(&mut counted, claims.keys(), saved, warnings);
    counted
}

impl CountedBlock {
    /// Adds what another capture saw of the same subject at another time.
    fn extend(&mut self, block: &Block, span: Span) {
        let is_later = self.span.is_none_or(|known| known.end_ns < span.end_ns);
        let counters = block.counters.iter();
        for counter in counters.filter(|it| is_later || it.accumulates()) {
            self.block.add(counter);
        }
        let lengths = self.block.length_ns.zip(block.length_ns);
        self.block.length_ns = lengths.map(|(a, b)| a.saturating_add(b));
        self.span = self.span.map(|known| known.joined(span));
    }
}

fn add_saved<'a>(
    counted: &mut Vec<CountedBlock>,
    captured: impl Iterator<Item = &'a Subject>,
    saved: &SavedCounters,
    warnings: &mut Vec<String>,
) {
    let lists_jobs = |subject: &Subject| rules().of(&subject.source).jobs.is_some();
    let tables = captured.filter(|subject| lists_jobs(subject));
    let captured: BTreeSet<_> = tables.map(|subject| &subject.target).collect();
    // A file that names no target may well be of a captured one.
    let is_repeat = |subject: &Subject| {
        lists_jobs(subject)
            && (captured.contains(&subject.target)
                || (subject.target.is_none() && !captured.is_empty()))
    };
    let (repeats, new): (Vec<_>, Vec<_>) = saved.blocks.iter().partition(|b| is_repeat(&b.subject));
    if !repeats.is_empty() {
        warnings.push(
            "job_stats that --stats names are left out where a capture holds that target's too"
                .into(),
        );
    }
    counted.extend(new.into_iter().map(|block| CountedBlock {
        block: block.clone(),
        covers: match saved.is_change {
            true => Covers::Since,
            false => Covers::WholeLife,
        },
        span: None,
    }));
}
