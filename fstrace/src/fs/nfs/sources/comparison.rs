//! How the procedures in mountstats match the requests that the probes count.

use crate::fs::nfs::counters::MOUNTSTATS;
use crate::fs::sources::{ClientStatsRules, Comparison, CountRule};
use crate::model::Layer;

/// It names no server as slow, as nothing tells which NFS servers do the same work.
pub const COMPARISON: Comparison = Comparison {
    client_stats: Some(ClientStatsRules {
        name: "mountstats",
        read_by: super::CLIENT.name,
        source: MOUNTSTATS,
        layer: Layer::Rpc,
        skips_failures: UNLISTED,
        rules: RULES,
    }),
    ..Comparison::NONE
};

const UNLISTED: &str = "mountstats lacks the mounts that are gone, or only in other namespaces";
const SIDE_PROGRAM: &str = "mountstats lacks the ACL requests of NFS 3";
const DATA_SERVERS: &str = "with pNFS, mountstats counts the data servers' requests too";
const MACHINE_CREDENTIAL: &str = "mountstats repeats under each mount what was sent with the \
                                  machine's Kerberos credential";

const fn procedure(name: &'static [&'static str; 1]) -> CountRule {
    CountRule::same(name).fewer(UNLISTED)
}

/// The procedures that keep up a lease or a session belong to no mount, and are not compared.
const RULES: &[CountRule] = &[
    procedure(&["read"]).more(DATA_SERVERS),
    procedure(&["read_plus"]),
    procedure(&["write"]).more(DATA_SERVERS),
    procedure(&["commit"]).more(DATA_SERVERS),
    procedure(&["getattr"]),
    procedure(&["setattr"]),
    procedure(&["lookup"]),
    procedure(&["lookupp"]),
    procedure(&["access"]),
    procedure(&["readlink"]),
    procedure(&["readdir"]),
    procedure(&["readdirplus"]),
    procedure(&["create"]),
    procedure(&["mkdir"]),
    procedure(&["symlink"]),
    procedure(&["mknod"]),
    procedure(&["remove"]),
    procedure(&["rmdir"]),
    procedure(&["rename"]),
    procedure(&["link"]),
    procedure(&["fsstat"]),
    procedure(&["statfs"]),
    procedure(&["open"]),
    procedure(&["open_confirm"]),
    procedure(&["open_noattr"]),
    procedure(&["lock"]),
    procedure(&["lockt"]),
    procedure(&["layoutget"]),
    procedure(&["layoutcommit"]),
    procedure(&["seek"]),
    procedure(&["allocate"]),
    procedure(&["deallocate"]),
    procedure(&["clone"]),
    procedure(&["copy"]),
    procedure(&["getxattr"]),
    procedure(&["setxattr"]),
    procedure(&["listxattrs"]),
    procedure(&["removexattr"]),
    procedure(&["open_downgrade"]).more(MACHINE_CREDENTIAL),
    procedure(&["close"]).more(MACHINE_CREDENTIAL),
    procedure(&["locku"]).more(MACHINE_CREDENTIAL),
    procedure(&["delegreturn"]).more(MACHINE_CREDENTIAL),
    procedure(&["layoutreturn"]).more(MACHINE_CREDENTIAL),
    procedure(&["getacl"]).fewer(SIDE_PROGRAM),
    procedure(&["setacl"]).fewer(SIDE_PROGRAM),
];
