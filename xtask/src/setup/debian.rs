//! Debian's packages for the guests: downloaded and unpacked, never installed.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::{
    arch::Arch,
    cache_dir,
    packages::{self, package},
};
use crate::util::{Capture, find_program, lock, setting, shell};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// One of Debian's releases.
#[derive(Clone, Copy)]
pub enum Suite {
    Bullseye,
    Bookworm,
    Trixie,
    TrixieBackports,
}

impl Suite {
    /// Each as a mirror and a name.
    fn sources(self, mirrors: &Mirrors) -> Vec<String> {
        let Mirrors { main, security } = mirrors;
        match self {
            Self::Bullseye => vec![format!("{main} bullseye")],
            Self::Bookworm => vec![
                format!("{main} bookworm"),
                format!("{security} bookworm-security"),
            ],
            Self::Trixie => vec![format!("{main} trixie")],
            Self::TrixieBackports => vec![format!("{main} trixie-backports")],
        }
    }
}

/// Why this machine cannot download from Debian, with the remedy, if that is so.
pub fn obstacle() -> Option<anyhow::Error> {
    Mirrors::find().err()
}

/// A busybox that needs no library, for an initramfs.
pub fn busybox(arch: Arch) -> Result<PathBuf> {
    let name = format!("busybox-{}", arch.debian());
    let _turn = lock(&cache_dir()?.join(format!("{name}.lock")))?;
    let root = cache_dir()?.join(&name);
    if !root.exists() {
        let archive = Archive::open(Suite::Bookworm, arch, "busybox")?;
        archive.download(&["busybox-static"])?;
        fs::rename(archive.unpack()?, &root)?;
    }
    Ok(root.join("bin/busybox"))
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
pub struct Archive {
    dir: tempfile::TempDir,
    arch: Arch,
}

impl Archive {
    /// `purpose` tells the user what is being downloaded.
    pub fn open(suite: Suite, arch: Arch, purpose: &str) -> Result<Self> {
        let mirrors = Mirrors::find()?;
        packages::install(&[package("debian-archive-keyring", KEYRING)])?;
        eprintln!(
            "xtask: downloading Debian's {purpose} into {}",
            cache_dir()?.display()
        );
        let archive = Self {
            dir: tempfile::Builder::new()
                .prefix("download.")
                .tempdir_in(cache_dir()?)?,
            arch,
        };
        let dir = archive.dir.path();
        // apt downloads as an unprivileged user.
        fs::set_permissions(dir, fs::Permissions::from_mode(0o755))?;
        fs::create_dir_all(dir.join("lists/partial"))?;
        fs::write(dir.join("status"), "")?;

        let arch = arch.debian();
        let line = |source| {
            format!("deb [arch={arch} target=Packages signed-by={KEYRING}] {source} main\n")
        };
        let list: String = suite.sources(&mirrors).into_iter().map(line).collect();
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
        .arg(format!("-oAPT::Architecture={}", self.arch.debian()))
        .arg(format!("-oAPT::Architectures={}", self.arch.debian()))
        .arg("-oAPT::Default-Release=")
        .args(arguments)
        .capture()
    }

    /// The packages that `name` itself depends on.
    pub fn dependencies(&self, name: &str) -> Result<Vec<String>> {
        let listing = self.apt("apt-cache", &["depends", name])?;
        let needed = |line: &str| Some(line.trim().strip_prefix("Depends: ")?.to_owned());
        Ok(listing.lines().filter_map(needed).collect())
    }

    pub fn download(&self, names: &[&str]) -> Result<()> {
        self.apt("apt-get", &[&["download"], names].concat())
            .map(drop)
    }

    /// Also all that they depend on.
    pub fn download_with_dependencies(&self, names: &[&str]) -> Result<()> {
        let here = format!("-oDir::Cache::Archives={}", self.dir.path().display());
        let options = [
            "install",
            "--yes",
            "--download-only",
            "--no-install-recommends",
            &here,
        ];
        self.apt("apt-get", &[&options, names].concat()).map(drop)
    }

    /// Unpacks all that was downloaded. The folder goes with the archive, unless it is moved.
    pub fn unpack(&self) -> Result<PathBuf> {
        let root = self.dir.path().join("root");
        // Some packages use these folders, and others those in /usr.
        for name in ["bin", "sbin", "lib"] {
            let merged = Path::new("usr").join(name);
            fs::create_dir_all(root.join(&merged))?;
            symlink(merged, root.join(name))?;
        }
        let sh = shell()?;
        for file in sh.read_dir(self.dir.path())? {
            if file.extension().is_some_and(|end| end == "deb") {
                // `dpkg-deb --extract` would replace a link to a folder.
                let files = cmd!(sh, "dpkg-deb --fsys-tarfile {file}").output()?.stdout;
                cmd!(sh, "tar --extract --keep-directory-symlink -C {root}")
                    .stdin(files)
                    .capture()?;
            }
        }
        Ok(root)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
