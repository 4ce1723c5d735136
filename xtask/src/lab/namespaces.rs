//! A network, mounts and a host name that only the lab sees.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    unistd::sethostname,
};
use xshell::cmd;

use crate::util::{Capture, shell};

/// The servers' name and address, from the range reserved for documentation.
pub const SERVER_NAME: &str = "gl0";
pub const SERVER_ADDRESS: &str = "192.0.2.1";

const NONE: Option<&str> = None;

/// The text of `/etc/hosts`.
pub fn hosts() -> String {
    format!("127.0.0.1 localhost client\n{SERVER_ADDRESS} {SERVER_NAME}\n")
}

pub fn enter() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS)
        .context("cannot make namespaces; a container must be privileged to run the lab")?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    sethostname(SERVER_NAME)?;
    let sh = shell()?;
    cmd!(sh, "ip link set lo up").capture()?;
    Ok(())
}

/// Shows `source` at `target`; a folder that is missing on either side is made.
pub fn bind(source: &Path, target: &Path) -> Result<()> {
    if !source.is_file() {
        fs::create_dir_all(source)?;
        fs::create_dir_all(target)?;
    }
    mount(
        Some(source),
        target,
        NONE,
        MsFlags::MS_BIND | MsFlags::MS_REC,
        NONE,
    )
    .with_context(|| format!("cannot mount {} on {}", source.display(), target.display()))
}

/// Mounts a file system that needs no device.
pub fn mount_virtual(kind: &str, source: &str, target: &Path, options: &str) -> Result<()> {
    fs::create_dir_all(target)?;
    mount(
        Some(source),
        target,
        Some(kind),
        MsFlags::empty(),
        Some(options),
    )
    .with_context(|| format!("cannot mount {kind} on {}", target.display()))
}
