//! Sentences on the calls that are in no row.

use std::collections::BTreeSet;

use crate::analysis::NotTraced;
use crate::model::{LossCause, Losses};
use crate::units;

/// For formats that have no place of their own for these.
pub fn warnings(lost: &Losses, not_traced: &[NotTraced]) -> Vec<String> {
    let name = |gap: &NotTraced| match &gap.op {
        Some(op) => format!("{} {} {op}", gap.fs, gap.layer),
        None => format!("{} {}", gap.fs, gap.layer),
    };
    let names = Vec::from_iter(not_traced.iter().map(name).collect::<BTreeSet<_>>());
    let not_traced = (!names.is_empty()).then(|| {
        format!(
            "not traced for some or all of the time: {}",
            units::listed(&names, 12)
        )
    });
    let lost = (lost.total() > 0).then(|| format!("lost {}", losses(lost)));
    not_traced.into_iter().chain(lost).collect()
}

pub fn losses(lost: &Losses) -> String {
    let cause = |(cause, count): (&LossCause, u64)| {
        let why = match cause {
            LossCause::MissedReturn => "whose return was missed (raise --max-blocked)",
            LossCause::NoRoom => "with no room to note their start",
            LossCause::CellsFull => "with no room to count them",
            LossCause::Abandoned => "whose daemon or probes went away",
            LossCause::Unexplained => "for no known reason",
            LossCause::Other(cause) => cause,
        };
        format!("{} {why}", units::count(count))
    };
    match lost.total() {
        0 => "nothing".to_owned(),
        total => format!(
            "{} of any job: {}",
            units::counted(total, "call"),
            lost.iter().map(cause).collect::<Vec<_>>().join("; ")
        ),
    }
}
