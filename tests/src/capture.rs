//! A capture, read by `fstrace report` or as the plain JSON that it promises to be.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::Value;

use crate::{Explanation, PlaceRow, Process, Report, fstrace};

#[derive(Clone, Debug)]
pub struct Capture {
    pub path: PathBuf,
}

impl Capture {
    pub fn at(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
        }
    }

    /// `fstrace report --format json` with more arguments.
    pub fn report(&self, args: &[&str]) -> Result<Report> {
        let json = self.text(&[&["--format", "json"], args].concat())?;
        serde_json::from_str(&json).context("the report is not the documented JSON")
    }

    /// The rows of a report by file or directory.
    pub fn places(&self, args: &[&str]) -> Result<Vec<PlaceRow>> {
        let json = self.text(&[&["--format", "json", "--sizes"], args].concat())?;
        let mut report: Value = serde_json::from_str(&json)?;
        Ok(serde_json::from_value(report["rows"].take())?)
    }

    /// `fstrace why JOB --format json`
    pub fn why(&self, job: &str) -> Result<Explanation> {
        Explanation::of(
            fstrace()
                .args(["why", "--format=json", job])
                .arg(&self.path),
        )
    }

    /// What `fstrace report` prints.
    pub fn text(&self, args: &[&str]) -> Result<String> {
        Process::output(fstrace().arg("report").arg(&self.path).args(args))
    }

    /// The whole file, which must have been closed properly.
    pub fn document(&self) -> Result<Document> {
        let mut bytes = fs::read(&self.path)?;
        if self.path.extension().is_some_and(|end| end == "gz") {
            let packed = std::mem::take(&mut bytes);
            MultiGzDecoder::new(&packed[..]).read_to_end(&mut bytes)?;
        }
        serde_json::from_slice(&bytes)
            .with_context(|| format!("{} is not one JSON document", self.path.display()))
    }
}

#[derive(Debug, Deserialize)]
pub struct Document {
    pub header: Value,
    pub records: Vec<Value>,
    pub totals: Totals,
}

impl Document {
    /// The records with this tag.
    pub fn all<'a>(&'a self, tag: &'a str) -> impl Iterator<Item = &'a Value> {
        let records = self.records.iter();
        records.filter(move |record| record["type"] == tag)
    }

    pub fn has_event(&self, kind: &str) -> bool {
        self.all("event").any(|event| event["kind"] == kind)
    }

    /// The last that was written of the last owner with this pid.
    pub fn owner(&self, pid: u32) -> Result<&Value> {
        let owners = self.all("owner").filter(|owner| owner["pid"] == pid);
        owners
            .last()
            .with_context(|| format!("no owner has pid {pid}"))
    }
}

#[derive(Debug, Deserialize)]
pub struct Totals {
    pub entered: u64,
    pub completed: u64,
    pub in_flight: u64,
    /// By cause.
    pub lost: BTreeMap<String, u64>,
}

impl Totals {
    pub fn check_balance(&self) -> Result<()> {
        let accounted = self.completed + self.in_flight + self.lost.values().sum::<u64>();
        ensure!(
            self.entered == accounted && !self.lost.contains_key("unexplained"),
            "the books do not balance: {self:?}"
        );
        Ok(())
    }

    pub fn check_nothing_lost(&self) -> Result<()> {
        ensure!(self.lost.is_empty(), "calls were lost: {self:?}");
        self.check_balance()
    }
}
