//! Small values for tests to build on.

use proptest::test_runner::{Config, RngSeed};

use std::collections::BTreeMap;

use fstrace_common::bucket;

use super::*;

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;
/// 2026-01-01T00:00:00Z.
pub const START: u64 = 1_767_225_600 * SECOND;

pub fn header(host: &str) -> Header {
    Header {
        id: format!("id-of-{host}").into(),
        version: "0.1.0".into(),
        host: host.into(),
        kernel: "6.1.0".into(),
        arch: "x86_64".into(),
        cpus: 4,
        start_ns: START,
        interval_ns: SECOND,
        slow_ns: 10 * MILLISECOND,
        ..Header::default()
    }
}

pub fn mount(id: u32, fs: FileSystem, path: &str) -> Mount {
    Mount {
        id: MountId(id),
        fs,
        path: Some(path.into()),
        source: None,
        aliases: Vec::new(),
        instance: None,
        top_layer: Layer::Vfs,
    }
}

/// A process whose pid is its id.
pub fn process(pid: u32, job: &str) -> Owner {
    Owner {
        id: OwnerId(pid.into()),
        pid: Some(pid),
        comm: Some("app".into()),
        uid: Some(1000),
        user: Some("user1".into()),
        job: Some(job.into()),
        ..Owner::default()
    }
}

pub fn nobody(id: u64, why: Unattributed) -> Owner {
    Owner {
        id: OwnerId(id),
        unattributed: Some(why),
        ..Owner::default()
    }
}

/// Calls in the `vfs` layer of mount 1.
pub fn row(owner: u64, op: &str, durations_ns: &[u64]) -> Row {
    let mut buckets = BTreeMap::<u64, u64>::new();
    for &duration in durations_ns {
        *buckets
            .entry(bucket::low(bucket::index(duration)))
            .or_default() += 1;
    }
    Row {
        owner: OwnerId(owner),
        mount: MountId(1),
        layer: Layer::Vfs,
        op: Op::new(op),
        target: None,
        outcome: Outcome::Ok,
        count: durations_ns.len() as u64,
        bytes: 0,
        total_ns: durations_ns.iter().sum(),
        min_ns: durations_ns.iter().copied().min().unwrap_or(0),
        max_ns: durations_ns.iter().copied().max().unwrap_or(0),
        buckets: buckets
            .into_iter()
            .map(|(low_ns, count)| Bucket { low_ns, count })
            .collect(),
        files: Vec::new(),
    }
}

/// A row with one call on each of these files, and its duration.
pub fn on_files(owner: u64, op: &str, files: &[(&str, u64)]) -> Row {
    let calls = files.iter().map(|(path, duration_ns)| FileCalls {
        place: Some(Place::File((*path).into())),
        count: 1,
        total_ns: *duration_ns,
        max_ns: *duration_ns,
        ..FileCalls::default()
    });
    Row {
        files: calls.collect(),
        ..row(owner, op, &Vec::from_iter(files.iter().map(|(_, ns)| *ns)))
    }
}

/// A call in the `vfs` layer of mount 1, by the thread whose id is its owner's.
pub fn in_flight(owner: u32, op: &str, age_ns: u64) -> InFlight {
    InFlight {
        owner: OwnerId(owner.into()),
        mount: Some(MountId(1)),
        layer: Layer::Vfs,
        op: Op::new(op),
        tid: Some(owner),
        age_ns,
        at_least: false,
        target: None,
        path: None,
        path_shortened: false,
    }
}

pub fn slow_call(owner: u32, op: &str, path: &str, duration_ns: u64) -> SlowCall {
    SlowCall {
        owner: OwnerId(owner.into()),
        mount: MountId(1),
        layer: Layer::Vfs,
        op: Op::new(op),
        tid: Some(owner),
        start_ns: START,
        duration_ns,
        at_least: false,
        bytes: 0,
        outcome: Outcome::Ok,
        target: None,
        path: Some(path.into()),
        path_shortened: false,
    }
}

/// The interval of one second that begins `second` seconds after [`START`].
pub fn interval(second: u64, rows: Vec<Row>) -> Interval {
    Interval {
        start_ns: START + second * SECOND,
        length_ns: SECOND,
        rows,
        ..Interval::default()
    }
}

/// The same cases in every run of a property test.
pub fn repeatable_cases() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 512,
        ..Config::default()
    }
}
