//! How to find and probe a Gluster client, which is a FUSE daemon.

mod bricks;

use super::GLUSTER;
use crate::fs::fuse::tracing::FuseDaemon;
use crate::trace::client::Client;

pub static CLIENT: Client = DAEMON.client(GLUSTER);

static DAEMON: FuseDaemon = FuseDaemon {
    title: "Gluster",
    subtype: "glusterfs",
    process_prefix: "gluster",
    reader_thread: "fuseproc",
    library: "/libglusterfs.so",
    readv: "sys_readv",
    writev: "sys_writev",
    protocol: Some(bricks::PROTOCOL),
};
