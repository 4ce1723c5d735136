//! What analysis must know to set a file system's own counters beside the probes' figures.

use crate::counters::rules::SubjectRules;
use crate::model::{CounterRow, Layer, Mount, Text};

pub struct Comparison {
    /// Set if the file system's servers count requests by job.
    pub job_stats: Option<JobStatsRules>,
    /// Set if the file system's client counts the same calls as the probes do.
    pub client_stats: Option<ClientStatsRules>,
    /// The source of each client's own counters, if the servers name a client by its mount's
    /// instance. A report then lists the traced clients with their jobs.
    pub listed_clients: Option<&'static str>,
    /// The server that a row counts the requests of, if it counts those of just one.
    pub server_of: fn(&CounterRow) -> Option<CountedServer<'_>>,
    /// The operation that a server's counter of this name times, as its counter `OPERATION_bytes`
    /// spells it. `None` if the counter mixes unlike requests.
    pub timed_operation: fn(&str) -> Option<&str>,
    /// The server that a client's device of this name talks to, for `--target`.
    pub server_of_device: fn(&str) -> Option<&str>,
    /// Counters whose names hide their operation from `--op`, each with that operation.
    pub counter_operations: &'static [(&'static str, &'static str)],
}

impl Comparison {
    pub const NONE: Self = Self {
        job_stats: None,
        client_stats: None,
        listed_clients: None,
        server_of: |_| None,
        timed_operation: |name| Some(name),
        server_of_device: |_| None,
        counter_operations: &[],
    };
}

pub struct CountedServer<'a> {
    pub name: &'a str,
    /// What the servers that do the same work have in common. In a table of jobs, their names
    /// begin with it.
    pub peers: &'a str,
}

pub struct JobStatsRules {
    pub table: &'static SubjectRules,
    pub counterparts: &'static [Counterpart],
    /// Operations that are each one request to a metadata server, counted under the same name.
    pub single_requests: &'static [&'static str],
    /// The requests that count as metadata. Whatever else a metadata server counts is data, or a
    /// part of one of these requests.
    pub metadata_requests: &'static [&'static str],
    pub is_data_target: fn(&str) -> bool,
    /// The name that the servers have for a mount's file system, as in their label `fs`.
    pub file_system_of: fn(&Mount) -> Option<&str>,
    /// Another way in which a server may print a job's id.
    pub respell_id: fn(&str) -> Text,
}

/// A client's operation, and the request that the servers count for it.
pub struct Counterpart {
    pub op: &'static str,
    pub request: &'static str,
}

pub struct ClientStatsRules {
    /// What messages call the part of the client that counts.
    pub name: &'static str,
    /// The source that reads the counters, as `--source` names it.
    pub read_by: &'static str,
    /// The counters' `Subject::source`.
    pub source: &'static str,
    /// The layer that counts the same. The counters' targets are the servers for [`Layer::Rpc`],
    /// and otherwise the mounts' instances.
    pub layer: Layer,
    /// Why the client may count only the calls that succeeded.
    pub skips_failures: &'static str,
    pub rules: &'static [CountRule],
}

/// Probed operations, and the counters of the client that count the same calls.
pub struct CountRule {
    pub name: &'static str,
    pub ops: &'static [&'static str],
    pub counters: &'static [&'static str],
    pub counts_bytes: bool,
    /// Why the client may count fewer than the calls that succeeded.
    pub fewer: Option<&'static str>,
    /// Why the client may count more than all calls.
    pub more: Option<&'static str>,
}

impl CountRule {
    pub const fn new(ops: &'static [&'static str], counters: &'static [&'static str]) -> Self {
        Self {
            name: ops[0],
            ops,
            counters,
            counts_bytes: false,
            fewer: None,
            more: None,
        }
    }

    pub const fn same(name: &'static [&'static str; 1]) -> Self {
        Self::new(name, name)
    }

    pub const fn bytes(op: &'static [&'static str], counter: &'static [&'static str]) -> Self {
        Self {
            name: counter[0],
            counts_bytes: true,
            ..Self::new(op, counter)
        }
    }

    pub const fn fewer(self, why: &'static str) -> Self {
        Self {
            fewer: Some(why),
            ..self
        }
    }

    pub const fn more(self, why: &'static str) -> Self {
        Self {
            more: Some(why),
            ..self
        }
    }
}
