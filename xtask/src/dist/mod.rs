//! The release's files: a static binary with its manual and service, packed three ways.

mod git;
mod notices;
mod pack;
mod tree;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use xshell::{Shell, cmd};

pub use self::git::install_from_git;
use crate::{
    setup::{
        packages::{self, package},
        toolchain,
    },
    util::{shell, target_dir, workspace},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Args)]
pub struct Options {
    /// Build for these architectures [default: all]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Arch {
    #[value(name = "x86_64", alias = "amd64")]
    X86_64,
    #[value(alias = "arm64")]
    Aarch64,
}

impl Arch {
    fn of_this_machine() -> Result<Self> {
        let known = Self::from_str(env::consts::ARCH, false).ok();
        known.context("fstrace is built on and for x86_64 and aarch64 only")
    }

    fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    fn debian(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    fn triple(self) -> String {
        format!("{}-unknown-linux-musl", self.name())
    }
}

pub fn run(options: &Options) -> Result<()> {
    let all = Some(&options.arch[..]).filter(|all| !all.is_empty());
    for &arch in all.unwrap_or(Arch::value_variants()) {
        for file in make(arch)? {
            println!("{}", file.display());
        }
    }
    Ok(())
}

/// Returns the paths of the files, joined as in `PATH`.
pub fn for_this_machine() -> Result<std::ffi::OsString> {
    Ok(env::join_paths(make(Arch::of_this_machine()?)?)?)
}

/// Like [`for_this_machine`].
pub fn for_arm64() -> Result<std::ffi::OsString> {
    Ok(env::join_paths(make(Arch::Aarch64)?)?)
}

fn make(arch: Arch) -> Result<[PathBuf; 3]> {
    toolchain::for_probes()?;
    packages::install(&[
        package("dpkg", "dpkg-deb"),
        package("rpm", "rpmbuild"),
        package("xz-utils", "xz"),
    ])?;
    let sh = shell()?;
    sh.change_dir(workspace());
    let runnable = binary(&sh, Arch::of_this_machine()?)?;
    let stage = sh.create_temp_dir()?;
    let usr = stage.path().join("root/usr");
    tree::lay_out(&sh, &usr, &binary(&sh, arch)?, &runnable, &arch.triple())?;
    let packer = pack::Packer {
        sh: &sh,
        arch,
        stage: stage.path(),
        out: &sh.create_dir(target_dir().join("dist"))?,
    };
    Ok([packer.tarball()?, packer.rpm()?, packer.deb()?])
}

fn binary(sh: &Shell, arch: Arch) -> Result<PathBuf> {
    let triple = arch.triple();
    toolchain::for_target(sh, &triple)?;
    let mut cargo = cmd!(sh, "cargo rustc --release --locked --target {triple}")
        .args(["--package", "fstrace", "--bin", "fstrace"])
        .args(["--", "-Cstrip=symbols"]);
    if arch != Arch::of_this_machine()? {
        // No C library of this machine is linked, so the linker that rustc brings is enough.
        cargo = cargo.arg("-Clinker=rust-lld");
    }
    cargo.quiet().run()?;
    Ok(target_dir().join(Path::new(&triple).join("release/fstrace")))
}
