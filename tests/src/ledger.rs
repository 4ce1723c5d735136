//! What a workload really did.

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

/// The figures of one operation that must agree exactly between a workload and a report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    pub errnos: BTreeMap<String, u64>,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.bytes += other.bytes;
        for (name, count) in &other.errnos {
            *self.errnos.entry(name.clone()).or_default() += count;
        }
    }
}

/// A process's calls by operation, as it saw them itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub pid: u32,
    /// The pids of the children that it forked, in order.
    pub children: Vec<u32>,
    tallies: BTreeMap<String, Tally>,
    durations_ns: BTreeMap<String, Vec<u64>>,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            pid: std::process::id(),
            ..Self::default()
        }
    }

    /// Makes, times and books a call that returns a number of bytes.
    pub fn transfer(
        &mut self,
        op: &str,
        call: impl FnOnce() -> io::Result<usize>,
    ) -> io::Result<usize> {
        let start = Instant::now();
        let result = call();
        let duration = start.elapsed().as_nanos() as u64;
        self.durations_ns
            .entry(op.into())
            .or_default()
            .push(duration);
        let tally = self.tallies.entry(op.into()).or_default();
        tally.count += 1;
        match &result {
            Ok(bytes) => tally.bytes += *bytes as u64,
            Err(error) => {
                let errno = Errno::from_raw(error.raw_os_error().unwrap_or_default());
                *tally.errnos.entry(format!("{errno:?}")).or_default() += 1;
            }
        }
        result
    }

    /// Makes, times and books a call that moves no data.
    pub fn call<T>(&mut self, op: &str, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let mut value = None;
        self.transfer(op, || {
            value = Some(call()?);
            Ok(0)
        })?;
        Ok(value.expect("the call succeeded"))
    }

    pub fn merge(&mut self, other: Self) {
        for (op, tally) in other.tallies {
            self.tallies.entry(op).or_default().add(&tally);
        }
        for (op, durations) in other.durations_ns {
            self.durations_ns.entry(op).or_default().extend(durations);
        }
    }

    pub fn tally(&self, op: &str) -> Tally {
        self.tallies.get(op).cloned().unwrap_or_default()
    }

    /// In rising order.
    pub fn durations_ns(&self, op: &str) -> Vec<u64> {
        let mut durations = self.durations_ns.get(op).cloned().unwrap_or_default();
        durations.sort_unstable();
        durations
    }

    pub fn mean_ns(&self, op: &str) -> u64 {
        let durations = self.durations_ns(op);
        durations.iter().sum::<u64>() / durations.len() as u64
    }

    /// By nearest rank.
    pub fn median_ns(&self, op: &str) -> u64 {
        let durations = self.durations_ns(op);
        durations[durations.len().div_ceil(2) - 1]
    }
}
