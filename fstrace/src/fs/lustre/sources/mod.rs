//! Lustre's sources: takes the files of a client or a server, and gives their counters and events.

mod comparison;
mod files;
mod imports;
mod rpc_stats;

use std::{collections::BTreeSet, fs, path::PathBuf, time::Duration};

use self::files::{LustreFiles, NOT_LOADED, unreadable};
use self::imports::ImportStates;
use super::LUSTRE;
use crate::fs::sources::Sources;
use crate::stats::live::{
    ReadSchedule, Retention, SourceData, SourceKind, SourceReader, SourceResult,
};

pub static SOURCES: Sources = Sources {
    kinds: &[
        CLIENT,
        SourceKind {
            schedule: PER_TARGET,
            ..SourceKind::files(LUSTRE, "lustre-targets", || {
                let mut open = BTreeSet::new();
                Box::new(move |reader| targets(reader, &mut open))
            })
        },
        SourceKind {
            schedule: PER_TARGET,
            ..SourceKind::files(LUSTRE, "lustre-imports", || {
                let mut imports = ImportStates::default();
                Box::new(move |reader| import_states(reader, &mut imports))
            })
        },
        JOB_STATS,
    ],
    comparison: comparison::COMPARISON,
};

pub const CLIENT: SourceKind = SourceKind {
    schedule: ReadSchedule::EveryTick,
    ..SourceKind::files(LUSTRE, "lustre-client", || Box::new(client))
};

pub const JOB_STATS: SourceKind = SourceKind {
    schedule: PER_TARGET,
    ..SourceKind::files(LUSTRE, "lustre-job-stats", || Box::new(job_stats))
};

const PER_TARGET: ReadSchedule = ReadSchedule::BacksOff {
    files: "Lustre's per-target files",
};
const LNET_STATS: [&str; 2] = ["sys/kernel/debug/lnet/stats", "proc/sys/lnet/stats"];

/// Reads Lustre's settings, LNet's counters, and each client mount's llite stats.
fn client(reader: &SourceReader) -> SourceResult {
    let mut files = LustreFiles::new(reader)?;
    files.devices("llite", "stats");
    if let Some(unread) = files.shortfall().filter(|_| files.read.is_empty()) {
        let mut rest = LustreFiles::new(reader)?;
        rest.settings();
        return Err(unread.into_failure(rest.out.into()));
    }
    files.settings();
    files.first_of(LNET_STATS.map(|path| reader.settings.root.join(path)));
    files.finish(NOT_LOADED)
}

/// `open` holds the devices whose own `stats` could be read the last time.
fn targets(reader: &SourceReader, open: &mut BTreeSet<PathBuf>) -> SourceResult {
    let mut files = LustreFiles::new(reader)?;
    let were_open = std::mem::take(open);
    for module in ["mdc", "osc"] {
        for device in files.devices_of(module) {
            if files.device(&device, "stats") {
                open.insert(device);
                continue;
            }
            for block in files.substitutes_for(&device) {
                // Substitutes that appear mid-run would seem to have started from zero, so their
                // first block is marked unreadable.
                let is_sudden = were_open.contains(&device);
                (files.out).add(if is_sudden { unreadable(block) } else { block });
            }
        }
    }
    files.devices("mdt", "md_stats");
    files.devices("obdfilter", "stats");
    files.finish("no Lustre client or target is mounted")
}

fn job_stats(reader: &SourceReader) -> SourceResult {
    let mut files = LustreFiles::new(reader)?;
    files.devices("mdt", "job_stats");
    files.devices("obdfilter", "job_stats");
    let retention_of = |job_stats: &PathBuf| {
        let device = (files.trees.iter()).find_map(|tree| job_stats.strip_prefix(tree).ok())?;
        let text = files.text(&device.with_file_name("job_cleanup_interval"))?;
        // Zero means that idle jobs are never dropped.
        let seconds = text.trim().parse().ok().filter(|seconds| *seconds > 0)?;
        Some(Duration::from_secs(seconds))
    };
    let retention = files
        .read
        .iter()
        .filter_map(retention_of)
        .min()
        .map(retention);
    let found = files.finish("no Lustre target is mounted, and only servers keep job_stats")?;
    Ok(SourceData { retention, ..found })
}

pub fn retention(time: Duration) -> Retention {
    let warning = format!(
        "Lustre drops idle jobs (job_cleanup_interval, {time:?}), so jobs may go uncounted; \
         read it more often, or raise that"
    );
    Retention { time, warning }
}

fn import_states(reader: &SourceReader, imports: &mut ImportStates) -> SourceResult {
    let mut files = LustreFiles::new(reader)?;
    for module in ["mdc", "osc", "mgc"] {
        files.devices(module, "state");
    }
    let states = files.read.iter().filter_map(|path| {
        let name = path.parent()?.file_name()?.to_string_lossy().into_owned();
        Some((name, fs::read_to_string(path).ok()?))
    });
    let events = imports.events(states);
    let found = files.finish("no Lustre client or target is mounted")?;
    Ok(SourceData { events, ..found })
}
