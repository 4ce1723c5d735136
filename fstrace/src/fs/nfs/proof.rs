//! How to tell that NFS's probes count.

use crate::fs::proof::RequestFit::{AtLeast, Exact};
use crate::fs::proof::WitnessedActivity::Calls;
use crate::fs::proof::{KnownRequests, ProofRules, Witness};
use crate::model::Layer::{Rpc, Vfs};

pub static PROOF: ProofRules = ProofRules {
    witnesses: &[
        Witness::names_changed(Rpc, Vfs),
        // Not `rename`, which the client also sends to hide a deleted file that is still open.
        Witness::new(Vfs, &["mkdir", "rmdir"], Calls(Rpc)),
    ],
    requests: &[
        // Version 4 makes a directory with CREATE, and version 3 a file.
        KnownRequests::new(&["mkdir", "create"], &["mkdir"], AtLeast),
        KnownRequests::same(&["rename"], Exact),
        // A mount's `rsize` and `wsize` may be smaller than a call.
        KnownRequests::same(&["write"], AtLeast),
        KnownRequests::new(&["read", "read_plus"], &["read"], AtLeast),
    ],
};
