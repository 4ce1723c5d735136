//! The smallest root from which a stock kernel reaches the host's files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use crate::{
    setup::{arch::Arch, debian, kernel::Kernel},
    util::{Capture, shell, write_executable},
};

const MODULES: [&str; 3] = ["virtio_pci", "virtio_console", "overlay"];

pub fn build(kernel: &Kernel, dir: &Path) -> Result<PathBuf> {
    let sh = shell()?;
    sh.change_dir(sh.create_dir(dir.join("initramfs"))?);
    sh.create_dir("bin")?;
    sh.create_dir("modules")?;
    sh.copy_file(debian::busybox(kernel.arch())?, "bin/busybox")?;
    write_executable(&sh.current_dir().join("init"), include_str!("init.sh"))?;

    let Kernel { root, release, .. } = kernel;
    let sharing = kernel.sharing()?.modules();
    let needed = cmd!(
        sh,
        "modprobe -C /dev/null -d {root} -S {release} --show-depends -a {MODULES...} {sharing...}"
    )
    .capture()?;
    let mut copied = Vec::new();
    for module in needed
        .lines()
        .filter_map(|line| line.trim().strip_prefix("insmod "))
    {
        if !copied.contains(&module) {
            // With --force, xz copies a module that is not compressed.
            let code = cmd!(sh, "xz --decompress --stdout --force {module}")
                .output()?
                .stdout;
            sh.write_file(format!("modules/{:02}.ko", copied.len()), code)?;
            copied.push(module);
        }
    }
    let archive = dir.join("initramfs.cpio");
    let busybox = debian::busybox(Arch::X86_64)?;
    let files = cmd!(sh, "{busybox} find .").capture()?;
    cmd!(sh, "{busybox} cpio -o -H newc -F {archive}")
        .stdin(files + "\n")
        .capture()?;
    Ok(archive)
}
