//! What the tests of whole reports share.

mod clock;
mod extracts;
mod merging;
mod rows;
mod unlisted;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;
use crate::model::example::*;
use crate::model::*;

fn by(keys: &[By]) -> Query {
    Query {
        by: keys.to_vec(),
        ..Query::default()
    }
}

fn layers(layers: Choice<Layer>) -> Query {
    Query {
        filter: Filter {
            layers,
            ..Filter::default()
        },
        ..by(&[By::Op])
    }
}

/// Mount 1, and processes 1 and 2 of job `a` and 3 of job `b`, then `records`.
fn capture(records: impl IntoIterator<Item = Record>) -> Vec<Record> {
    let owners = [(1, "a"), (2, "a"), (3, "b")].map(|(pid, job)| Record::Owner(process(pid, job)));
    let mount = Record::Mount(mount(1, crate::fs::ceph::CEPH, "/mnt"));
    [mount].into_iter().chain(owners).chain(records).collect()
}

fn reads(seconds: std::ops::Range<u64>) -> Vec<Record> {
    capture(
        seconds.map(|second| Record::Interval(interval(second, vec![row(1, "read", &[100, 200])]))),
    )
}

fn merge(query: &Query, captures: impl IntoIterator<Item = (Header, Vec<Record>)>) -> Report {
    let mut reporter = Reporter::new(query.clone());
    for (header, records) in captures {
        reporter.begin(&format!("{}.json", header.host), &header);
        records.into_iter().for_each(|record| reporter.push(record));
        reporter.end(None);
    }
    reporter.report()
}

fn report(query: &Query, records: impl IntoIterator<Item = Record>) -> Report {
    merge(query, [(header("node1"), capture(records))])
}

/// The given fields of each item.
fn pick(items: &impl serde::Serialize, fields: &[&str]) -> Value {
    let items = serde_json::to_value(items).unwrap();
    let pick = |item: &Value| {
        fields
            .iter()
            .map(|field| item[field].clone())
            .collect::<Value>()
    };
    items.as_array().unwrap().iter().map(pick).collect()
}

fn probe(second: u64, layer: Layer, op: &str, status: ProbeStatus) -> Record {
    Record::Probe(ProbeState {
        time_ns: START + second * SECOND,
        fs: crate::fs::ceph::CEPH,
        layer,
        function: op.into(),
        ops: vec![Op::new(op)],
        status,
        mechanism: None,
        reason: None,
    })
}
