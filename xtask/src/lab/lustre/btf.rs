//! Makes a module's BTF from its debugging data. That is slow, so the results are cached.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use xshell::cmd;

use crate::{
    setup::{cache_dir, kernel::Kernel},
    util::{Capture, fingerprint, lock, shell},
};

/// All of the module's types, as a user would make them from its debug package.
pub fn standalone(module: &Path) -> Result<PathBuf> {
    encode(module, None)
}

/// Only the types that the kernel lacks, as the kernel wants them in a module that it loads.
pub fn on_top_of(kernel: &Kernel, module: &Path) -> Result<PathBuf> {
    encode(module, Some(kernel))
}

fn encode(module: &Path, base: Option<&Kernel>) -> Result<PathBuf> {
    let sh = shell()?;
    let dir = sh.create_dir(cache_dir()?.join("module-btf"))?;
    let _turn = lock(&dir.join("lock"))?;
    let base = base.map(Kernel::vmlinux).transpose()?;
    let path = dir.join(fingerprint(
        base.iter().cloned().chain([module.to_owned()]),
    )?);
    if !path.exists() {
        let unfinished = dir.join("unfinished");
        let base = base.iter().map(|it| format!("--btf_base={}", it.display()));
        cmd!(
            sh,
            "pahole --btf_encode_detached={unfinished} {base...} {module}"
        )
        .capture()
        .with_context(|| format!("{} must be built with debugging data", module.display()))?;
        fs::rename(unfinished, &path)?;
    }
    Ok(path)
}
