//! How to tell that CephFS's probes count.

use std::time::Duration;

use crate::fs::proof::RequestFit::Exact;
use crate::fs::proof::{KnownRequests, ProofRules, Witness, WitnessCounters, WitnessedActivity};
use crate::model::Layer::{Rpc, Vfs};

pub static PROOF: ProofRules = ProofRules {
    witnesses: &[
        Witness::new(
            Rpc,
            &["read", "write"],
            metrics(&["read_latency", "write_latency", "metadata_latency"]),
        ),
        Witness::names_changed(Rpc, Vfs),
        Witness::names_changed(Vfs, Rpc),
        // The client counts no calls, and one call can send requests for data for a long time. Those
        // for metadata prove nothing, as path walks and seeks send them too.
        Witness {
            is_amplified: true,
            aftermath: Duration::from_secs(60),
            ..Witness::new(
                Vfs,
                &["read", "write", "fault", "writeback"],
                metrics(&["read_latency", "write_latency"]),
            )
        },
    ],
    requests: &[
        KnownRequests::same(&["mkdir"], Exact),
        KnownRequests::same(&["rename"], Exact),
        KnownRequests::same(&["rmdir"], Exact),
        KnownRequests::same(&["write"], Exact),
        KnownRequests::new(&["read", "sparse_read"], &["read"], Exact),
    ],
};

const fn metrics(names: &'static [&'static str]) -> WitnessedActivity {
    WitnessedActivity::Counters(WitnessCounters {
        read_by: "ceph-client",
        names,
        is_of: |client, instance| client == instance,
    })
}
