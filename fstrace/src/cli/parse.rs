//! The flags that say how to understand the text of native counters.

use std::{net::IpAddr, sync::Arc};

use clap::Args;
use jiff::tz::TimeZone;

use crate::fs::{self, ceph::formats::CephFilter, gluster::formats::GlusterRelease};
use crate::stats::ParseSettings;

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
    pub fn names_addresses(&self) -> bool {
        !self.client_ip.is_empty()
    }

    pub fn settings(&self) -> ParseSettings {
        let clients = CephFilter {
            ranks: self.mds_rank.clone(),
            clients: self.client_id.clone(),
            addresses: self.client_ip.clone(),
        };
        ParseSettings {
            options: vec![
                Arc::new(clients),
                Arc::new(GlusterRelease(self.gluster_version)),
            ],
            time_zone: self.tz.clone(),
            ..fs::formats::parse_settings()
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
