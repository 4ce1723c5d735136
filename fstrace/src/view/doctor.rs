//! Takes what could be measured on this node, and gives the text or JSON that `doctor` prints.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;

use super::label;
use crate::escape::safe;
use crate::model::{
    CountCheck, Diagnosis, Layer, LayerVerdict, Mount, MountCheck, ProbeState, ProbeStatus,
    SourceState, SourceStatus, UntracedMount,
};

pub fn json(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    #[derive(Serialize)]
    struct DoctorJson<'a> {
        version: &'a str,
        host: &'a str,
        kernel: &'a str,
        arch: &'a str,
        cpus: u32,
        obstacle: Option<&'a str>,
        mounts: &'a [Mount],
        untraced: &'a [UntracedMount],
        probes: &'a [ProbeState],
        sources: &'a [SourceState],
        check: Option<&'a MountCheck>,
    }
    let node = &diagnosis.node;
    let whole = DoctorJson {
        version: &node.version,
        host: &node.host,
        kernel: &node.kernel,
        arch: &node.arch,
        cpus: node.cpus,
        obstacle: diagnosis.obstacle.as_deref(),
        mounts: &diagnosis.mounts,
        untraced: &diagnosis.untraced,
        probes: &diagnosis.probes,
        sources: &diagnosis.sources,
        check: diagnosis.check.as_ref(),
    };
    super::json::write(out, &whole)
}

pub fn text(diagnosis: &Diagnosis) -> String {
    let node = &diagnosis.node;
    let mut lines = vec![format!(
        "{}: Linux {} on {}, {} CPUs",
        node.host, node.kernel, node.arch, node.cpus
    )];
    if let Some(why) = &diagnosis.obstacle {
        lines.extend([String::new(), format!("Cannot trace: {why}")]);
    }
    for fs in diagnosis.mounted_file_systems() {
        lines.extend([String::new(), fs.to_string()]);
        let mounts = diagnosis.mounts.iter().filter(|mount| mount.fs == fs);
        lines.extend(mounts.map(describe_mount));
        for layer in [Layer::Vfs, Layer::Aio, Layer::Fop, Layer::Rpc, Layer::Wait] {
            let probes = diagnosis.probes.iter();
            let texts = describe_probes(probes.filter(|it| it.fs == fs && it.layer == layer));
            lines.extend(texts.iter().map(|text| format!("  {layer:<7}  {text}")));
        }
    }
    if !diagnosis.untraced.is_empty() {
        lines.extend([String::new(), "Not traced".to_owned()]);
        lines.extend(diagnosis.untraced.iter().map(describe_untraced));
    }
    lines.extend([String::new(), "Native counters".to_owned()]);
    let sources = diagnosis.sources.iter();
    let width = sources.clone().map(|it| it.source.len()).max().unwrap_or(0);
    lines.extend(sources.map(|it| format!("  {:<width$}  {}", it.source, describe_source(it))));
    lines.extend(diagnosis.check.iter().flat_map(describe_check));
    lines.iter().map(|it| format!("{}\n", safe(it))).collect()
}

fn describe_check(check: &MountCheck) -> Vec<String> {
    let outcome = if check.passed { "passed" } else { "FAILED" };
    let mut lines = vec![String::new(), format!("Check in {}: {outcome}", check.path)];
    for layer in &check.layers {
        let right = layer.counts.iter().filter(|it| it.matches);
        let right = Vec::from_iter(right.map(|it| format!("{} {}", it.counted, it.op))).join(", ");
        let text = match layer.verdict {
            LayerVerdict::Confirmed => format!("confirmed: {right}"),
            LayerVerdict::Mismatch => match &layer.reason {
                Some(reason) => format!("MISMATCH, which turned it off: {reason}"),
                None => "MISMATCH, so do not trust this layer here".to_owned(),
            },
            LayerVerdict::NotTraced => {
                format!(
                    "not traced: {}",
                    layer.reason.as_deref().unwrap_or("unknown")
                )
            }
        };
        lines.push(format!("  {:<7}  {text}", layer.layer));
        let wrong = layer.counts.iter().filter(|it| !it.matches);
        lines.extend(wrong.map(|it| format!("{:11}{}", "", describe_mismatch(it))));
    }
    lines
}

fn describe_mismatch(count: &CountCheck) -> String {
    let amount = |calls: u64, bytes: Option<u64>| match bytes {
        Some(bytes) => format!("{calls} with {bytes} bytes"),
        None => calls.to_string(),
    };
    format!(
        "{}: counted {}, expected {}{}",
        count.op,
        amount(count.counted, count.counted_bytes),
        if count.at_least { "at least " } else { "" },
        amount(count.expected, count.expected_bytes)
    )
}

fn describe_mount(mount: &Mount) -> String {
    let names = [&mount.path, &mount.source, &mount.instance].map(Option::as_deref);
    let names = Vec::from_iter(names.into_iter().flatten()).join(", ");
    let (id, layer) = (mount.id.0, mount.top_layer);
    format!("  mount {id}  {names}; top layer {layer}")
}

fn describe_untraced(mount: &UntracedMount) -> String {
    let remedy = match &mount.flag {
        Some(flag) => format!("{flag} traces it"),
        None => "the name of its type is too long or odd for a row".to_owned(),
    };
    format!("  {}, {}: {remedy}", mount.path, mount.fs)
}

fn describe_source(source: &SourceState) -> String {
    let status = match source.status {
        SourceStatus::Working if source.reason.is_some() => "incomplete",
        SourceStatus::Working => "working",
        SourceStatus::NoData => "no data yet",
        SourceStatus::Unavailable => "unavailable",
        SourceStatus::TimedOut => "timed out",
    };
    let reason = source.reason.as_ref().map(|reason| format!(": {reason}"));
    format!("{status}{}", label::text(reason))
}

/// A line for each mechanism that works, and one for each reason why something does not.
fn describe_probes<'a>(probes: impl Iterator<Item = &'a ProbeState>) -> Vec<String> {
    let mut working = BTreeMap::<_, Vec<&str>>::new();
    let mut failing = BTreeMap::<_, BTreeSet<&str>>::new();
    for probe in probes {
        if let (ProbeStatus::Attached, Some(mechanism)) = (probe.status, probe.mechanism) {
            working.entry(mechanism).or_default().push(&probe.function);
        } else {
            let ops = failing.entry(probe.reason.as_deref().unwrap_or("unknown"));
            ops.or_default()
                .extend(probe.ops.iter().map(|op| op.as_str()));
        }
    }
    let working = working.into_iter().map(|(mechanism, functions)| {
        let mechanism = format!("{mechanism:?}").to_lowercase();
        match functions.len() {
            many @ 4.. => format!("traced by {mechanism}: {many} functions"),
            _ => format!("traced by {mechanism}: {}", functions.join(", ")),
        }
    });
    let failing = failing.into_iter().map(|(reason, ops)| match ops.len() {
        1..=8 => format!("{} not traced: {reason}", Vec::from_iter(ops).join(", ")),
        _ => format!("not traced: {reason}"),
    });
    working.chain(failing).collect()
}
