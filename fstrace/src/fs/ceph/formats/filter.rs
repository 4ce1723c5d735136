//! The options that choose Ceph clients: by MDS rank, id and address.

use std::{net::IpAddr, str::FromStr};

use crate::fs::ceph::counters::{CEPH_DEBUGFS, CEPH_PERF_STATS};
use crate::model::Labels;
use crate::stats::ParseSettings;

/// Each list that is not empty must hold a client's value.
#[derive(Clone, Debug, Default)]
pub struct CephFilter {
    pub ranks: Vec<u32>,
    pub clients: Vec<u64>,
    pub addresses: Vec<IpAddr>,
}

impl CephFilter {
    pub fn of(settings: &ParseSettings) -> &Self {
        static ANY_CLIENT: CephFilter = CephFilter {
            ranks: Vec::new(),
            clients: Vec::new(),
            addresses: Vec::new(),
        };
        settings.option().unwrap_or(&ANY_CLIENT)
    }

    /// Counters that are not a Ceph client's always pass.
    pub fn admits_counters(&self, source: &str, target: Option<&str>, labels: &Labels) -> bool {
        ![CEPH_PERF_STATS, CEPH_DEBUGFS].contains(&source) || self.admits(target, labels)
    }

    /// Whether `client.N` with these labels passes. A value that is not known passes.
    pub fn admits(&self, client: Option<&str>, labels: &Labels) -> bool {
        !self.verdicts(client, labels).contains(&Some(false))
    }

    /// Like `admits`, but a value that is not known fails.
    pub fn surely_admits(&self, client: Option<&str>, labels: &Labels) -> bool {
        self.verdicts(client, labels) == [Some(true); 3]
    }

    /// Whether the client passes each list. `None` where its value is not known.
    fn verdicts(&self, client: Option<&str>, labels: &Labels) -> [Option<bool>; 3] {
        fn verdict<T: FromStr + PartialEq>(wanted: &[T], own: Option<&str>) -> Option<bool> {
            let is_wanted = |own: &str| own.parse().is_ok_and(|own| wanted.contains(&own));
            Some(wanted.is_empty() || own?.split(',').any(is_wanted))
        }
        let id = client.and_then(|name| name.strip_prefix("client."));
        [
            verdict(&self.clients, id),
            verdict(&self.ranks, labels.get("ranks").or(labels.get("rank"))),
            verdict(&self.addresses, labels.get("address")),
        ]
    }
}
