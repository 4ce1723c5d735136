//! What only some of the end-to-end tests need, got only if one of them is to run.

use std::{collections::BTreeSet, process::Command};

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
    let in_cluster = names.iter().filter_map(|it| it.strip_prefix("cluster::"));
    for subject in BTreeSet::from_iter(in_cluster.filter_map(|it| it.split('_').next())) {
        if let Err(error) = provide_for(subject, tests) {
            eprintln!("xtask: cannot prepare the tests of {subject}: {error:#}");
        }
    }
}

/// `subject` is the first word of a test's name.
fn provide_for(subject: &str, tests: &mut Command) -> Result<()> {
    match subject {
        "prometheus" => packages::install(&[package("prometheus", "promtool"), OPENSSL])?,
        "tls" => packages::install(&[OPENSSL])?,
        "slurm" => packages::install(&SLURM)?,
        "systemd" => packages::install(&[package("systemd", "systemd-analyze")])?,
        "packages" => {
            packages::install(&OF_PACKAGES)?;
            tests.env("FSTRACE_DIST", dist::for_this_machine()?);
        }
        "arm64" => {
            packages::install(&OF_PACKAGES)?;
            tests.env("FSTRACE_DIST_ARM64", dist::for_arm64()?);
        }
        "cargo" => _ = tests.env("FSTRACE_INSTALLED", dist::install_from_git()?),
        _ => {}
    }
    Ok(())
}
