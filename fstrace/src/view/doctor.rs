//! What `doctor` prints.

use std::collections::{BTreeMap, BTreeSet};

use crate::escape::safe;
use crate::model::{Diagnosis, Layer, ProbeState, ProbeStatus, SourceStatus};

pub fn text(diagnosis: &Diagnosis) -> String {
    let Diagnosis {
        node,
        obstacle,
        mounts,
        probes,
        sources,
    } = diagnosis;
    let mut lines = vec![format!(
        "{}: Linux {} on {}, {} CPUs",
        node.host, node.kernel, node.arch, node.cpus
    )];
    lines.extend(
        obstacle
            .iter()
            .flat_map(|why| [String::new(), format!("Cannot trace: {why}")]),
    );
    for fs in crate::fs::traced()
        .map(|it| it.id)
        .into_iter()
        .filter(|fs| mounts.iter().any(|mount| mount.fs == *fs))
    {
        lines.extend([String::new(), fs.to_string()]);
        for mount in mounts.iter().filter(|mount| mount.fs == fs) {
            let known = [&mount.path, &mount.source, &mount.instance]
                .into_iter()
                .flatten();
            let known: Vec<_> = known.map(|it| it.as_str()).collect();
            lines.push(format!(
                "  mount {}  {}; top layer {}",
                mount.id.0,
                known.join(", "),
                mount.top_layer
            ));
        }
        for layer in [Layer::Vfs, Layer::Aio, Layer::Fop, Layer::Rpc, Layer::Wait] {
            let of_layer: Vec<_> = probes
                .iter()
                .filter(|it| it.fs == fs && it.layer == layer)
                .collect();
            lines.extend(
                describe(&of_layer)
                    .into_iter()
                    .map(|text| format!("  {layer:<7}  {text}")),
            );
        }
    }
    lines.extend([String::new(), "Native counters".to_owned()]);
    let width = sources
        .iter()
        .map(|source| source.source.len())
        .max()
        .unwrap_or(0);
    for source in sources {
        let status = match source.status {
            SourceStatus::Working if source.reason.is_some() => "incomplete",
            SourceStatus::Working => "working",
            SourceStatus::NoData => "no data yet",
            SourceStatus::Unavailable => "unavailable",
            SourceStatus::TimedOut => "timed out",
        };
        let reason = source
            .reason
            .as_ref()
            .map(|reason| format!(": {reason}"))
            .unwrap_or_default();
        lines.push(format!("  {:<width$}  {status}{reason}", source.source));
    }
    lines
        .iter()
        .map(|line| format!("{}\n", safe(line)))
        .collect()
}

/// A line for each mechanism that works, and one for each reason why something does not.
fn describe(probes: &[&ProbeState]) -> Vec<String> {
    let mut working = BTreeMap::<_, Vec<&str>>::new();
    let mut failing = BTreeMap::<_, BTreeSet<&str>>::new();
    for probe in probes {
        match (probe.status, probe.mechanism) {
            (ProbeStatus::Attached, Some(mechanism)) => {
                working.entry(mechanism).or_default().push(&probe.function)
            }
            _ => {
                let ops = probe.ops.iter().map(|op| op.as_str());
                failing
                    .entry(probe.reason.as_deref().unwrap_or("unknown"))
                    .or_default()
                    .extend(ops);
            }
        }
    }
    let working = working.into_iter().map(|(mechanism, functions)| {
        let what = if functions.len() > 3 {
            format!("{} functions", functions.len())
        } else {
            functions.join(", ")
        };
        format!(
            "traced by {}: {what}",
            format!("{mechanism:?}").to_lowercase()
        )
    });
    let failing = failing
        .into_iter()
        .map(|(reason, ops)| match Vec::from_iter(ops) {
            ops if (1..=8).contains(&ops.len()) => {
                format!("{} not traced: {reason}", ops.join(", "))
            }
            _ => format!("not traced: {reason}"),
        });
    working.chain(failing).collect()
}
