//! The Python packages that read what fstrace exports, and Python's linters.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use super::packages::{self, package};
use crate::util::{Capture, shell, target_dir, workspace};

/// Gives the `bin` of an environment with the packages of `tests/tools/requirements.txt`.
pub fn tools() -> Result<PathBuf> {
    let (list, dir) = (
        workspace().join("tests/tools/requirements.txt"),
        target_dir().join("python"),
    );
    let (wanted, installed) = (fs::read(&list)?, dir.join("installed.txt"));
    if fs::read(&installed).ok().as_ref() != Some(&wanted) {
        let sh = shell()?;
        if cmd!(sh, "python3 -c 'import ensurepip'").capture().is_err() {
            // It brings no program, and its files are under the version of Python.
            packages::install(&[package("python3-venv", "/usr/share/doc/python3-venv")])?;
        }
        eprintln!(
            "xtask: installing with pip, into {}: DuckDB, pyarrow and linters",
            dir.display()
        );
        cmd!(sh, "python3 -m venv --clear {dir}").capture()?;
        cmd!(
            sh,
            "{dir}/bin/pip install --only-binary=:all: --requirement {list}"
        )
        .capture()?;
        fs::write(installed, wanted)?;
    }
    Ok(dir.join("bin"))
}
