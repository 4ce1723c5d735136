//! The programs of a guest that cannot run this machine's.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::Result;

use super::{
    arch::Arch,
    cache_dir,
    debian::{Archive, Suite},
};
use crate::util::lock;

/// What the lab and the tests run. No package declares that it needs the first ones.
const PACKAGES: &[&str] = &[
    "bash",
    "coreutils",
    "dash",
    "debianutils",
    "findutils",
    "grep",
    "gzip",
    "mawk",
    "mount",
    "sed",
    "tar",
    "util-linux",
    "attr",
    "e2fsprogs",
    "fio",
    "glusterfs-client",
    "glusterfs-server",
    "iproute2",
    "kmod",
    "procps",
    "tmux",
];
/// The links that the packages' scripts would make.
const ALTERNATIVES: [(&str, &str); 2] = [("awk", "mawk"), ("which", "which.debianutils")];

/// The folder that has them in `usr`; none for a guest with this machine's processor.
pub fn of(arch: Arch) -> Result<Option<PathBuf>> {
    if arch == Arch::X86_64 {
        return Ok(None);
    }
    let name = format!("userland-{}", arch.debian());
    let _turn = lock(&cache_dir()?.join(format!("{name}.lock")))?;
    let root = cache_dir()?.join(name);
    if !root.exists() {
        let purpose = format!("programs for {}", arch.debian());
        let archive = Archive::open(Suite::Bookworm, arch, &purpose)?;
        archive.download_with_dependencies(PACKAGES)?;
        let unpacked = archive.unpack()?;
        for (link, program) in ALTERNATIVES {
            symlink(program, unpacked.join("usr/bin").join(link))?;
        }
        fs::rename(unpacked, &root)?;
    }
    Ok(Some(root))
}
