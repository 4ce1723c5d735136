//! Takes calls that are still running, and gives them with their owners and mounts by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::{Catalog, Origin};
use crate::model::{Interval, Layer, Op, SlowCall, Text, Unattributed};

/// Who made a call that is listed on its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Caller {
    pub host: Text,
    pub job: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unattributed: Option<Unattributed>,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub comm: Option<Text>,
    pub uid: Option<u32>,
    pub user: Option<Text>,
    pub mount: Option<Text>,
}

impl Caller {
    pub fn new(origin: Origin, tid: Option<u32>) -> Self {
        let Origin { host, owner, mount } = origin;
        Self {
            host: host.clone(),
            job: owner.job.clone(),
            unattributed: origin.unattributed(),
            pid: owner.pid,
            tid,
            comm: owner.comm.clone(),
            uid: owner.uid,
            user: owner.user.clone(),
            mount: mount.and_then(|mount| mount.path.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Blocked {
    pub layer: Layer,
    pub op: Op,
    #[serde(flatten)]
    pub caller: Caller,
    pub path: Option<String>,
    pub path_shortened: bool,
    pub target: Option<Text>,
    pub age_ns: u64,
    /// No probe saw the call begin, so its true age may be greater.
    pub at_least: bool,
}

impl Blocked {
    /// The calls in flight at the end of `interval`.
    pub fn all(catalog: &Catalog, interval: &Interval) -> impl Iterator<Item = Self> {
        interval.in_flight.iter().map(|call| Self {
            layer: call.layer,
            op: call.op.clone(),
            caller: Caller::new(catalog.origin(call.owner, call.mount), call.tid),
            path: call.path.clone(),
            path_shortened: call.path_shortened,
            target: call.target.clone(),
            age_ns: call.age_ns,
            at_least: call.at_least,
        })
    }

    /// A slow call as it was just before it ended.
    pub fn at_its_end(catalog: &Catalog, call: &SlowCall) -> Self {
        Self {
            layer: call.layer,
            op: call.op.clone(),
            caller: Caller::new(catalog.origin(call.owner, Some(call.mount)), call.tid),
            path: call.path.clone(),
            path_shortened: call.path_shortened,
            target: call.target.clone(),
            age_ns: call.duration_ns,
            at_least: call.at_least,
        }
    }
}

/// Groups the calls that differ only in their process and path, the oldest group and call first.
pub fn alike(calls: &[Blocked]) -> Vec<Vec<&Blocked>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for call in calls.iter().sorted_by_key(|call| Reverse(call.age_ns)) {
        let (what, by) = ((call.layer, &call.op, &call.target), &call.caller);
        let key = (what, &by.job, by.unattributed, &by.comm, &by.mount);
        groups.entry(key).or_default().push(call);
    }
    let oldest = |group: &Vec<&Blocked>| Reverse(group[0].age_ns);
    groups.into_values().sorted_by_key(oldest).collect()
}
