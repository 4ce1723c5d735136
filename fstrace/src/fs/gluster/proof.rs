//! How to tell that GlusterFS's probes count. Reading a client's own counters resets them and waits
//! for its daemon, so they do not serve.

use crate::fs::proof::RequestFit::AtLeast;
use crate::fs::proof::WitnessedActivity::{Calls, DaemonReads};
use crate::fs::proof::{KnownRequests, ProofRules, Witness};
use crate::model::Layer::{Fop, Rpc, Vfs};

pub static PROOF: ProofRules = ProofRules {
    witnesses: &[
        Witness::new(Fop, &["read", "write"], DaemonReads),
        Witness::names_changed(Fop, Vfs),
        // Not reads and writes, which the kernel also sends outside any call.
        Witness::new(
            Vfs,
            &[
                "open", "opendir", "create", "fsync", "readdir", "mkdir", "rmdir", "rename",
                "unlink", "statfs",
            ],
            Calls(Fop),
        ),
        // Not those that the daemon may answer from its caches. With write-behind it answers
        // many writes while one request to a brick waits.
        Witness {
            is_amplified: true,
            ..Witness::new(
                Rpc,
                &["create", "write", "mkdir", "rmdir", "rename", "unlink"],
                Calls(Fop),
            )
        },
    ],
    requests: &[
        KnownRequests::same(&["mkdir"], AtLeast),
        KnownRequests::same(&["rename"], AtLeast),
        KnownRequests::same(&["rmdir"], AtLeast),
        KnownRequests::same(&["create"], AtLeast),
    ],
};
