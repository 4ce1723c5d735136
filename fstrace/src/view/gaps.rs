//! Takes what was filtered out, not traced or lost, and gives sentences that tell which calls a
//! report's rows lack.

use std::collections::BTreeSet;

use super::{facts, label};
use crate::analysis::{NotTraced, Report};
use crate::model::{LossCause, Losses};
use crate::units;

/// Warnings for the formats that have no place of their own for a report's gaps.
pub fn of_report(report: &Report) -> Vec<String> {
    let filters = report.captures.iter().flat_map(|capture| &capture.filters);
    warnings(filters, &report.lost, &report.not_traced)
}

/// Likewise for the answer about one job or command, to which other processes are no gap.
pub fn of_workload(report: &Report) -> Vec<String> {
    let filters = report.captures.iter().flat_map(|capture| &capture.filters);
    let is_of_owners = |flag: &String| {
        ["--job=", "--pid=", "--user="]
            .iter()
            .any(|it| flag.starts_with(it))
    };
    let filters = filters.filter(|flag| !is_of_owners(flag));
    warnings(filters, &report.lost, &report.not_traced)
}

/// A warning for each kind of gap. `filters` are those that the captures were recorded with.
pub fn warnings<'a>(
    filters: impl IntoIterator<Item = &'a String>,
    lost: &Losses,
    not_traced: &[NotTraced],
) -> Vec<String> {
    let filters = facts::distinct(filters.into_iter().cloned(), 8);
    let name = |gap: &NotTraced| format!("{} {}", gap.fs, layer_and_op(gap));
    let not_traced = facts::distinct(not_traced.iter().map(name), 12);
    let warnings = [
        ("recorded only: ", filters),
        ("not traced for some or all of the time: ", not_traced),
        ("lost ", losses(lost).unwrap_or_default()),
    ];
    let warnings = warnings.into_iter().filter(|(_, text)| !text.is_empty());
    warnings
        .map(|(lead, text)| lead.to_owned() + &text)
        .collect()
}

/// The warnings on lost and untraced calls, then a line `lead: reason` for each reason why
/// something was not traced.
pub fn with_reasons(report: &Report, lead: &str) -> Vec<String> {
    let reasons: BTreeSet<_> = report.not_traced.iter().map(|gap| &gap.reason).collect();
    let mut lines = warnings([], &report.lost, &report.not_traced);
    lines.extend(reasons.iter().map(|reason| format!("{lead}: {reason}")));
    lines
}

/// What follows `Lost:` in a report. Empty where nothing was traced that could be lost.
pub fn lost(report: &Report) -> String {
    let counted = match losses(&report.lost) {
        Some(counted) => counted,
        None if report.is_traced() => "nothing".to_owned(),
        None => return String::new(),
    };
    match report.captures.iter().all(|capture| capture.whole) {
        true => counted,
        false => format!("{counted}, as far as is known: a capture is cut short or damaged"),
    }
}

fn losses(lost: &Losses) -> Option<String> {
    let cause = |(cause, count): (&LossCause, u64)| {
        let why = match cause {
            LossCause::MissedReturn => "whose return was missed (raise --max-blocked)",
            LossCause::NoRoom => "with no room to note their start",
            LossCause::CellsFull => "with no room to count them",
            LossCause::Abandoned => "whose daemon or probes went away",
            LossCause::Unwatched => "that were asynchronous, and whose completion was not probed",
            LossCause::Unplaced => "that only stacks showed, on a mount that is not known",
            LossCause::Unreadable => "that were requests, and did not fit their module's layout",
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
    (parts.into_iter().flatten()).reduce(|own, any| format!("{own}; and {any}"))
}

/// Names the untraced layers that this report's rows do not draw on, such as `gluster vfs` and
/// `wait`: a file system is named only once. A layer that lacks only some operations is named with
/// each of them.
pub fn other_layer_names(report: &Report) -> Vec<String> {
    let mut gaps = Vec::from_iter(&report.not_traced_other_layers);
    gaps.sort_by_key(|gap| (gap.fs, gap.layer, &gap.op));
    gaps.dedup_by_key(|gap| (gap.fs, gap.layer, &gap.op));
    let mut named = None;
    let name = |gap: &NotTraced| {
        let is_new = named.replace(gap.fs) != Some(gap.fs);
        label::text(is_new.then(|| format!("{} ", gap.fs))) + &layer_and_op(gap)
    };
    gaps.into_iter().map(name).collect()
}

fn layer_and_op(gap: &NotTraced) -> String {
    match &gap.op {
        Some(op) => format!("{} {op}", gap.layer),
        None => gap.layer.to_string(),
    }
}
