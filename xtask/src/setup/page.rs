//! The tools that check the HTML page.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use super::packages::{self, package};
use crate::util::{Capture, shell, workspace};

/// Gives the page's folder, with the npm packages that its lock file names.
pub fn tools() -> Result<PathBuf> {
    packages::install(&[package("nodejs", "node"), package("npm", "npm")])?;
    let dir = workspace().join("fstrace/page");
    let wanted = fs::read(dir.join("package-lock.json"))?;
    let installed = dir.join("node_modules/.installed-lock.json");
    if fs::read(&installed).ok().as_ref() != Some(&wanted) {
        eprintln!("xtask: installing with npm: the page's linters and browser driver");
        let sh = shell()?;
        sh.change_dir(&dir);
        cmd!(sh, "npm ci --ignore-scripts --no-audit --no-fund").capture()?;
        fs::write(installed, wanted)?;
    }
    Ok(dir)
}
