//! Local file systems, on loop devices in the guest's memory.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use xshell::cmd;

use crate::util::{Capture, shell};

/// The image is sparse. XFS refuses less than 300 MiB.
const SIZE: u64 = 512 << 20;
const BRICK_SIZE: u64 = 4 << 30;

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
    mount(kind, SIZE, &[], "loop", dir)
}

/// A guest's own files lack the extended attributes and the direct I/O that a Gluster brick needs.
pub fn mount_for_brick(dir: &Path) -> Result<()> {
    let making = ["-O", "^has_journal", "-N", "131072"];
    // The image lies in memory, which `discard` gives back.
    mount("ext4", BRICK_SIZE, &making, "loop,discard", dir)
}

fn mount(kind: &str, size: u64, making: &[&str], options: &str, dir: &Path) -> Result<()> {
    let image = tempfile::Builder::new()
        .prefix("disk.")
        .tempfile_in("/run")?;
    image.as_file().set_len(size)?;
    let (sh, image) = (shell()?, image.path());
    cmd!(sh, "modprobe -a loop {kind}").capture()?;
    cmd!(sh, "mkfs.{kind} -q {making...} {image}").capture()?;
    sh.create_dir(dir)?;
    cmd!(sh, "mount -t {kind} -o {options} {image} {dir}").capture()?;
    Ok(())
}
