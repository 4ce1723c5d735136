//! Builds with cargo, and gives the paths of the executables.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use crate::{
    setup::{arch::Arch, toolchain},
    util::{setting, shell, workspace},
};

/// Sets up and builds; returns the binary's path.
pub fn fstrace() -> Result<PathBuf> {
    toolchain::for_probes()?;
    executable("fstrace", &["build", "--release", "--package", "fstrace"])
}

/// The binary to test or measure: the one that `FSTRACE_BIN` names, or else a release build.
pub fn fstrace_unless_named() -> Result<PathBuf> {
    match setting("FSTRACE_BIN") {
        Some(named) => Ok(std::path::absolute(named)?),
        None => fstrace(),
    }
}

/// Far quicker to build, and it shares its dependencies with the unit tests.
pub fn unoptimised_fstrace() -> Result<PathBuf> {
    toolchain::for_probes()?;
    executable("fstrace", &["build", "--package", "fstrace"])
}

/// Like [`executable`], but static and optimised, for a guest with another processor.
pub fn foreign(arch: Arch, name: &str, arguments: &[&str]) -> Result<PathBuf> {
    let sh = shell()?;
    sh.change_dir(workspace());
    toolchain::for_target(&sh, arch.triple())?;
    let for_guest = ["--release", "--target", arch.triple()];
    executable(name, &[arguments, &for_guest].concat())
}

/// Runs cargo, and returns where it put the executable of the target `name`.
pub fn executable(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    let sh = shell()?;
    sh.change_dir(workspace());
    let messages = cmd!(
        sh,
        "cargo {arguments...} --message-format json-render-diagnostics"
    )
    .read()?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .with_context(|| format!("cargo built no executable called {name}"))
}
