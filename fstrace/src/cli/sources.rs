//! The flags that choose the file systems' own counters, and say how to understand them.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use super::parse::ParseArgs;
use crate::stats::{CephAccess, Settings, SourceName};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

/// The native counters of a live command.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Native counters")]
pub struct SourceArgs {
    /// Also read this source; `fstrace doctor` lists them
    ///
    /// Lustre's and Ceph's files are read anyway. These are read only when named:
    /// ceph-perf-stats, ceph-mds:MDS, gluster-profile:VOLUME, gluster-top:VOLUME and
    /// mmperfmon:METRICS. So are these, which reset counters that other monitors may be reading:
    /// gluster-interval:VOLUME, gluster-meta:MOUNT and gluster-dump:MOUNT.
    #[arg(long, value_name = "NAME[:ARGUMENT]", value_parser = SourceName::to_read)]
    source: Vec<SourceName>,

    /// Leave out a default source, such as lustre-job-stats, or lustre, ceph or all
    #[arg(long, value_name = "NAME")]
    no_source: Vec<SourceName>,

    /// How often to run commands and read per-target files [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = super::duration::positive)]
    stats_interval: Option<Duration>,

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

    #[command(flatten)]
    parse: ParseArgs,
}

impl SourceArgs {
    pub fn settings(&self) -> Settings {
        self.settings_every(DEFAULT_INTERVAL)
    }

    /// For a command whose sources are read every `interval` unless the flag says otherwise.
    pub fn settings_every(&self, interval: Duration) -> Settings {
        Settings {
            named: self.source.clone(),
            excluded: self.no_source.clone(),
            interval: self.stats_interval.unwrap_or(interval),
            root: "/".into(),
            ceph: CephAccess {
                id: self.ceph_id.clone(),
                cluster: self.ceph_cluster.clone(),
                conf: self.ceph_conf.clone(),
                keyring: self.ceph_keyring.clone(),
            },
            parse: self.parse.settings(),
        }
    }
}
