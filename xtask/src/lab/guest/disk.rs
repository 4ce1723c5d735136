//! Local file systems, on loop devices in the guest's memory.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use xshell::cmd;

use crate::util::{Capture, shell};

/// The image is sparse. XFS refuses less than 300 MiB.
const SIZE: u64 = 512 << 20;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Xfs,
    Ext4,
    Btrfs,
}

/// Makes an empty file system and mounts it. Unmounting frees the device and the memory.
pub fn mount_new(format: Format, dir: &Path) -> Result<()> {
    let kind = match format {
        Format::Xfs => "xfs",
        Format::Ext4 => "ext4",
        Format::Btrfs => "btrfs",
    };
    let image = tempfile::Builder::new()
        .prefix("disk.")
        .tempfile_in("/run")?;
    image.as_file().set_len(SIZE)?;
    let (sh, image) = (shell()?, image.path());
    cmd!(sh, "modprobe -a loop {kind}").capture()?;
    cmd!(sh, "mkfs.{kind} -q {image}").capture()?;
    sh.create_dir(dir)?;
    cmd!(sh, "mount -t {kind} -o loop {image} {dir}").capture()?;
    Ok(())
}
