//! What only some of the end-to-end tests need, got only if one of them is to run.

use std::process::Command;

use anyhow::Result;

use crate::{
    dist,
    setup::packages::{self, Package, package},
};

const OPENSSL: Package = package("openssl", "openssl");

const SLURM: [Package; 4] = [
    package("munge", "munged"),
    package("slurmctld", "slurmctld"),
    package("slurmd", "slurmd"),
    package("slurm-client", "sbatch"),
];

const OF_PACKAGES: [Package; 3] = [
    package("binutils", "readelf"),
    package("qemu-user", "qemu-aarch64"),
    package("strace", "strace"),
];

/// Prepares for the tests with these names, and tells the command that runs them. A test whose
/// needs cannot be met fails by itself, and the others still run.
pub fn provide(names: &[String], tests: &mut Command) {
    for name in names {
        if let Err(error) = provide_for(name, tests) {
            eprintln!("xtask: cannot prepare {name}: {error:#}");
        }
    }
}

fn provide_for(name: &str, tests: &mut Command) -> Result<()> {
    let subject = name.strip_prefix("cluster::").unwrap_or_default();
    match subject.split('_').next() {
        Some("prometheus") => packages::install(&[package("prometheus", "promtool"), OPENSSL])?,
        Some("tls") => packages::install(&[OPENSSL])?,
        Some("slurm") => packages::install(&SLURM)?,
        Some("systemd") => packages::install(&[package("systemd", "systemd-analyze")])?,
        Some("packages") => {
            packages::install(&OF_PACKAGES)?;
            tests.env("FSTRACE_DIST", dist::for_this_machine()?);
        }
        Some("arm64") => {
            packages::install(&OF_PACKAGES)?;
            tests.env("FSTRACE_DIST_ARM64", dist::for_arm64()?);
        }
        Some("cargo") => _ = tests.env("FSTRACE_INSTALLED", dist::install_from_git()?),
        _ => {}
    }
    Ok(())
}
