//! The flags that choose the file systems' own counters, and say how to understand them.

use std::{str::FromStr, time::Duration};

use clap::Args;

use super::parse::ParseArgs;
use crate::fs::{ceph, ceph::sources::CephAccess, sources};
use crate::stats::live::{SourceName, SourceSettings};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

/// The native counters of a live command.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Native counters")]
pub struct SourceArgs {
    /// Also read this source; `fstrace doctor` lists them
    ///
    /// Lustre's, Ceph's and NFS's files are read anyway. These are read only when named:
    /// ceph-perf-stats, ceph-mds:MDS, gluster-profile:VOLUME, gluster-top:VOLUME, mmpmon and
    /// mmperfmon:METRICS. So are these, which reset counters that other monitors may be reading:
    /// gluster-interval:VOLUME, gluster-meta:MOUNT and gluster-dump:MOUNT.
    #[arg(long, value_name = "NAME[:ARGUMENT]", value_parser = source_to_read)]
    source: Vec<SourceName>,

    /// Leave out a default source, such as lustre-job-stats, or lustre, ceph or all
    #[arg(long, value_name = "NAME")]
    no_source: Vec<SourceName>,

    /// How often to run commands and read per-target files [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = super::duration::positive)]
    stats_interval: Option<Duration>,

    #[command(flatten)]
    ceph: CephAccess,

    #[command(flatten)]
    parse: ParseArgs,
}

impl SourceArgs {
    pub fn settings(&self) -> SourceSettings {
        self.settings_every(DEFAULT_INTERVAL)
    }

    /// The settings, with `interval` as the default of `--stats-interval`.
    pub fn settings_every(&self, interval: Duration) -> SourceSettings {
        SourceSettings {
            kinds: sources::kinds(),
            named: self.source.clone(),
            excluded: self.no_source.clone(),
            interval: self.stats_interval.unwrap_or(interval),
            root: "/".into(),
            program_options: [(ceph::sources::PROGRAM, self.ceph.options())].into(),
            parse: self.parse.settings(),
        }
    }
}

fn source_to_read(text: &str) -> Result<SourceName, String> {
    SourceName::to_read(text, &sources::kinds())
}

/// Parses a value of `--no-source`.
impl FromStr for SourceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::to_exclude(text, &sources::kinds())
    }
}
