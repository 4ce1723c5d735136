//! The formatter and the linters, with warnings denied.

use anyhow::{Result, ensure};
use xshell::cmd;

use crate::{
    setup::{page, python, toolchain},
    util::{Capture, shell, workspace},
};

pub fn run() -> Result<()> {
    let sh = shell()?;
    sh.change_dir(workspace());
    toolchain::for_probes()?;
    toolchain::for_linting(&sh)?;
    let (page, python) = (page::tools()?, python::tools()?);

    let scripts = cmd!(
        sh,
        "find . ( -name target -o -name node_modules ) -prune -o ( -name *.sh -o -path ./.ci/run ) -print"
    )
    .capture()?;
    let scripts = scripts.lines();
    let checks = [
        cmd!(sh, "cargo fmt --all --check"),
        // `--all-targets` leaves out a test that `cargo test` does not run by default.
        cmd!(
            sh,
            "cargo clippy --workspace --all-targets --test lab -- -D warnings"
        ),
        cmd!(
            sh,
            "cargo clippy --package fstrace-ebpf --features probes,diagnostics"
        )
        .args([
            "--target",
            "bpfel-unknown-none",
            "-Zbuild-std=core",
            "--",
            "-D",
            "warnings",
        ])
        .env("RUSTC_BOOTSTRAP", "1"),
        cmd!(sh, "shellcheck {scripts...}"),
        cmd!(sh, "npm --prefix {page} run --silent lint"),
        cmd!(sh, "{python}/ruff format --no-cache --check tests/tools"),
        cmd!(sh, "{python}/ruff check --no-cache tests/tools"),
        cmd!(
            sh,
            "{python}/mypy --strict --cache-dir {python}/../mypy tests/tools"
        ),
    ];
    let failed: Vec<String> = checks
        .iter()
        .filter(|check| check.run().is_err())
        .map(|check| format!("\n  {check}"))
        .collect();
    ensure!(failed.is_empty(), "these checks failed:{}", failed.concat());
    Ok(())
}
