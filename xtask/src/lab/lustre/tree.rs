//! An already built Lustre source tree, and what a guest needs from it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::{Side, Staged, btf};
use crate::{
    lab::plan::Plan,
    setup::kernel::Kernel,
    util::{Capture, setting, shell, write_executable},
};

const CLIENT_MODULES: &[&str] = &[
    "libcfs", "lnet", "ksocklnd", "obdclass", "ptlrpc", "fld", "fid", "lmv", "osc", "lov", "mdc",
    "mgc", "lustre",
];
const SERVER_MODULES: &[&str] = &[
    "lfsck",
    "lquota",
    "osd_wbcfs",
    "mgs",
    "mdd",
    "mdt",
    "lod",
    "ofd",
    "osp",
];
/// Those whose BTF the command also gets as files.
const DESCRIBED_MODULES: [&str; 2] = ["obdclass", "ptlrpc"];

/// Each tool, and the folder in which it is built.
const TOOLS: [(&str, &str); 4] = [
    ("lctl", "lustre/utils"),
    ("lfs", "lustre/utils"),
    ("mount.lustre", "lustre/utils"),
    ("lnetctl", "lnet/utils"),
];

pub struct Tree {
    root: PathBuf,
    /// The modules that the guest loads, without those that they depend on.
    wanted: Vec<&'static str>,
    modules: BTreeMap<String, PathBuf>,
    library_dirs: Vec<String>,
}

impl Tree {
    pub fn of(side: Side) -> Result<Self> {
        let variable = side.setting();
        let (advice, wanted) = match side {
            Side::Client => ("a built Lustre tree", CLIENT_MODULES.to_vec()),
            _ => (
                "a Lustre tree built with its servers",
                [CLIENT_MODULES, SERVER_MODULES].concat(),
            ),
        };
        let root = setting(variable).with_context(|| format!("set {variable} to {advice}"))?;
        let root =
            fs::canonicalize(&root).with_context(|| format!("{variable}: cannot open {root}"))?;
        let mut tree = Self {
            root: root.clone(),
            wanted,
            modules: BTreeMap::new(),
            library_dirs: Vec::new(),
        };
        tree.scan(&root)?;
        for &name in &tree.wanted {
            ensure!(
                tree.modules.contains_key(name),
                "{} holds no module {name}; {variable} must name {advice}",
                root.display()
            );
        }
        Ok(tree)
    }

    fn scan(&mut self, dir: &Path) -> Result<()> {
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name == ".libs" {
                self.library_dirs
                    .push(entry.path().to_string_lossy().into_owned());
            } else if let Some(module) = name.strip_suffix(".ko") {
                self.modules.insert(module.replace('-', "_"), entry.path());
            } else if entry.file_type()?.is_dir() && !name.starts_with(['.', '_']) {
                self.scan(&entry.path())?;
            }
        }
        Ok(())
    }

    /// The only kernel that loads these modules.
    pub fn kernel(&self) -> Result<Kernel> {
        Kernel::for_module(&self.modules["lustre"])
    }

    fn module_info(&self, name: &str, field: &str) -> Result<String> {
        let (sh, module) = (shell()?, &self.modules[name]);
        cmd!(sh, "modinfo --field {field} {module}").capture()
    }

    /// Puts the modules and tools into the lab's folder.
    pub fn stage(&self, plan: &Plan) -> Result<()> {
        let sh = shell()?;
        let mut staged = Staged::default();
        for name in &self.wanted {
            self.add_in_load_order(name, &mut staged)?;
        }
        sh.create_dir(Staged::dir(plan).join("bin"))?;
        for name in &staged.modules {
            // Debugging data is most of a module's size, and slow to read from a guest.
            let (from, to) = (&self.modules[name], Staged::module(plan, name));
            cmd!(
                sh,
                "objcopy --strip-debug --remove-section=.BTF {from} {to}"
            )
            .capture()?;
            if let Some(kernel) = plan.kernel.as_ref().filter(|_| plan.module_btf) {
                let types = btf::on_top_of(kernel, from)?;
                cmd!(sh, "objcopy --add-section .BTF={types} {to}").capture()?;
            }
        }
        if plan.side != Side::Servers
            && let Err(error) = self.describe(&super::btf_folder(plan))
        {
            eprintln!("xtask: warning: FSTRACE_LAB_BTF stays unset: {error:#}");
        }
        let bin = Staged::dir(plan).join("bin");
        for (name, dir) in TOOLS {
            write_executable(&bin.join(name), &self.launcher(&self.program(name, dir)?))?;
        }
        // The mount helper takes the file system's type from its own name.
        let for_targets = Staged::dir(plan).join("mount.lustre_tgt");
        symlink(self.program("mount.lustre", "lustre/utils")?, &for_targets)?;
        write_executable(&bin.join("mount.lustre_tgt"), &self.launcher(&for_targets))?;
        staged.save(plan)
    }

    fn describe(&self, dir: &Path) -> Result<()> {
        for name in DESCRIBED_MODULES {
            let types = btf::standalone(&self.modules[name])?;
            fs::create_dir_all(dir)?;
            fs::copy(types, dir.join(format!("{name}.btf")))?;
        }
        Ok(())
    }

    fn add_in_load_order(&self, name: &str, staged: &mut Staged) -> Result<()> {
        let name = name.replace('-', "_");
        if !self.modules.contains_key(&name) {
            staged.stock_modules.insert(name);
        } else if !staged.modules.contains(&name) {
            for needed in self.module_info(&name, "depends")?.split_terminator(',') {
                self.add_in_load_order(needed, staged)?;
            }
            staged.modules.push(name);
        }
        Ok(())
    }

    /// The tool itself: libtool's wrapper around it takes seconds under emulation.
    fn program(&self, name: &str, dir: &str) -> Result<PathBuf> {
        let dir = self.root.join(dir);
        [dir.join(".libs").join(name), dir.join(name)]
            .into_iter()
            .find(|path| path.exists())
            .with_context(|| format!("{name} is not built in {}", dir.display()))
    }

    fn launcher(&self, program: &Path) -> String {
        format!(
            "#!/bin/sh\nLUSTRE={} LD_LIBRARY_PATH={} exec {} \"$@\"\n",
            quote(&self.root.join("lustre").to_string_lossy()),
            quote(&self.library_dirs.join(":")),
            quote(&program.to_string_lossy())
        )
    }
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
