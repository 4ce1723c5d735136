//! Debian's kernels for the guests: downloaded and unpacked, never installed.

use std::{
    env, fmt, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use xshell::cmd;

use super::{
    cache_dir,
    packages::{self, package},
};
use crate::util::{Capture, find_program, lock, setting, shell};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Series {
    #[value(name = "5.10")]
    V5_10,
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V5_10 => "5.10",
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        })
    }
}

impl Series {
    fn of_release(release: &str) -> Option<Self> {
        let matches = |series: &&Self| release.starts_with(&format!("{series}."));
        Self::value_variants().iter().find(matches).copied()
    }

    fn suite(self) -> &'static str {
        match self {
            Self::V5_10 => "bullseye",
            Self::V6_1 | Self::V6_12 => "bookworm",
        }
    }

    /// The package that depends on the series' newest kernel.
    fn meta_package(self) -> &'static str {
        match self {
            Self::V5_10 | Self::V6_1 => "linux-image-amd64",
            Self::V6_12 => "linux-image-6.12-amd64",
        }
    }
}

/// An unpacked kernel, with a static busybox for its initramfs.
#[derive(Serialize, Deserialize)]
pub struct Kernel {
    pub series: Series,
    pub release: String,
    pub root: PathBuf,
}

impl Kernel {
    /// The cached kernel of a series; the first call downloads the newest.
    pub fn of_series(series: Series) -> Result<Self> {
        let cache = cache_dir()?;
        let _turn = lock(&cache.join(format!("linux-{series}.lock")))?;
        let link = cache.join(format!("linux-{series}"));
        if !link.exists() {
            let archive = Archive::open(series)?;
            let release = archive.newest_release(series)?;
            archive.unpack(&release, &cache.join(&release))?;
            if link.is_symlink() {
                fs::remove_file(&link)?;
            }
            symlink(release, &link)?;
        }
        let release = fs::read_link(link)?.to_string_lossy().into_owned();
        Ok(Self {
            series,
            root: cache.join(&release),
            release,
        })
    }

    /// Exactly this release, as modules built for it need.
    pub fn of_release(release: &str) -> Result<Self> {
        let series = Series::of_release(release).with_context(|| {
            format!("the lab has no Linux {release}; it boots Debian's 5.10, 6.1 and 6.12")
        })?;
        let cache = cache_dir()?;
        let _turn = lock(&cache.join(format!("linux-{series}.lock")))?;
        let root = cache.join(release);
        if !root.exists() {
            Archive::open(series)?.unpack(release, &root)?;
        }
        Ok(Self {
            series,
            release: release.to_owned(),
            root,
        })
    }

    pub fn image(&self) -> PathBuf {
        self.root.join(format!("boot/vmlinuz-{}", self.release))
    }

    pub fn modules(&self) -> PathBuf {
        self.root.join("lib/modules")
    }

    pub fn busybox(&self) -> PathBuf {
        self.root.join("bin/busybox")
    }
}

/// Why this machine cannot get a guest's kernel, with the remedy, if that is so.
pub fn obstacle(series: Series) -> Option<anyhow::Error> {
    let cached = cache_dir().is_ok_and(|cache| cache.join(format!("linux-{series}")).exists());
    if cached { None } else { Mirrors::find().err() }
}

/// Where Debian's packages come from.
#[derive(Debug, PartialEq)]
struct Mirrors {
    main: String,
    security: String,
}

impl Mirrors {
    fn find() -> Result<Self> {
        ensure!(
            env::consts::ARCH == "x86_64",
            "the lab's guests need an x86-64 machine"
        );
        ensure!(
            find_program("apt-get").is_some(),
            "the guests' kernels are fetched with apt and dpkg; install both"
        );
        let security = setting("FSTRACE_DEBIAN_SECURITY_MIRROR");
        if let Some(main) = setting("FSTRACE_DEBIAN_MIRROR") {
            return Ok(Self::new(&main, security.as_deref()));
        }
        let sh = shell()?;
        let format = "$(LABEL)|$(REPO_URI)";
        let sources = || cmd!(sh, "apt-get indextargets --format {format}").capture();
        let mut found = Self::from_sources(&sources()?, security.as_deref());
        if found.is_none() {
            // A new machine has no package lists yet.
            packages::update_lists(&sh);
            found = Self::from_sources(&sources()?, security.as_deref());
        }
        found.context(
            "the guests run Debian's kernels, and this machine's apt sources name no Debian \
             mirror; set FSTRACE_DEBIAN_MIRROR to the address of one (it ends in /debian)",
        )
    }

