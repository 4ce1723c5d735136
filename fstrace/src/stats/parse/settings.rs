//! How to understand the text of native counters.

use std::{net::IpAddr, str::FromStr};

use jiff::tz::TimeZone;

use crate::counters::source;
use crate::model::{Labels, Text};

/// What a text cannot tell of itself, and which parts of it are wanted.
#[derive(Clone, Debug, Default)]
pub struct ParseSettings {
    pub gluster_version: Option<u32>,
    /// The zone of times that name none. Absent: this machine's.
    pub time_zone: Option<TimeZone>,
    pub ceph: CephFilter,
    /// Of job_stats, only these jobs. Empty: all.
    pub jobs: Vec<Text>,
    /// Of each target's job_stats, only so many of the busiest jobs, and the sum of the rest.
    pub top: Option<usize>,
}

/// Each list that is not empty must hold a client's value.
#[derive(Clone, Debug, Default)]
pub struct CephFilter {
    pub ranks: Vec<u32>,
    pub clients: Vec<u64>,
    pub addresses: Vec<IpAddr>,
}

impl CephFilter {
    /// Only a Ceph client's can fail.
    pub fn admits_counters(&self, source: &str, target: Option<&str>, labels: &Labels) -> bool {
        ![source::CEPH_PERF_STATS, source::CEPH_DEBUGFS].contains(&source)
            || self.admits(target, labels)
    }

    /// Whether `client.N` with these labels passes, as far as they tell.
    pub fn admits(&self, client: Option<&str>, labels: &Labels) -> bool {
        fn admits<T: FromStr + PartialEq>(wanted: &[T], own: Option<&str>) -> bool {
            let is_wanted = |own: &str| own.parse().is_ok_and(|own| wanted.contains(&own));
            wanted.is_empty() || own.is_none_or(|own| own.split(',').any(is_wanted))
        }
        admits(
            &self.clients,
            client.and_then(|name| name.strip_prefix("client.")),
        ) && admits(&self.ranks, labels.get("ranks").or(labels.get("rank")))
            && admits(&self.addresses, labels.get("address"))
    }
}
