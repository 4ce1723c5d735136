//! The flags that choose the file systems' own counters, and say how to understand them.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use clap::Args;
use jiff::tz::TimeZone;

use crate::stats::{CephAccess, CephFilter, ParseSettings, Settings, SourceName};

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

/// What the text of native counters cannot tell of itself, saved or live.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Native counters")]
pub struct ParseArgs {
    /// Only Ceph clients with a session on these MDS ranks
    #[arg(long, value_name = "RANK", value_delimiter = ',', value_parser = mds_rank)]
    mds_rank: Vec<u32>,

    /// Only these Ceph clients, as 4137 or client.4137
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = client_id)]
    client_id: Vec<u64>,

    /// Only Ceph clients at these addresses
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    client_ip: Vec<IpAddr>,

    /// The Gluster release that wrote the counters: latencies are in ns from 10 on, in us before
    #[arg(long, value_name = "N", value_parser = gluster_version)]
    gluster_version: Option<u32>,

    /// The zone of times that name none, as Europe/Paris, UTC or +02:00 [default: this machine's]
    #[arg(long, value_name = "ZONE", value_parser = time_zone, allow_hyphen_values = true)]
    tz: Option<TimeZone>,
}

impl ParseArgs {
    pub fn settings(&self) -> ParseSettings {
        ParseSettings {
            gluster_version: self.gluster_version,
            time_zone: self.tz.clone(),
            ceph: CephFilter {
                ranks: self.mds_rank.clone(),
                clients: self.client_id.clone(),
                addresses: self.client_ip.clone(),
            },
            ..ParseSettings::default()
        }
    }
}

fn mds_rank(text: &str) -> Result<u32, &'static str> {
    text.parse().or(Err("a rank is a number, such as 0"))
}

fn client_id(text: &str) -> Result<u64, &'static str> {
    let number = text.strip_prefix("client.").unwrap_or(text);
    number.parse().or(Err("write it as 4137 or client.4137"))
}

fn gluster_version(text: &str) -> Result<u32, &'static str> {
    let major = text.split('.').next().unwrap_or(text);
    major.parse().or(Err("write it as 9, 10 or 11.1"))
}

fn time_zone(text: &str) -> Result<TimeZone, String> {
    if text.eq_ignore_ascii_case("utc") {
        return Ok(TimeZone::UTC);
    }
    let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text);
    zone.map_err(|_| "no such zone; write it as Europe/Paris, UTC or +02:00".into())
}
