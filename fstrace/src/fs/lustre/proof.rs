//! How to tell that Lustre's probes count.

use super::sources::CLIENT;
use crate::fs::proof::RequestFit::{AtLeast, AtLeastOnMount};
use crate::fs::proof::WitnessedActivity::Counters;
use crate::fs::proof::{KnownRequests, ProofRules, Witness, WitnessCounters};
use crate::model::Layer::{Rpc, Vfs};

pub static PROOF: ProofRules = ProofRules {
    witnesses: &[
        llite(&["read", "write"], &["read_bytes", "write_bytes"]),
        llite(METADATA, METADATA),
        Witness::new(
            Rpc,
            &["ost_read", "ost_write"],
            Counters(WitnessCounters {
                read_by: "lustre-targets",
                names: &[
                    "ost_read",
                    "ost_write",
                    "ost_punch",
                    "mds_close",
                    "mds_getattr",
                    "mds_readpage",
                ],
                is_of: is_device_of,
            }),
        ),
        Witness::names_changed(Rpc, Vfs),
    ],
    requests: &[
        // Only some releases make a directory by this request too.
        KnownRequests::new(&["mds_reint"], &["rename", "rmdir", "unlink"], AtLeast),
        KnownRequests::new(&["ost_write"], &["write"], AtLeastOnMount),
        KnownRequests::new(&["ost_read"], &["read"], AtLeastOnMount),
    ],
};

/// llite counts these under the operations' names.
const METADATA: &[&str] = &[
    "open", "close", "getattr", "setattr", "readdir", "mkdir", "rmdir", "unlink", "rename",
    "statfs",
];

const fn llite(ops: &'static [&'static str], names: &'static [&'static str]) -> Witness {
    let counters = WitnessCounters {
        read_by: CLIENT.name,
        names,
        is_of: |target, instance| target == instance,
    };
    Witness::new(Vfs, ops, Counters(counters))
}

/// The device `fs-OST0001-osc-ffff8800` belongs to the mount `fs-ffff8800`.
fn is_device_of(device: &str, instance: &str) -> bool {
    device.rsplit('-').next() == instance.rsplit('-').next()
}
