//! Packs the staged files with each format's own tool.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use super::{Arch, VERSION};
use crate::util::{Capture, write_executable};

const SUMMARY: &str = "Latency of Lustre and other network file systems by process and job";
const DESCRIPTION: &str = "Times every file operation of a node's clients with eBPF.";
const AFTER_INSTALL: &str = include_str!("../../../packaging/after-install.sh");
const BEFORE_REMOVAL: &str = include_str!("../../../packaging/before-removal.sh");

pub struct Packer<'a> {
    pub sh: &'a Shell,
    pub arch: Arch,
    /// Holds the files under `root/usr`.
    pub stage: &'a Path,
    pub out: &'a Path,
}

impl Packer<'_> {
    pub fn tarball(&self) -> Result<PathBuf> {
        let name = format!("fstrace-{VERSION}-{}", self.arch.name());
        let (file, root) = (self.out.join(format!("{name}.tar.gz")), self.root());
        cmd!(
            self.sh,
            "tar --create --gzip --file {file} --directory {root} --sort=name"
        )
        .args(["--owner=root:0", "--group=root:0"])
        .args([&format!("--transform=s,^usr,{name},"), "usr"])
        .capture()?;
        Ok(file)
    }

    pub fn rpm(&self) -> Result<PathBuf> {
        let (top, root, arch) = (self.stage.join("rpm"), self.root(), self.arch.name());
        let (spec, name) = (top.join("spec"), format!("fstrace-{VERSION}-1.{arch}.rpm"));
        let (licence, root) = (env!("CARGO_PKG_LICENSE"), root.display());
        let files = cmd!(self.sh, "find").arg(self.root());
        let files = files.args(["-type", "f", "-printf", "/%P\n"]);
        let files = files.args(["-o", "-path", "*/fstrace*", "-printf", "%%dir /%P\n"]);
        let files = files.capture()?;
        // The format, compression and digests are those that RHEL 8 reads, whatever this rpm's
        // defaults are. Nothing is done to the binary, which may be of another architecture.
        let text = format!(
            "%define _rpmformat 4\n%define _binary_filedigest_algorithm 8\n\
             %define _binary_payload w9.gzdio\n%define __os_install_post %{{nil}}\n\
             %define _build_id_links none\n%define debug_package %{{nil}}\n\
             Name: fstrace\nVersion: {VERSION}\nRelease: 1\nSummary: {SUMMARY}\n\
             License: {licence}\nAutoReqProv: no\n%description\n{DESCRIPTION}\n\
             %install\ncp -a '{root}/usr' %{{buildroot}}\n\
             %post\n{AFTER_INSTALL}%preun\n{BEFORE_REMOVAL}%files\n{files}\n"
        );
        self.sh.write_file(&spec, text)?;
        let (top, out) = (top.display(), self.out.display());
        let definitions = [
            format!("--define=_topdir {top}"),
            format!("--define=_dbpath {top}/db"),
            format!("--define=_rpmdir {out}"),
            format!("--define=_rpmfilename {name}"),
        ];
        cmd!(
            self.sh,
            "rpmbuild -bb --target {arch}-linux {definitions...} {spec}"
        )
        .capture()?;
        Ok(self.out.join(name))
    }

    /// The last, as it adds to the staged files.
    pub fn deb(self) -> Result<PathBuf> {
        let (root, arch) = (self.root(), self.arch.debian());
        // Debian's zsh does not look where the others' does.
        let zsh = root.join("usr/share/zsh");
        std::fs::rename(zsh.join("site-functions"), zsh.join("vendor-completions"))?;
        let size = cmd!(self.sh, "du -sk {root}").capture()?;
        let size = size.split_whitespace().next().unwrap_or_default();
        let control = root.join("DEBIAN");
        let text = format!(
            "Package: fstrace\nVersion: {VERSION}\nArchitecture: {arch}\n\
             Maintainer: The fstrace project\nInstalled-Size: {size}\nSection: admin\n\
             Priority: optional\nDescription: {SUMMARY}\n {DESCRIPTION}\n"
        );
        self.sh.write_file(control.join("control"), text)?;
        write_executable(&control.join("postinst"), AFTER_INSTALL)?;
        write_executable(&control.join("prerm"), BEFORE_REMOVAL)?;
        cmd!(self.sh, "chmod 755 {control}").capture()?;
        let file = self.out.join(format!("fstrace_{VERSION}_{arch}.deb"));
        cmd!(
            self.sh,
            "dpkg-deb --root-owner-group -Zgzip --build {root} {file}"
        )
        .capture()?;
        Ok(file)
    }

    fn root(&self) -> PathBuf {
        self.stage.join("root")
    }
}
