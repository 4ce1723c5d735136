//! The guests' kernels: Debian's, and those that the user has built.

mod built;
mod packaged;
mod vmlinux;

use std::{
    convert::Infallible,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use xshell::cmd;

use self::built::SourceTree;
pub use self::packaged::Series;
use super::{arch::Arch, debian};
use crate::util::{Capture, shell};

/// What `--kernel` takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KernelName {
    Debian(Series),
    /// One of the trees in `FSTRACE_LAB_KERNELS`.
    Built(String),
}

impl KernelName {
    pub const DEFAULT: Self = Self::Debian(Series::V6_1);

    /// Debian's, and those of the trees that are named.
    pub fn all() -> Result<Vec<Self>> {
        let debian = Series::value_variants().iter().copied().map(Self::Debian);
        let built = SourceTree::all()?.into_iter();
        Ok(debian.chain(built.map(|it| Self::Built(it.name))).collect())
    }

    pub fn arch(&self) -> Arch {
        match self {
            Self::Debian(series) => series.arch(),
            Self::Built(_) => Arch::X86_64,
        }
    }

    /// Fails, with the choices, unless it is one of `known`.
    pub fn check(&self, known: &[Self]) -> Result<()> {
        let choices = Vec::from_iter(known.iter().map(Self::to_string)).join(", ");
        ensure!(
            known.contains(self),
            "the lab has no kernel {self}; choose from {choices}, or add its built tree to {}",
            built::SETTING
        );
        Ok(())
    }

    /// Why this machine cannot get the kernel, with the remedy, if that is so.
    pub fn obstacle(&self) -> Option<anyhow::Error> {
        match self {
            Self::Debian(series) if series.is_cached() => None,
            Self::Debian(_) => debian::obstacle(),
            Self::Built(name) => SourceTree::named(name).err().or_else(debian::obstacle),
        }
    }
}

impl FromStr for KernelName {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        let series = Series::from_str(name, false);
        Ok(series.map_or(Self::Built(name.to_owned()), Self::Debian))
    }
}

impl fmt::Display for KernelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Debian(series) => series.fmt(f),
            Self::Built(name) => name.fmt(f),
        }
    }
}

/// How a guest reaches the host's files.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    NineP,
    /// RHEL has only this.
    Virtiofs,
}

impl Sharing {
    pub fn modules(self) -> &'static [&'static str] {
        match self {
            Self::NineP => &["9pnet_virtio", "9p"],
            Self::Virtiofs => &["virtiofs"],
        }
    }
}

/// A kernel and its modules in the cache, laid out as if installed under `root`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kernel {
    pub name: KernelName,
    pub release: String,
    pub root: PathBuf,
}

impl Kernel {
    pub fn named(name: &KernelName) -> Result<Self> {
        match name {
            KernelName::Debian(series) => series.newest(),
            KernelName::Built(tree) => {
                name.check(&KernelName::all()?)?;
                SourceTree::named(tree)?.stage()
            }
        }
    }

    pub fn arch(&self) -> Arch {
        self.name.arch()
    }

    /// The only kernel that loads this module.
    pub fn for_module(module: &Path) -> Result<Self> {
        let sh = shell()?;
        let field = |name| cmd!(sh, "modinfo --field {name} {module}").capture();
        let (magic, rhel) = (field("vermagic")?, field("rhelversion")?);
        let release = magic.split(' ').next().unwrap_or_default();
        // Unless the builder adds to it, all the trees of one major RHEL have the same release.
        let fits = |tree: &SourceTree| {
            tree.release().is_ok_and(|it| it == release)
                && (rhel.is_empty() || tree.name == format!("el{rhel}"))
        };
        if let Some(tree) = SourceTree::all()?.into_iter().find(fits) {
            return tree.stage();
        }
        let series = Series::of_release(release).with_context(|| {
            format!(
                "{} was built for Linux {release}, which is not Debian's 5.10, 6.1 or 6.12; add \
                 that kernel's tree to {}",
                module.display(),
                built::SETTING
            )
        })?;
        series.exactly(release)
    }

    pub fn image(&self) -> PathBuf {
        // Newer packages leave it to their scripts to copy it to /boot.
        let beside_modules = self.modules().join(&self.release).join("vmlinuz");
        match beside_modules.exists() {
            true => beside_modules,
            false => self.root.join(format!("boot/vmlinuz-{}", self.release)),
        }
    }

    pub fn modules(&self) -> PathBuf {
        self.root.join("lib/modules")
    }

    /// 9p where there is a choice: it needs no daemon, and keeps FUSE to what is being tested.
    pub fn sharing(&self) -> Result<Sharing> {
        let (sh, Self { root, release, .. }) = (shell()?, self);
        let modules = Sharing::NineP.modules();
        let found = cmd!(
            sh,
            "modprobe -C /dev/null -d {root} -S {release} --show-depends -a {modules...}"
        );
        Ok(match found.capture() {
            Ok(_) => Sharing::NineP,
            Err(_) => Sharing::Virtiofs,
        })
    }

    /// Writes the index that modprobe needs.
    fn index_modules(&self) -> Result<()> {
        let (sh, Self { root, release, .. }) = (shell()?, self);
        cmd!(sh, "depmod --basedir {root} {release}").capture()?;
        Ok(())
    }
}
