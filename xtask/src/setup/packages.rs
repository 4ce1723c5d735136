//! The distribution's packages that each command needs.

use std::{path::Path, sync::Once};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use super::{cache_dir, services::Dormant};
use crate::util::{Capture, find_program, lock, require_root, shell};

/// A Debian package, and the program or absolute path that shows it to be there.
#[derive(Clone, Copy)]
pub struct Package<'a> {
    name: &'a str,
    provides: &'a str,
}

pub const fn package<'a>(name: &'a str, provides: &'a str) -> Package<'a> {
    Package { name, provides }
}

const IPROUTE: Package = package("iproute2", "ip");
const GLUSTER_CLIENT: Package = package("glusterfs-client", "mount.glusterfs");

pub const TMUX: Package = package("tmux", "tmux");

/// What the end-to-end tests run on a lab's mount.
pub const REAL_PROGRAMS: &[Package] = &[
    TMUX,
    package("fio", "fio"),
    package("python3-pip", "/usr/lib/python3/dist-packages/pip"),
];

pub const GLUSTER: &[Package] = &[
    IPROUTE,
    GLUSTER_CLIENT,
    package("glusterfs-server", "glusterd"),
    package("attr", "getfattr"),
];

pub const CEPH: &[Package] = &[
    package("ceph-common", "ceph"),
    package("ceph-mon", "ceph-mon"),
    package("ceph-mgr", "ceph-mgr"),
    package("ceph-mgr-modules-core", "/usr/share/ceph/mgr/stats"),
    package("ceph-osd", "ceph-osd"),
    package("ceph-mds", "ceph-mds"),
];

pub const SFTP_SERVER: &str = "/usr/lib/openssh/sftp-server";

/// The other file systems that the Ceph lab can mount.
pub const BESIDE_CEPH: &[Package] = &[
    package("nfs-ganesha", "ganesha.nfsd"),
    package(
        "nfs-ganesha-vfs",
        "/usr/lib/x86_64-linux-gnu/ganesha/libfsalvfs.so",
    ),
    package("rpcbind", "rpcbind"),
    package("ceph-fuse", "ceph-fuse"),
    package("sshfs", "sshfs"),
    package("openssh-sftp-server", SFTP_SERVER),
    package("xfsprogs", "mkfs.xfs"),
    package("btrfs-progs", "mkfs.btrfs"),
];

pub const BINUTILS: Package = package("binutils", "objcopy");

pub const LUSTRE: &[Package] = &[
    BINUTILS,
    package("dwarves", "pahole"),
    package("zstd", "zstd"),
];

pub const GUEST: &[Package] = &[
    IPROUTE,
    GLUSTER_CLIENT,
    package("kmod", "depmod"),
    package("xz-utils", "xz"),
    package("e2fsprogs", "mkfs.ext4"),
];

impl Package<'_> {
    fn is_present(&self) -> bool {
        if self.provides.starts_with('/') {
            Path::new(self.provides).exists()
        } else {
            find_program(self.provides).is_some()
        }
    }
}

/// Installs those that are missing, and leaves their services stopped and disabled.
pub fn install(packages: &[Package]) -> Result<()> {
    let missing: Vec<&Package> = packages.iter().filter(|p| !p.is_present()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if find_program("apt-get").is_none() {
        bail!(by_hand(&missing));
    }
    let names: Vec<&str> = missing.iter().map(|package| package.name).collect();
    let list = names.join(" ");
    require_root(&format!("installing {list}"))?;
    eprintln!("xtask: installing with apt: {list}");

    let _turn = lock(&cache_dir()?.join("apt.lock"))?;
    let sh = shell()?;
    sh.set_var("DEBIAN_FRONTEND", "noninteractive");
    update_lists(&sh);
    let options = [
        "--yes",
        "--no-remove",
        "--no-install-recommends",
        "-oDPkg::Lock::Timeout=600",
    ];
    let dormant = Dormant::begin(&sh)?;
    let installed = cmd!(sh, "apt-get install {options...} {names...}").capture();
    dormant.finish(&sh)?;
    installed.with_context(|| by_hand(&missing))?;
    Ok(())
}

/// One unreachable third-party source fails the update, and need not stop anything.
pub fn update_lists(sh: &Shell) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Err(error) = cmd!(sh, "apt-get update -qq").capture() {
            eprintln!("xtask: warning: {error}");
        }
    });
}

fn by_hand(missing: &[&Package]) -> String {
    let lines: String = missing
        .iter()
        .map(|package| {
            format!(
                "\n  {} (Debian's package is {})",
                package.provides, package.name
            )
        })
        .collect();
    format!("install the packages that provide these, then run this again:{lines}\n")
}
