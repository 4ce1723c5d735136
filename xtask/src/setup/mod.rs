//! Gets what a command needs and the machine lacks.

pub mod arch;
pub mod debian;
pub mod kernel;
pub mod packages;
pub mod page;
pub mod python;
pub mod qemu;
mod services;
pub mod toolchain;
pub mod userland;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

use crate::util::setting;

/// Where downloads are kept, for all checkouts together.
pub fn cache_dir() -> Result<PathBuf> {
    let dir = setting("FSTRACE_LAB_CACHE").unwrap_or("/var/cache/fstrace-lab".into());
    fs::create_dir_all(&dir)
        .with_context(|| format!("cannot create {dir}; set FSTRACE_LAB_CACHE to another folder"))?;
    Ok(fs::canonicalize(dir)?)
}
