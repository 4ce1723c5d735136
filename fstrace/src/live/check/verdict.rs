//! Takes the rows of one round of the known calls, and tells whether each layer counted them.

use super::calls::{BLOCK_BYTES, FILES, KNOWN_CALLS};
use crate::analysis::ProbeStates;
use crate::fs::proof::{self, RequestFit};
use crate::model::{CountCheck, Layer, LayerCheck, LayerVerdict, Mount, Outcome, Row, sum};

/// A row of the checked mount.
pub struct CheckedRow {
    pub row: Row,
    /// It is of the process that made the calls.
    pub is_own: bool,
}

/// Leaves out a layer that the mount does not have.
pub fn layers(mount: &Mount, probes: &ProbeStates, rows: &[CheckedRow]) -> Vec<LayerCheck> {
    let check = |layer| {
        probes.of(mount, layer).next()?;
        let mut counts = match layer {
            Layer::Rpc => Vec::from_iter(
                (proof::rules(mount.fs).requests.iter())
                    .map(|it| count(layer, it.names, it.sent_by, it.fit, rows)),
            ),
            _ => Vec::from_iter(
                (KNOWN_CALLS.iter().map(|(op, _)| std::slice::from_ref(op)))
                    .map(|op| count(layer, op, op, RequestFit::Exact, rows)),
            ),
        };
        // A file system need not have a function for every operation.
        let has_probe = |op: &str| {
            let mut ops = probes.of(mount, layer).flat_map(|it| &it.ops);
            layer == Layer::Rpc || ops.any(|it| it.as_str() == op)
        };
        counts.retain(|it| probes.traces(mount, layer, it.op) && has_probe(it.op));
        let verdict = match counts.iter().all(|it| it.matches) {
            _ if counts.is_empty() => LayerVerdict::NotTraced,
            true => LayerVerdict::Confirmed,
            false => LayerVerdict::Mismatch,
        };
        let reason = probes.of(mount, layer).find_map(|it| it.reason.clone());
        Some(LayerCheck {
            layer,
            verdict,
            reason: reason.filter(|_| counts.is_empty()),
            counts,
        })
    };
    [Layer::Vfs, Layer::Fop, Layer::Rpc]
        .into_iter()
        .filter_map(check)
        .collect()
}

/// A layer that was traced `at_start`, and that the known calls have turned off, has failed.
pub fn fail_turned_off(layers: &mut [LayerCheck], at_start: &[LayerCheck]) {
    let is_traced = |it: &LayerCheck| it.verdict != LayerVerdict::NotTraced;
    for layer in layers.iter_mut().filter(|it| !is_traced(it)) {
        if (at_start.iter()).any(|it| it.layer == layer.layer && is_traced(it)) {
            layer.verdict = LayerVerdict::Mismatch;
        }
    }
}

/// Holds the rows named `names` against the calls of the operations `sent_by`.
fn count(
    layer: Layer,
    names: &[&'static str],
    sent_by: &[&str],
    fit: RequestFit,
    rows: &[CheckedRow],
) -> CountCheck {
    let calls = KNOWN_CALLS.iter().filter(|(op, _)| sent_by.contains(op));
    let mut expected = sum(calls.map(|(_, count)| *count));
    let rows = rows
        .iter()
        .filter(|it| it.is_own || fit == RequestFit::AtLeastOnMount);
    let rows = rows.map(|it| &it.row).filter(|row| {
        row.layer == layer && row.outcome == Outcome::Ok && names.contains(&row.op.as_str())
    });
    let moves_data = matches!(sent_by, ["read" | "write"]);
    let counted = sum(rows.clone().map(|row| row.count));
    // A file system that cannot do both at once opens each file after it has created it.
    if sent_by == ["open"] && counted == expected + FILES {
        expected += FILES;
    }
    let counted_bytes = moves_data.then(|| sum(rows.map(|row| row.bytes)));
    let expected_bytes = moves_data.then_some(expected * BLOCK_BYTES);
    let at_least = fit != RequestFit::Exact;
    CountCheck {
        op: names.first().copied().unwrap_or_default(),
        expected,
        counted,
        expected_bytes,
        counted_bytes,
        at_least,
        matches: match at_least {
            true => counted >= expected && counted_bytes >= expected_bytes,
            false => (counted, counted_bytes) == (expected, expected_bytes),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Op;

    #[test]
    fn a_layer_that_is_not_traced_fails_only_if_it_was_at_the_start() {
        use LayerVerdict::*;
        let of = |verdict| {
            [LayerCheck {
                layer: Layer::Rpc,
                verdict,
                reason: None,
                counts: Vec::new(),
            }]
        };
        for (at_start, expected) in [(Mismatch, Mismatch), (NotTraced, NotTraced)] {
            let mut layers = of(NotTraced);
            fail_turned_off(&mut layers, &of(at_start));
            assert_eq!(layers[0].verdict, expected);
        }
    }

    #[test]
    fn a_count_matches_only_with_the_right_calls_bytes_and_process() {
        let matches = |fit, calls, blocks: u64, is_own| {
            let row = Row {
                op: Op::new("write"),
                count: calls,
                bytes: blocks * BLOCK_BYTES,
                ..Row::default()
            };
            count(
                Layer::Vfs,
                &["write"],
                &["write"],
                fit,
                &[CheckedRow { row, is_own }],
            )
            .matches
        };
        use RequestFit::*;
        assert!(matches(Exact, 11, 11, true));
        assert!(!matches(Exact, 12, 11, true) && !matches(Exact, 11, 10, true));
        assert!(!matches(Exact, 11, 11, false) && !matches(AtLeast, 33, 33, false));
        assert!(matches(AtLeast, 33, 33, true) && !matches(AtLeast, 33, 10, true));
        assert!(matches(AtLeastOnMount, 11, 11, false) && !matches(AtLeastOnMount, 10, 11, false));
    }
}
