//! Debian's kernels.

use std::{fmt, fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Kernel, KernelName};
use crate::{
    setup::{
        arch::Arch,
        cache_dir,
        debian::{Archive, Suite},
    },
    util::lock,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Series {
    #[value(name = "5.10")]
    V5_10,
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
    /// Whatever Debian's backports have.
    Newest,
    /// 6.12, the first of these with fentry on that processor.
    Arm64,
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl Series {
    pub fn of_release(release: &str) -> Option<Self> {
        let matches = |series: &&Self| release.starts_with(&format!("{series}."));
        Self::value_variants().iter().find(matches).copied()
    }

    pub fn arch(self) -> Arch {
        match self {
            Self::Arm64 => Arch::Aarch64,
            _ => Arch::X86_64,
        }
    }

    fn archive(self) -> Result<Archive> {
        let suite = match self {
            Self::V5_10 => Suite::Bullseye,
            Self::V6_1 | Self::V6_12 | Self::Arm64 => Suite::Bookworm,
            Self::Newest => Suite::TrixieBackports,
        };
        Archive::open(suite, self.arch(), &format!("Linux ({self})"))
    }

    /// The package that depends on the series' newest kernel.
    fn meta_package(self) -> &'static str {
        match self {
            Self::V5_10 | Self::V6_1 | Self::Newest => "linux-image-amd64",
            Self::V6_12 => "linux-image-6.12-amd64",
            Self::Arm64 => "linux-image-6.12-arm64",
        }
    }

    /// Leads to the release that was the newest when it was downloaded.
    fn link(self) -> Result<PathBuf> {
        Ok(cache_dir()?.join(format!("linux-{self}")))
    }

    fn take_turn(self) -> Result<fs::File> {
        lock(&cache_dir()?.join(format!("linux-{self}.lock")))
    }

    pub fn is_cached(self) -> bool {
        self.link().is_ok_and(|link| link.exists())
    }

    /// The cached kernel; the first call downloads the newest.
    pub fn newest(self) -> Result<Kernel> {
        let _turn = self.take_turn()?;
        let link = self.link()?;
        if !link.exists() {
            let (archive, meta) = (self.archive()?, self.meta_package());
            let images = archive.dependencies(meta)?;
            let release = images.iter().find_map(|it| it.strip_prefix("linux-image-"));
            let release = release.with_context(|| format!("{meta} depends on no kernel image"))?;
            unpack(&archive, &self.kernel(release)?)?;
            if link.is_symlink() {
                fs::remove_file(&link)?;
            }
            symlink(release, &link)?;
        }
        self.kernel(&fs::read_link(link)?.to_string_lossy())
    }

    /// This release, as modules built for it need.
    pub fn exactly(self, release: &str) -> Result<Kernel> {
        let _turn = self.take_turn()?;
        let kernel = self.kernel(release)?;
        if !kernel.root.exists() {
            unpack(&self.archive()?, &kernel)?;
        }
        Ok(kernel)
    }

    fn kernel(self, release: &str) -> Result<Kernel> {
        Ok(Kernel {
            name: KernelName::Debian(self),
            release: release.to_owned(),
            root: cache_dir()?.join(release),
        })
    }
}

fn unpack(archive: &Archive, kernel: &Kernel) -> Result<()> {
    if kernel.root.exists() {
        return Ok(());
    }
    let image = format!("linux-image-{}", kernel.release);
    // Newer kernels have their image and their modules in packages of their own.
    let mut parts = archive.dependencies(&image)?;
    parts.retain(|name| name.ends_with(&kernel.release));
    parts.push(image);
    archive.download(&Vec::from_iter(parts.iter().map(String::as_str)))?;
    let unpacked = Kernel {
        root: archive.unpack()?,
        name: kernel.name.clone(),
        release: kernel.release.clone(),
    };
    unpacked.index_modules()?;
    Ok(fs::rename(unpacked.root, &kernel.root)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_belongs_to_one_series() {
        assert_eq!(Series::of_release("6.1.0-59-amd64"), Some(Series::V6_1));
        assert_eq!(
            Series::of_release("6.12.122+deb12-amd64"),
            Some(Series::V6_12)
        );
        assert_eq!(Series::of_release("6.10.3-amd64"), None);
    }
}