    fn new(main: &str, security: Option<&str>) -> Self {
        let main = main.trim_end_matches('/').to_owned();
        let security = security.map_or(format!("{main}-security"), str::to_owned);
        Self { main, security }
    }

    fn from_sources(sources: &str, security: Option<&str>) -> Option<Self> {
        let labelled = |label| sources.lines().find_map(|line| line.strip_prefix(label));
        Some(Self::new(
            labelled("Debian|")?,
            security.or(labelled("Debian-Security|")),
        ))
    }
}

/// A private apt state for one Debian release; the machine's own is not touched.
struct Archive {
    dir: tempfile::TempDir,
}

impl Archive {
    fn open(series: Series) -> Result<Self> {
        let Mirrors { main, security } = Mirrors::find()?;
        packages::install(&[package("debian-archive-keyring", KEYRING)])?;
        eprintln!(
            "xtask: downloading Debian's Linux {series} into {}",
            cache_dir()?.display()
        );
        let archive = Self {
            dir: tempfile::Builder::new()
                .prefix("download.")
                .tempdir_in(cache_dir()?)?,
        };
        let dir = archive.dir.path();
        // apt downloads as an unprivileged user.
        fs::set_permissions(dir, fs::Permissions::from_mode(0o755))?;
        fs::create_dir_all(dir.join("lists/partial"))?;
        fs::write(dir.join("status"), "")?;

        let suite = series.suite();
        let source = format!("deb [arch=amd64 target=Packages signed-by={KEYRING}]");
        let mut list = format!("{source} {main} {suite} main\n");
        if series != Series::V5_10 {
            list += &format!("{source} {security} {suite}-security main\n");
        }
        fs::write(dir.join("sources.list"), list)?;
        archive
            .apt("apt-get", &["update", "-qq", "--error-on=any"])
            .context(
                "cannot read Debian's package lists; FSTRACE_DEBIAN_MIRROR and \
             FSTRACE_DEBIAN_SECURITY_MIRROR choose other mirrors",
            )?;
        Ok(archive)
    }

    fn apt(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let dir = self.dir.path();
        let sh = shell()?;
        sh.change_dir(dir);
        sh.set_var("LC_ALL", "C");
        cmd!(
            sh,
            "{program} -oDir::Etc::SourceList={dir}/sources.list -oDir::Etc::SourceParts=-"
        )
        .arg(format!("-oDir::State::Lists={}/lists", dir.display()))
        .arg(format!("-oDir::State::Status={}/status", dir.display()))
        .arg(format!("-oDir::Cache={}", dir.display()))
        .arg("-oAPT::Default-Release=")
        .args(arguments)
        .capture()
    }

    fn newest_release(&self, series: Series) -> Result<String> {
        let meta = series.meta_package();
        self.apt("apt-cache", &["depends", meta])?
            .lines()
            .find_map(|line| {
                line.trim()
                    .strip_prefix("Depends: linux-image-")
                    .map(str::to_owned)
            })
            .with_context(|| format!("{meta} depends on no kernel image"))
    }

    fn unpack(&self, release: &str, destination: &Path) -> Result<()> {
        if destination.exists() {
            return Ok(());
        }
        self.apt(
            "apt-get",
            &[
                "download",
                &format!("linux-image-{release}"),
                "busybox-static",
            ],
        )?;
        let sh = shell()?;
        let root = self.dir.path().join("root");
        packages::unpack_all(self.dir.path(), &root)?;
        if !root.join("lib").exists() {
            symlink("usr/lib", root.join("lib"))?;
        }
        cmd!(sh, "depmod --basedir {root} {release}").capture()?;
        Ok(fs::rename(root, destination)?)
    }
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

    #[test]
    fn mirrors_come_from_the_machines_sources() {
        let both =
            "Other|http://x.test/\nDebian-Security|http://s.test/\nDebian|http://m.test/debian/";
        let mirrors = Mirrors::from_sources(both, None).unwrap();
        assert_eq!(
            (&*mirrors.main, &*mirrors.security),
            ("http://m.test/debian", "http://s.test/")
        );
        let main_only = Mirrors::from_sources("Debian|http://m.test/debian/", None).unwrap();
        assert_eq!(main_only.security, "http://m.test/debian-security");
        assert_eq!(
            Mirrors::from_sources("Ubuntu|http://m.test/ubuntu/", None),
            None
        );
    }
}
