//! Kernel source trees that the user has built. They are only read.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::{Kernel, KernelName};
use crate::{
    setup::{cache_dir, packages},
    util::{Capture, fingerprint, lock, setting, shell},
};

pub const SETTING: &str = "FSTRACE_LAB_KERNELS";
const IMAGE: &str = "arch/x86/boot/bzImage";

pub struct SourceTree {
    /// `el8.10` for RHEL's and its rebuilds', and otherwise the version, such as `6.6.30`.
    pub name: String,
    dir: PathBuf,
}

impl SourceTree {
    pub fn all() -> Result<Vec<Self>> {
        let list = setting(SETTING).unwrap_or_default();
        let mut trees = Vec::<Self>::new();
        for dir in env::split_paths(&list).filter(|dir| dir != Path::new("")) {
            let tree = Self::open(&dir).with_context(|| {
                format!("{SETTING}: {} is no kernel source tree", dir.display())
            })?;
            ensure!(
                trees.iter().all(|other| other.name != tree.name),
                "{SETTING} names two trees of {}; leave one out",
                tree.name
            );
            trees.push(tree);
        }
        Ok(trees)
    }

    pub fn named(name: &str) -> Result<Self> {
        let found = Self::all()?.into_iter().find(|tree| tree.name == name);
        found.with_context(|| format!("{SETTING} names no built tree of {name}"))
    }

    fn open(dir: &Path) -> Result<Self> {
        let makefile = fs::read_to_string(dir.join("Makefile"))?;
        let rhel = fs::read_to_string(dir.join("Makefile.rhelver")).unwrap_or_default();
        Ok(Self {
            name: name(&makefile, &rhel).context("its Makefile has no version")?,
            dir: fs::canonicalize(dir)?,
        })
    }

    fn how_to_build(&self) -> String {
        format!("run `make bzImage modules` in {}", self.dir.display())
    }

    /// A file that the build makes.
    fn read(&self, file: &str) -> Result<String> {
        fs::read_to_string(self.dir.join(file)).with_context(|| self.how_to_build())
    }

    pub fn release(&self) -> Result<String> {
        let text = self.read("include/config/kernel.release")?;
        Ok(text.trim().to_owned())
    }

    /// Copies the kernel and its modules into the cache, unless this build of them is there.
    pub fn stage(&self) -> Result<Kernel> {
        let release = self.release()?;
        let listed = self.read("modules.order")?;
        let modules = Vec::from_iter(listed.lines().map(|it| module_path(&self.dir, it)));
        let files = modules.iter().map(|it| self.dir.join(it));
        let build = fingerprint(files.chain([self.dir.join(IMAGE)]));
        let build = build.with_context(|| self.how_to_build())?;

        let cache = cache_dir()?;
        let _turn = lock(&cache.join(format!("linux-{}.lock", self.name)))?;
        let root = cache.join(format!("{}-{build}", self.name));
        let at = |root: &Path| Kernel {
            name: KernelName::Built(self.name.clone()),
            release: release.clone(),
            root: root.to_owned(),
        };
        if !root.exists() {
            let scratch = tempfile::Builder::new()
                .prefix("stage.")
                .tempdir_in(cache)?;
            let unfinished = at(&scratch.path().join("root"));
            self.copy(&modules, &unfinished)?;
            fs::rename(unfinished.root, &root)?;
        }
        Ok(at(&root))
    }

    fn copy(&self, modules: &[PathBuf], to: &Kernel) -> Result<()> {
        packages::install(&[packages::BINUTILS])?;
        let sh = shell()?;
        sh.create_dir(to.root.join("boot"))?;
        sh.copy_file(self.dir.join(IMAGE), to.image())?;
        let home = sh.create_dir(to.modules().join(&to.release))?;
        for module in modules {
            let (from, to) = (self.dir.join(module), home.join("kernel").join(module));
            sh.create_dir(to.parent().unwrap_or(&home))?;
            // Debugging data is most of a module's size. BTF stays.
            cmd!(sh, "objcopy --strip-debug {from} {to}").capture()?;
        }
        // Without these, modprobe fails on what is built in.
        for list in ["modules.builtin", "modules.builtin.modinfo"] {
            if self.dir.join(list).exists() {
                sh.copy_file(self.dir.join(list), &home)?;
            }
        }
        to.index_modules()
    }
}

fn name(makefile: &str, rhel: &str) -> Option<String> {
    let numbers = |text: &str, variables: &[&str]| {
        let value = |variable: &&str| {
            let mut assignments = text.lines().filter_map(|line| line.split_once('='));
            let (_, value) = assignments.find(|(name, _)| name.trim() == *variable)?;
            Some(value.trim().to_owned())
        };
        let values: Option<Vec<_>> = variables.iter().map(value).collect();
        Some(values?.join("."))
    };
    let of_rhel = numbers(rhel, &["RHEL_MAJOR", "RHEL_MINOR"]).map(|it| format!("el{it}"));
    of_rhel.or_else(|| numbers(makefile, &["VERSION", "PATCHLEVEL", "SUBLEVEL"]))
}

/// Where in the tree the module of a line of `modules.order` lies.
fn module_path(tree: &Path, line: &str) -> PathBuf {
    // Newer kernels list the object file, and older ones the path at which it is installed.
    let listed = Path::new(line).with_extension("ko");
    match listed.strip_prefix("kernel") {
        Ok(within) if !tree.join(&listed).exists() => within.to_owned(),
        _ => listed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAKEFILE: &str = "# x\nVERSION = 4\nPATCHLEVEL = 18\nSUBLEVEL = 0\nEXTRAVERSION =\n";

    #[test]
    fn a_tree_is_named_after_its_rhel_or_else_its_version() {
        let rhel = "RHEL_MAJOR = 8\nRHEL_MINOR = 10\nRHEL_RELEASE = 553\n";
        assert_eq!(name(MAKEFILE, rhel).unwrap(), "el8.10");
        assert_eq!(name(MAKEFILE, "").unwrap(), "4.18.0");
        assert_eq!(name("all:\n", ""), None);
    }

    #[test]
    fn modules_are_found_from_each_kind_of_list() {
        let tree = tempfile::tempdir().unwrap();
        fs::create_dir_all(tree.path().join("kernel")).unwrap();
        fs::write(tree.path().join("kernel/configs.ko"), "").unwrap();
        let path = |line| module_path(tree.path(), line);
        for line in [
            "kernel/fs/ceph/ceph.ko",
            "fs/ceph/ceph.ko",
            "fs/ceph/ceph.o",
        ] {
            assert_eq!(path(line), Path::new("fs/ceph/ceph.ko"));
        }
        for line in ["kernel/kernel/configs.ko", "kernel/configs.o"] {
            assert_eq!(path(line), Path::new("kernel/configs.ko"));
        }
    }
}
