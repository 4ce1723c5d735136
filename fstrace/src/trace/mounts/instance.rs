//! The name under which a mount appears in its file system's own counters.

use std::fs;

use crate::model::Text;

/// Such as `scratch-ffff9a0c41d35000`: the file system's name and the superblock's address.
pub fn lustre(superblock: u64) -> Option<Text> {
    let suffix = format!("-{superblock:016x}");
    let names = fs::read_dir("/sys/fs/lustre/llite")
        .ok()?
        .flatten()
        .map(|entry| entry.file_name());
    names
        .filter_map(|name| name.into_string().ok())
        .find(|name| name.ends_with(&suffix))
        .map(Text::from)
}

/// Such as `client.4137`. Asking the mount for its `ceph.client_id` would hang with the MDS.
pub fn ceph(backing_device: &str) -> Option<Text> {
    fs::read_dir("/sys/kernel/debug/ceph")
        .ok()?
        .flatten()
        .find_map(|client| {
            fs::read_link(client.path().join("bdi"))
                .ok()
                .filter(|link| link.ends_with(backing_device))?;
            let name = client.file_name().into_string().ok()?;
            Some(format!("client.{}", name.rsplit_once(".client")?.1).into())
        })
}
