//! Sentences on the calls that are in no row.

use std::collections::BTreeSet;

use crate::analysis::{NotTraced, Report};
use crate::model::{LossCause, Losses};
use crate::units;

/// For formats that have no place of their own for these.
pub fn of_report(report: &Report) -> Vec<String> {
    let filters = report.captures.iter().flat_map(|capture| &capture.filters);
    warnings(filters, &report.lost, &report.not_traced)
}

/// `filters` are those that the captures were recorded with.
pub fn warnings<'a>(
    filters: impl IntoIterator<Item = &'a String>,
    lost: &Losses,
    not_traced: &[NotTraced],
) -> Vec<String> {
    let filters = Vec::from_iter(BTreeSet::from_iter(filters));
    let filters =
        (!filters.is_empty()).then(|| format!("recorded only: {}", units::listed(&filters, 8)));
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
    [filters, not_traced, lost].into_iter().flatten().collect()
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
