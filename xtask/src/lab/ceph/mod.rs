//! CephFS: the servers run on this machine, and the kernel client in a guest.
//!
//! The lab also has an NFS and an SFTP server, each started by the first mount that needs it.

pub mod client;
pub mod cluster;
pub mod nfs;
pub mod sshfs;

use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::guest::uptime::Leap;

const OSDS: u8 = 2;
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, PartialEq, Eq, Hash, ValueEnum, Serialize, Deserialize)]
pub enum Daemon {
    Mds,
    Osd0,
    Osd1,
    Nfs,
    /// The servers of all sshfs mounts
    Sftp,
}

/// What the guest asks of the host. The reply is what the tool printed, if one ran.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Stop(Daemon),
    Resume(Daemon),
    Restart(Daemon),
    AddUptime(Leap),
    ServeNfs,
    ServeSftp,
    /// Runs the `ceph` tool with these arguments.
    RunTool(Vec<String>),
}

/// Each OSD has an address of its own, so that traffic to it can be delayed.
fn osd_address(index: u8) -> String {
    format!("192.0.2.{}", 10 + index)
}
