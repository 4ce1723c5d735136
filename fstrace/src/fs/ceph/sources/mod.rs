//! Ceph's counters: each kernel client's in debugfs, and the cluster's through `ceph`.

use std::{ffi::OsString, fs, path::Path, path::PathBuf, time::Duration};

use clap::Args;

use super::{CEPH, counters::CEPH_DEBUGFS, formats::CephFilter};
use crate::fs::sources::{Comparison, Sources};
use crate::stats::live::{
    ReadSchedule, SourceData, SourceFailure, SourceKind, SourceReader, SourceResult, UnreadFile,
};

pub const PROGRAM: &str = "ceph";

pub static SOURCES: Sources = Sources {
    kinds: &[
        SourceKind {
            schedule: ReadSchedule::EveryTick,
            ..SourceKind::files(CEPH, "ceph-client", || Box::new(clients))
        },
        PERF_STATS,
        SourceKind {
            argument: Some("MDS"),
            program: Some(PROGRAM),
            ..SourceKind::named(CEPH, "ceph-mds", || Box::new(perf_dump))
        },
    ],
    comparison: Comparison {
        listed_clients: Some(CEPH_DEBUGFS),
        ..Comparison::NONE
    },
};

pub const PERF_STATS: SourceKind = SourceKind {
    program: Some(PROGRAM),
    // The manager drops a query after a minute, and the first answer to a new one is empty.
    longest_silence: Some(Duration::from_secs(30)),
    ..SourceKind::named(CEPH, "ceph-perf-stats", || Box::new(perf_stats))
};

/// The only files read in `metrics`: later kernels keep others there that have side effects.
const METRICS: [&str; 4] = ["file", "latency", "size", "caps"];

fn clients(reader: &SourceReader) -> SourceResult {
    let root = &reader.settings.root;
    let folders = fs::read_dir(root.join("sys/kernel/debug/ceph"));
    let can_list = folders.is_ok();
    let mut folders: Vec<_> = (folders.into_iter().flatten().flatten())
        .map(|e| e.path())
        .collect();
    folders.sort();
    let mut out = reader.collection();
    let mut has_metrics = false;
    for folder in folders {
        let metrics = folder.join("metrics");
        let files = match fs::metadata(&metrics) {
            Ok(entry) if entry.is_dir() => METRICS.map(|name| metrics.join(name)).into(),
            Ok(_) => vec![metrics],
            // The client of an RBD block device has no metrics.
            Err(_) => continue,
        };
        has_metrics = true;
        for file in files {
            let outcome = reader.parse_counters(&file, &mut out);
            unless_gone(outcome, &file)?;
        }
        let status = folder.join("status");
        unless_gone(reader.parse_file(&status, &mut out).map(drop), &status)?;
    }
    if has_metrics {
        return Ok(out.into());
    }
    let mounts = fs::read(root.join("proc/self/mountinfo")).unwrap_or_default();
    Err(match memchr::memmem::find(&mounts, b" - ceph ") {
        None => SourceFailure::Absent("no CephFS is mounted".into()),
        Some(_) if can_list => SourceFailure::Unavailable(
            "this kernel's Ceph client keeps no metrics; they came with Linux 5.8".into(),
        ),
        Some(_) => SourceFailure::Unavailable(format!(
            "cannot read the Ceph client's metrics: {}",
            reader.debugfs_remedy()
        )),
    })
}

/// Ignores the failure if `file` does not exist: older kernels lack some of the files, and a client
/// may just have been unmounted.
fn unless_gone(outcome: Result<(), UnreadFile>, file: &Path) -> Result<(), SourceFailure> {
    match outcome {
        Err(unread) if file.exists() => {
            let reason = format!("{}: {}", file.display(), unread.reason);
            Err(UnreadFile { reason, ..unread }.into_failure(SourceData::default()))
        }
        _ => Ok(()),
    }
}

fn perf_stats(reader: &SourceReader) -> SourceResult {
    let ranks = CephFilter::of(&reader.settings.parse)
        .ranks
        .iter()
        .map(u32::to_string);
    let ranks = ranks.collect::<Vec<_>>().join(",");
    // The manager sums over ranks, so it must apply `--mds-rank`. fstrace filters clients itself.
    let ranks = (!ranks.is_empty()).then(|| format!("--mds_rank={ranks}"));
    let command = ["fs", "perf", "stats"].into_iter().chain(ranks.as_deref());
    reader
        .run(&Vec::from_iter(command))
        .map_err(|failure| match failure {
            SourceFailure::Unavailable(reason)
                if reason.contains("stats") || reason.contains("EINVAL") =>
            {
                SourceFailure::Unavailable(format!(
                    "{reason}; it needs `ceph mgr module enable stats`"
                ))
            }
            other => other,
        })
}

/// The argument is a daemon's name, or a file system and a rank as in `cephfs:0`.
fn perf_dump(reader: &SourceReader) -> SourceResult {
    let mds = &reader.argument;
    let daemon = format!("mds.{}", mds.strip_prefix("mds.").unwrap_or(mds));
    let mut found = reader.run(&["tell", &daemon, "perf", "dump"])?;
    for block in &mut found.blocks {
        // Asked with a wildcard, `ceph` names each daemon itself.
        block
            .subject
            .target
            .get_or_insert_with(|| daemon.as_str().into());
    }
    Ok(found)
}

/// Who the `ceph` command acts as, and on which cluster.
#[derive(Args, Clone, Debug)]
pub struct CephAccess {
    /// The user that the ceph command acts as, without "client."
    #[arg(long, value_name = "ID")]
    ceph_id: Option<String>,

    /// The cluster that the ceph command asks
    #[arg(long, value_name = "NAME")]
    ceph_cluster: Option<String>,

    /// The ceph command's configuration
    #[arg(long, value_name = "FILE")]
    ceph_conf: Option<PathBuf>,

    /// The ceph command's keyring
    #[arg(long, value_name = "FILE")]
    ceph_keyring: Option<PathBuf>,
}

impl CephAccess {
    /// These flags, as options of [`PROGRAM`].
    pub fn options(&self) -> Vec<OsString> {
        let options = [
            ("--id", self.ceph_id.clone().map(OsString::from)),
            ("--cluster", self.ceph_cluster.clone().map(OsString::from)),
            ("--conf", self.ceph_conf.clone().map(OsString::from)),
            ("--keyring", self.ceph_keyring.clone().map(OsString::from)),
        ];
        let given = (options.into_iter()).filter_map(|(flag, value)| Some([flag.into(), value?]));
        given.flatten().collect()
    }
}
