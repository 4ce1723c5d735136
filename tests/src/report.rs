//! `fstrace report --format json`, as a script would read it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use crate::Tally;

#[derive(Clone, Debug, Deserialize)]
pub struct Report {
    pub duration_ns: u64,
    pub rows: Vec<Row>,
    pub waits: Vec<Row>,
    pub lost: Value,
    pub not_traced: Vec<Value>,
    pub in_flight: Vec<Call>,
    pub slow: Vec<Call>,
    pub stats: Vec<Value>,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    /// The remaining top-level fields.
    #[serde(flatten)]
    pub other: BTreeMap<String, Value>,
}

impl Report {
    /// Leaves out the rows and calls of the other layers.
    pub fn in_layer(&self, layer: &str) -> Self {
        let mut report = self.clone();
        report.rows.retain(|row| row.layer == layer);
        report.in_flight.retain(|call| call.layer == layer);
        report.slow.retain(|call| call.layer == layer);
        report
    }

    /// The sum of the rows of `op` that `wanted` picks.
    pub fn tally(&self, op: &str, wanted: impl Fn(&Row) -> bool) -> Tally {
        let mut sum = Tally::default();
        for row in self.rows.iter().filter(|row| row.is(op) && wanted(row)) {
            sum.add(&Tally {
                count: row.count,
                bytes: row.bytes,
                errnos: row.errnos.clone(),
            });
        }
        sum
    }

    pub fn of_pid(&self, pid: u32, op: &str) -> Tally {
        self.tally(op, |row| row.pid == Some(pid))
    }

    pub fn of_job(&self, job: &str, op: &str) -> Tally {
        self.tally(op, |row| row.job.as_deref() == Some(job))
    }

    /// The only row of this process and operation.
    pub fn row(&self, pid: u32, op: &str) -> Result<&Row> {
        let rows = self.rows.iter();
        let rows: Vec<_> = rows
            .filter(|row| row.pid == Some(pid) && row.is(op))
            .collect();
        match rows[..] {
            [row] => Ok(row),
            _ => bail!("expected one {op} row of pid {pid}, not {rows:#?}"),
        }
    }

    pub fn findings<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Finding> {
        let findings = self.findings.iter();
        findings.filter(move |finding| finding.kind == kind)
    }
}

/// The keys that `--by` did not name are `None`.
#[derive(Clone, Debug, Deserialize)]
pub struct Row {
    pub layer: String,
    pub job: Option<String>,
    pub unattributed: Option<String>,
    pub pid: Option<u32>,
    pub comm: Option<String>,
    pub uid: Option<u32>,
    pub user: Option<String>,
    pub op: Option<String>,
    pub mount: Option<String>,
    pub fs: Option<String>,
    pub target: Option<String>,
    pub count: u64,
    pub errors: u64,
    pub errnos: BTreeMap<String, u64>,
    pub missing: u64,
    pub bytes: u64,
    pub per_second: f64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub mean_ns: u64,
    pub p50_ns: u64,
    pub max_ns: u64,
}

impl Row {
    pub fn is(&self, op: &str) -> bool {
        self.op.as_deref() == Some(op)
    }
}

/// A row by file or directory, which has no quantiles.
#[derive(Clone, Debug, Deserialize)]
pub struct PlaceRow {
    pub file: Option<PathBuf>,
    pub dir: Option<PathBuf>,
    pub op: Option<String>,
    #[serde(flatten)]
    pub tally: Tally,
    pub total_ns: u64,
    pub sizes: Option<Vec<[u64; 3]>>,
    pub sequential: Option<u64>,
}

/// An entry of `in_flight` or `slow`.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    pub layer: String,
    pub op: String,
    pub pid: Option<u32>,
    pub job: Option<String>,
    pub path: Option<String>,
    pub target: Option<String>,
    pub age_ns: Option<u64>,
    pub start_ns: Option<u64>,
    pub duration_ns: Option<u64>,
    #[serde(default)]
    pub at_least: bool,
    #[serde(default)]
    pub path_shortened: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub target: Option<String>,
    pub text: String,
}
