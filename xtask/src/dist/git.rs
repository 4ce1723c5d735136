//! `cargo install --git`, as the README has it, for the tests.

use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use crate::{
    setup::packages::{self, package},
    util::{Capture, shell, target_dir, workspace},
};

/// Installs the checkout's files as they are now, and returns the binary's path.
pub fn install_from_git() -> Result<PathBuf> {
    packages::install(&[package("git", "git")])?;
    let (sh, target) = (shell()?, target_dir());
    let root = target.join("install");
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

    // Away from the checkout's configuration and without its lock file, as for a user. The debug
    // profile shares the unit tests' dependencies.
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
