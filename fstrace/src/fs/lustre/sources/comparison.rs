//! How Lustre's job_stats, llite's stats and its devices' counters match what the probes count.

use crate::fs::lustre::counters::{JOB_STATS_RULES, LLITE};
use crate::fs::lustre::diagnosis;
use crate::fs::sources::{
    ClientStatsRules, Comparison, CountRule, CountedServer, Counterpart, JobStatsRules,
};
use crate::model::{CounterRow, Layer, Mount, Text};

pub const COMPARISON: Comparison = Comparison {
    job_stats: Some(JobStatsRules {
        table: &JOB_STATS_RULES,
        counterparts: COUNTERPARTS,
        single_requests: &["mkdir", "rmdir", "unlink", "rename", "link"],
        metadata_requests: &[
            "open", "close", "mknod", "link", "unlink", "mkdir", "rmdir", "rename", "getattr",
            "setattr", "getxattr", "setxattr", "statfs", "sync",
        ],
        is_data_target: |target| target.contains("-OST"),
        file_system_of,
        respell_id,
    }),
    client_stats: Some(ClientStatsRules {
        name: "llite",
        read_by: super::CLIENT.name,
        source: LLITE,
        layer: Layer::Vfs,
        skips_failures: "llite skips most calls that fail",
        rules: RULES,
    }),
    server_of,
    // `req_waittime` mixes all kinds of request, and from Lustre 2.17 on includes the client's own
    // queue, so it tells nothing sure of a server.
    timed_operation: |name| (!name.starts_with("req_")).then(|| name.trim_start_matches("ost_")),
    // A client names its device after the server's: `fs-OST0001-osc-ffff8800`.
    server_of_device: |name| Some(name.split_once("-osc-").or(name.split_once("-mdc-"))?.0),
    ..Comparison::NONE
};

const COUNTERPARTS: &[Counterpart] = &[
    same("read"),
    same("write"),
    same("open"),
    pair("create", "mknod"),
    same("close"),
    pair("fsync", "sync"),
    same("getattr"),
    same("setattr"),
    pair("readdir", "readpage"),
    same("mkdir"),
    same("rmdir"),
    same("unlink"),
    same("rename"),
    same("link"),
    same("getxattr"),
    same("setxattr"),
    same("statfs"),
    same("fallocate"),
];

const fn pair(op: &'static str, request: &'static str) -> Counterpart {
    Counterpart { op, request }
}

const fn same(op: &'static str) -> Counterpart {
    pair(op, op)
}

const TINY: &str = "llite skips empty writes, and small ones into a page that is already dirty";
const QUEUED: &str = "asynchronous I/O returns before its bytes are known";

const RULES: &[CountRule] = &[
    CountRule::new(&["read"], &["read_bytes"]).fewer("llite skips reads at the end of a file"),
    CountRule::bytes(&["read"], &["read_bytes"]).more(QUEUED),
    CountRule::new(&["write"], &["write_bytes"]).fewer(TINY),
    CountRule::bytes(&["write"], &["write_bytes"])
        .fewer(TINY)
        .more(QUEUED),
    CountRule::new(&["open", "create", "opendir"], &["open"])
        .fewer("llite skips opens that only look a name up, and those of the root"),
    CountRule::same(&["close"]).fewer("llite skips the closing of the root"),
    CountRule::new(&["create", "mknod"], &["mknod"]),
    CountRule::same(&["fsync"]).more("a synchronous write or close syncs from inside"),
    CountRule::same(&["getattr"]).more("Lustre gets attributes from inside other calls too"),
    CountRule::new(&["setattr"], &["setattr", "truncate"])
        .more("Lustre sets attributes from inside other calls too"),
    CountRule::same(&["readdir"]),
    CountRule::same(&["mkdir"]),
    CountRule::same(&["rmdir"]),
    CountRule::same(&["unlink"]),
    CountRule::same(&["rename"]),
    CountRule::same(&["link"]),
    CountRule::same(&["symlink"]),
    CountRule::same(&["statfs"]),
    CountRule::same(&["mmap"]),
    CountRule::same(&["getxattr"])
        .more("the kernel asks for attributes from inside other calls")
        .fewer("llite answers some of its own attributes without counting"),
    CountRule::new(&["setxattr", "removexattr"], &["setxattr", "removexattr"])
        .more("attributes are set from inside other calls too"),
    CountRule::same(&["listxattr"]),
    CountRule::new(&["lock"], &["flock"]).more("llite counts a lock twice from 2.17 on"),
    CountRule::new(&["fault"], &["page_fault"]).fewer("llite skips faults that are tried again"),
];

/// The file system's name: `scratch`, from the instance `scratch-ffff8800` or the source
/// `192.0.2.1@tcp:/scratch/sub`.
fn file_system_of(mount: &Mount) -> Option<&str> {
    let in_instance = || Some(mount.instance.as_ref()?.rsplit_once('-')?.0);
    in_instance().or_else(|| diagnosis::file_system_of(mount.source.as_ref()?))
}

/// Servers up to 2.15.1 print `?` for each byte that is not printable ASCII.
fn respell_id(id: &str) -> Text {
    let printable = |byte| match byte {
        b' '..=b'~' => char::from(byte),
        _ => '?',
    };
    id.bytes().map(printable).collect()
}

/// The server that a row counts for, such as `fs-OST0001` with the peers `fs-OST`. The row's target
/// is that name, or the name of a client's device for the server.
fn server_of(row: &CounterRow) -> Option<CountedServer<'_>> {
    const SOURCES: [&str; 4] = [
        "lustre.osc",
        "lustre.mdc",
        "lustre.obdfilter",
        "lustre.md_stats",
    ];
    let target = (row.target.as_deref()).filter(|_| SOURCES.contains(&row.source.as_str()))?;
    let kind_ends = target.find("-OST").or_else(|| target.find("-MDT"))? + 4;
    Some(CountedServer {
        name: target.get(..kind_ends + 4)?,
        peers: &target[..kind_ends],
    })
}
