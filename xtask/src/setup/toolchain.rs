//! What building the probes takes: the library's source, and a linker on rustc's LLVM.

use std::{
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::packages::{self, package};
use crate::util::{Capture, find_program, shell, workspace};

const LINKER_VERSION: &str = "0.13.0";

pub fn for_probes() -> Result<()> {
    let sh = shell()?;
    sh.change_dir(workspace());
    let sysroot = PathBuf::from(cmd!(sh, "rustc --print sysroot").capture()?);
    if !sysroot.join("lib/rustlib/src/rust/library").is_dir() {
        add_component(&sh, "rust-src")?;
    }
    let llvm = number_after("LLVM version: ", &cmd!(sh, "rustc -vV").capture()?)
        .context("rustc does not name its LLVM version")?;
    if !linker_suits(&sh, llvm) {
        install_linker(&sh, &sysroot, llvm)?;
        ensure!(
            linker_suits(&sh, llvm),
            "the bpf-linker that was just installed is not the first on PATH; put cargo's bin \
             folder at the front of PATH"
        );
    }
    Ok(())
}

pub fn for_linting(sh: &Shell) -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if cmd!(sh, "cargo {subcommand} --version").capture().is_err() {
            add_component(sh, component)?;
        }
    }
    packages::install(&[package("shellcheck", "shellcheck")])
}

/// The standard library for another target.
pub fn for_target(sh: &Shell, triple: &str) -> Result<()> {
    // `.cargo/config.toml` has it compile the C in TLS for every static binary.
    packages::install(&[package("clang", "clang")])?;
    let library = cmd!(sh, "rustc --print target-libdir --target {triple}").capture()?;
    if Path::new(&library).is_dir() {
        return Ok(());
    }
    add_component(sh, &format!("rust-std-{triple}"))
}

fn add_component(sh: &Shell, name: &str) -> Result<()> {
    ensure!(
        find_program("rustup").is_some(),
        "Rust's {name} is missing; install it from where this rustc came, or use rustup"
    );
    eprintln!("xtask: installing with rustup: {name}");
    cmd!(sh, "rustup component add {name}").capture().map(drop)
}

/// An older LLVM cannot read what rustc writes. One that is linked statically has to be trusted.
fn linker_suits(sh: &Shell, llvm: u32) -> bool {
    let Some(linker) = find_program("bpf-linker") else {
        return false;
    };
    let libraries = cmd!(sh, "ldd {linker}").capture().unwrap_or_default();
    let linked = number_after("libLLVM.so.", &libraries).or(number_after("libLLVM-", &libraries));
    cmd!(sh, "{linker} --version").capture().is_ok() && linked.is_none_or(|linked| linked >= llvm)
}

fn install_linker(sh: &Shell, sysroot: &Path, llvm: u32) -> Result<()> {
    let links = sh.create_temp_dir()?;
    // rustup's compilers bring their LLVM as a library, which few distributions have so new.
    let prefix = if let Some(library) = bundled_llvm(sh, sysroot) {
        symlink(library, links.path().join("libLLVM.so"))?;
        sysroot.to_owned()
    } else {
        let prefix = format!("/usr/lib/llvm-{llvm}");
        let (name, library) = (
            format!("llvm-{llvm}-dev"),
            format!("{prefix}/lib/libLLVM.so"),
        );
        packages::install(&[package(&name, &library)])?;
        prefix.into()
    };
    eprintln!("xtask: installing with cargo: bpf-linker {LINKER_VERSION} (a few minutes)");
    let feature = format!("llvm-{llvm}");
    cmd!(
        sh,
        "cargo install bpf-linker@{LINKER_VERSION} --locked --force --no-default-features"
    )
    .args(["--features", &feature])
    .env("LLVM_PREFIX", prefix)
    .env("LIBRARY_PATH", links.path())
    .capture()
    .map(drop)
}

fn bundled_llvm(sh: &Shell, sysroot: &Path) -> Option<PathBuf> {
    let is_llvm = |name: &str| name.starts_with("libLLVM.so.") && name.contains("-rust-");
    let files = sh.read_dir(sysroot.join("lib")).ok()?;
    files.into_iter().find(|file| {
        file.file_name()
            .and_then(|name| name.to_str())
            .is_some_and(is_llvm)
    })
}

fn number_after(prefix: &str, text: &str) -> Option<u32> {
    let (_, rest) = text.split_once(prefix)?;
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
