//! Ceph's counters: each kernel client's in debugfs, and the cluster's through `ceph`.

use std::{ffi::OsString, fs, path::Path};

use super::collector::{Failure, Found, Node, Unread};
use crate::stats::collection::Collection;

/// Only these are read, as later kernels keep files beside them that act when touched.
const METRICS: [&str; 4] = ["file", "latency", "size", "caps"];

pub fn clients(node: &Node) -> Result<Found, Failure> {
    let root = &node.settings.root;
    let folders = fs::read_dir(root.join("sys/kernel/debug/ceph"));
    let can_list = folders.is_ok();
    let mut folders: Vec<_> = (folders.into_iter().flatten().flatten())
        .map(|e| e.path())
        .collect();
    folders.sort();
    let mut out = Collection::default();
    let mut has_metrics = false;
    for folder in folders {
        let metrics = folder.join("metrics");
        let files = match fs::metadata(&metrics) {
            Ok(entry) if entry.is_dir() => METRICS.map(|name| metrics.join(name)).into(),
            Ok(_) => vec![metrics],
            // A block device's client has none.
            Err(_) => continue,
        };
        has_metrics = true;
        for file in files {
            let outcome = node.parse_counters(&file, &mut out);
            unless_gone(outcome, &file)?;
        }
        let status = folder.join("status");
        unless_gone(node.parse_file(&status, &mut out).map(drop), &status)?;
    }
    if has_metrics {
        return Ok(out.into());
    }
    let mounts = fs::read(root.join("proc/self/mountinfo")).unwrap_or_default();
    Err(match memchr::memmem::find(&mounts, b" - ceph ") {
        None => Failure::Absent("no CephFS is mounted".into()),
        Some(_) if can_list => Failure::Unavailable(
            "this kernel's Ceph client keeps no metrics; they came with Linux 5.8".into(),
        ),
        Some(_) => Failure::Unavailable(format!(
            "cannot read the Ceph client's metrics: {}",
            node.debugfs_remedy()
        )),
    })
}

/// Older kernels lack some of the files, and a client may be unmounted just now.
fn unless_gone(outcome: Result<(), Unread>, file: &Path) -> Result<(), Failure> {
    match outcome {
        Err(unread) if file.exists() => {
            let reason = format!("{}: {}", file.display(), unread.reason);
            Err(Unread { reason, ..unread }.into_failure(Found::default()))
        }
        _ => Ok(()),
    }
}

pub fn perf_stats(node: &Node) -> Result<Found, Failure> {
    let ranks = node.settings.parse.ceph.ranks.iter().map(u32::to_string);
    let ranks = ranks.collect::<Vec<_>>().join(",");
    // The manager adds up the ranks, so only it can leave some out. Clients are chosen here.
    let ranks = (!ranks.is_empty()).then(|| format!("--mds_rank={ranks}"));
    let command = ["fs", "perf", "stats"].into_iter().chain(ranks.as_deref());
    run(node, command).map_err(|failure| match failure {
        Failure::Unavailable(reason) if reason.contains("stats") || reason.contains("EINVAL") => {
            Failure::Unavailable(format!("{reason}; it needs `ceph mgr module enable stats`"))
        }
        other => other,
    })
}

/// `mds` is a daemon's name, or a file system and a rank as in `cephfs:0`.
pub fn perf_dump(node: &Node, mds: &str) -> Result<Found, Failure> {
    let daemon = format!("mds.{}", mds.strip_prefix("mds.").unwrap_or(mds));
    let mut found = run(node, ["tell", &daemon, "perf", "dump"].into_iter())?;
    for block in &mut found.blocks {
        // Asked with a wildcard, `ceph` names each daemon itself.
        block
            .subject
            .target
            .get_or_insert_with(|| daemon.as_str().into());
    }
    Ok(found)
}

fn run<'a>(node: &Node, command: impl Iterator<Item = &'a str>) -> Result<Found, Failure> {
    let access = &node.settings.ceph;
    let options = [
        ("--id", access.id.clone().map(OsString::from)),
        ("--cluster", access.cluster.clone().map(OsString::from)),
        ("--conf", access.conf.clone().map(OsString::from)),
        ("--keyring", access.keyring.clone().map(OsString::from)),
    ];
    let options = options
        .into_iter()
        .filter_map(|(flag, value)| Some([flag.into(), value?]));
    let arguments: Vec<_> = options
        .flatten()
        .chain(command.map(OsString::from))
        .collect();
    node.run("ceph", &arguments)
}
