//! `fstrace why --format json`, as a script would read it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::Process;

#[derive(Clone, Debug, Deserialize)]
pub struct Explanation {
    pub job: Option<String>,
    pub verdict: String,
    pub wall_ns: u64,
    pub waiting_share: f64,
    pub causes: Vec<Cause>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Cause {
    pub kind: String,
    pub share: f64,
    pub file: Option<PathBuf>,
    pub dir: Option<PathBuf>,
    pub text: String,
    pub advice: String,
}

impl Explanation {
    /// What a command prints.
    pub fn of(why: &mut Command) -> Result<Self> {
        serde_json::from_str(&Process::output(why)?).context("it is not the documented JSON")
    }

    pub fn first_cause(&self) -> Result<&Cause> {
        (self.causes.first()).with_context(|| format!("no cause is named: {self:#?}"))
    }
}
