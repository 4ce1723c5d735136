//! The emulator that runs the guests.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use xshell::cmd;

use super::{
    arch::Arch,
    cache_dir,
    packages::{self, package},
};
use crate::util::{Capture, find_program, lock, shell, write_executable};

/// QEMU brought it until version 8, and since then it has a package of its own.
const VIRTIOFSD: [&str; 2] = ["usr/lib/qemu/virtiofsd", "usr/libexec/virtiofsd"];

/// The daemon that shares folders with a kernel that lacks 9p.
pub fn virtiofsd() -> Result<Command> {
    program(Arch::X86_64)?;
    let unpacked = cache_dir()?.join("qemu");
    let roots = [Path::new("/"), &unpacked];
    let mut places = roots
        .iter()
        .flat_map(|it| VIRTIOFSD.map(|path| it.join(path)));
    let program = match places.find(|path| path.exists()) {
        Some(found) => found,
        None => {
            let path = format!("/{}", VIRTIOFSD[1]);
            packages::install(&[package("virtiofsd", &path)])?;
            path.into()
        }
    };
    let mut command = Command::new(&program);
    if program.starts_with(&unpacked) {
        let libraries = ["usr/lib", "lib"].map(|it| unpacked.join(it).join("x86_64-linux-gnu"));
        command.env("LD_LIBRARY_PATH", env::join_paths(libraries)?);
    }
    Ok(command)
}

/// The program to run, installed first if need be.
pub fn program(arch: Arch) -> Result<PathBuf> {
    let (name, program, folder) = match arch {
        Arch::X86_64 => ("qemu-system-x86", "qemu-system-x86_64", "qemu"),
        Arch::Aarch64 => ("qemu-system-arm", "qemu-system-aarch64", "qemu-arm"),
    };
    if let Some(installed) = find_program(program) {
        return Ok(installed);
    }
    let cache = cache_dir()?;
    let _turn = lock(&cache.join("qemu.lock"))?;
    let launcher = cache.join(folder).join("launch.sh");
    if launcher.exists() {
        return Ok(launcher);
    }
    // QEMU's tools from backports, for one, conflict with the release's own emulator.
    if !packages::would_remove_others(name) {
        packages::install(&[package(name, program)])?;
        return Ok(program.into());
    }
    eprintln!(
        "xtask: unpacking {name} into {}, as installing it would remove other packages",
        cache.display()
    );
    let sh = shell()?;
    let archives = tempfile::Builder::new()
        .prefix("download.")
        .tempdir_in(&cache)?;
    let archives = archives.path();
    fs::create_dir(archives.join("partial"))?;
    // Another lab may be installing, and this changes nothing that apt's lock guards.
    cmd!(sh, "apt-get install --yes --no-install-recommends --download-only -oDebug::NoLocking=1 -oDir::Cache::Archives={archives} {name}")
        .capture()?;
    packages::unpack_all(archives, &cache.join(folder))?;
    write_executable(
        &launcher,
        &include_str!("qemu.sh").replace("@PROGRAM@", program),
    )?;
    Ok(launcher)
}
