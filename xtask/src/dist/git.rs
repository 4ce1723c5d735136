//! `cargo install --git`, as the README has it, for the tests.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{
    setup::packages::{self, package},
    util::{Capture, shell, target_dir, workspace},
};

/// Installs the checkout's files as they are now, and returns the binary's path.
pub fn install_from_git() -> Result<PathBuf> {
    packages::install(&[package("git", "git")])?;
    let (sh, root) = (shell()?, target_dir().join("install"));
    let repository = root.join("fstrace.git");
    sh.remove_path(&repository)?;
    sh.change_dir(workspace());
    cmd!(sh, "git init --quiet --bare {repository}").capture()?;
    // The same files make the same commit, which cargo need not build again.
    let git = || {
        let mut git = cmd!(sh, "git --git-dir {repository} --work-tree .");
        for role in ["AUTHOR", "COMMITTER"] {
            for (field, value) in [
                ("NAME", "xtask"),
                ("EMAIL", "xtask@localhost"),
                ("DATE", "@0 +0000"),
            ] {
                git = git.env(format!("GIT_{role}_{field}"), value);
            }
        }
        git
    };
    git().args(["add", "--all"]).capture()?;
    git()
        .args([
            "commit",
            "--no-gpg-sign",
            "--no-verify",
            "--message=Snapshot",
        ])
        .capture()?;

    // Cargo takes the files of a git checkout never to change, and would reuse whatever another
    // commit has left in the target folder.
    let (target, stamp) = (root.join("build"), root.join("built-commit"));
    let commit = git().args(["rev-parse", "HEAD"]).capture()?;
    if !sh.read_file(&stamp).is_ok_and(|built| built == commit) {
        clean_own_crates(&sh, &target)?;
        sh.write_file(stamp, commit)?;
    }

    // Away from the checkout's configuration and without its lock file, as for a user.
    sh.change_dir("/");
    cmd!(sh, "cargo install --git file://{repository} fstrace")
        .args(["--force", "--debug", "--root"])
        .arg(&root)
        .arg("--target-dir")
        .arg(&target)
        .quiet()
        .run()?;
    Ok(root.join("bin/fstrace"))
}

/// Keeps the dependencies, which take longest to build.
fn clean_own_crates(sh: &Shell, target: &Path) -> Result<()> {
    let clean = || cmd!(sh, "cargo clean --package fstrace-common --target-dir");
    clean()
        .arg(target)
        .args(["--package", "fstrace"])
        .capture()?;
    // The build script builds the probes in a target folder of their own.
    clean()
        .arg(target.join("probes"))
        .args(["--package", "fstrace-ebpf", "--profile", "probes"])
        .args(["--target", "bpfel-unknown-none"])
        .capture()?;
    Ok(())
}
