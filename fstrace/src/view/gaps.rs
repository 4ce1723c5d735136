//! Sentences on the calls that are in no row.

use std::collections::BTreeSet;

use crate::analysis::{NotTraced, Report};
use crate::model::{FileSystem, Layer, LossCause, Losses, Op};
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

/// What follows `Lost:` in a report.
pub fn lost_line(report: &Report) -> String {
    let counted = losses(&report.lost);
    match report.captures.iter().all(|capture| capture.whole) {
        true => counted,
        false => format!("{counted}, as far as is known: a capture is cut short or damaged"),
    }
}

fn losses(lost: &Losses) -> String {
    let cause = |(cause, count): (&LossCause, u64)| {
        let why = match cause {
            LossCause::MissedReturn => "whose return was missed (raise --max-blocked)",
            LossCause::NoRoom => "with no room to note their start",
            LossCause::CellsFull => "with no room to count them",
            LossCause::Abandoned => "whose daemon or probes went away",
            LossCause::Unwatched => "that were asynchronous, and whose completion was not probed",
            LossCause::Unplaced => "that only stacks showed, on a mount that is not known",
            LossCause::Unexplained => "for no known reason",
            LossCause::NotWritten => "that the service could not write (its journal tells why)",
            LossCause::MissingFile => "in earlier files, which were removed or not given",
            LossCause::Other(cause) => cause,
        };
        format!("{} {why}", units::count(count))
    };
    let describe = |lost: &Losses, whose| {
        let causes = lost.iter().map(cause).collect::<Vec<_>>().join("; ");
        let calls = units::counted(lost.total(), "call");
        (lost.total() > 0).then(|| format!("{calls} of {whose}: {causes}"))
    };
    let mut of_node = lost.clone();
    let own = of_node.take(LossCause::is_of_one_job);
    let parts = [
        describe(&own, "the captured jobs"),
        describe(&of_node, "any job"),
    ];
    match Vec::from_iter(parts.into_iter().flatten()) {
        parts if parts.is_empty() => "nothing".to_owned(),
        parts => parts.join("; and "),
    }
}

/// The layers that make no rows here and are not traced, as `gluster vfs` and `wait`. One that
/// lacks only some operations is named by those.
pub fn other_layer_names(report: &Report) -> Vec<String> {
    let gaps = report.not_traced_other_layers.iter();
    let names = gaps.map(|gap| (gap.fs, gap.layer, gap.op.as_ref()));
    let mut named = None;
    let name = |(fs, layer, op): (FileSystem, Layer, Option<&Op>)| {
        let lead = (named.replace(fs) != Some(fs)).then(|| format!("{fs} "));
        let op = op.map(|op| format!(" {op}"));
        format!(
            "{}{layer}{}",
            lead.unwrap_or_default(),
            op.unwrap_or_default()
        )
    };
    BTreeSet::from_iter(names).into_iter().map(name).collect()
}

pub fn other_layers(report: &Report) -> Option<String> {
    let names = other_layer_names(report);
    (!names.is_empty()).then(|| {
        let names = units::listed(&names, 8);
        format!("not traced in other layers: {names}; `fstrace doctor` on the node tells why")
    })
}
