//! The emulator that runs the guests. It is Debian 13's on every machine, unpacked with all of its
//! libraries: Debian 12's takes a seventh more CPU.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{
    arch::Arch,
    cache_dir,
    debian::{Archive, Suite},
};
use crate::util::lock;

const PACKAGES: [&str; 3] = ["qemu-system-x86", "qemu-system-arm", "virtiofsd"];
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// The folder that has the packages' files, downloaded first if need be.
pub fn unpacked() -> Result<PathBuf> {
    let root = cache_dir()?.join("qemu-debian-13");
    let _turn = lock(&root.with_extension("lock"))?;
    if !root.exists() {
        let archive = Archive::open(Suite::Trixie, Arch::X86_64, "QEMU")?;
        archive.download_with_dependencies(&PACKAGES)?;
        fs::rename(archive.unpack()?, &root)?;
    }
    Ok(root)
}

pub fn emulator(arch: Arch) -> Result<Command> {
    let root = unpacked()?;
    let program = match arch {
        Arch::X86_64 => "usr/bin/qemu-system-x86_64",
        Arch::Aarch64 => "usr/bin/qemu-system-aarch64",
    };
    let mut qemu = with_its_libraries(&root, program);
    qemu.env("QEMU_MODULE_DIR", root.join(LIBRARIES).join("qemu"));
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        qemu.arg("-L").arg(root.join(firmware));
    }
    Ok(qemu)
}

/// The daemon that shares folders with a kernel that lacks 9p.
pub fn virtiofsd() -> Result<Command> {
    Ok(with_its_libraries(&unpacked()?, "usr/libexec/virtiofsd"))
}

/// A libc works only with its own loader.
fn with_its_libraries(root: &Path, program: &str) -> Command {
    let libraries = root.join(LIBRARIES);
    let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
    command.arg("--library-path").arg(libraries);
    command.arg(root.join(program));
    command
}
