//! Builds the probes, so that the objects in the binary cannot go stale.
//!
//! `cargo install` reads no configuration from the repository, so all that it takes is here.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const TARGET: &str = "bpfel-unknown-none";

fn main() -> Result<()> {
    for sources in ["../fstrace-ebpf", "../fstrace-common"] {
        println!("cargo::rerun-if-changed={sources}");
    }
    check_tools()?;
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    build(&out, "probes", "probes.o")?;
    build(&out, "probes,diagnostics", "probes-diagnostics.o")
}

fn check_tools() -> Result<()> {
    const REMEDY: &str = "`cargo xtask build` installs it; the README says how to do so by hand";
    let linker = Command::new("bpf-linker")
        .arg("--version")
        .stdout(Stdio::null())
        .status();
    ensure!(
        linker.is_ok_and(|status| status.success()),
        "bpf-linker does not run: {REMEDY}"
    );
    let rustc = env::var_os("RUSTC").context("RUSTC is not set")?;
    let sysroot = Command::new(rustc)
        .args(["--print", "sysroot"])
        .output()?
        .stdout;
    let sources = Path::new(str::from_utf8(&sysroot)?.trim()).join("lib/rustlib/src/rust/library");
    ensure!(
        sources.is_dir(),
        "the rust-src component is missing: {REMEDY}"
    );
    Ok(())
}

fn build(out: &Path, features: &str, name: &str) -> Result<()> {
    // The outer cargo has locked its own folder. This one is beside it, shared by all profiles
    // and architectures.
    let triple = env::var("TARGET").context("TARGET is not set")?;
    let mut above = out.ancestors().skip(4);
    let target_dir = above.find(|dir| !dir.ends_with(&triple));
    let target_dir = target_dir.unwrap_or(out).join("probes");
    let flags = [
        // The probes take their registers' places from the loader, so any architecture will do.
        "--cfg=bpf_target_arch=\"x86_64\"",
        // Verifiers before Linux 5.7 lose track of 32-bit arithmetic.
        "-Ctarget-cpu=v2",
        // Otherwise clearing or moving a struct calls a function that goes byte by byte.
        "-Clink-arg=--disable-expand-memcpy-in-order",
    ];
    let status = Command::new(env::var_os("CARGO").context("CARGO is not set")?)
        .args([
            "build",
            "--quiet",
            "--package",
            "fstrace-ebpf",
            "--profile",
            "probes",
        ])
        .args([
            "--features",
            features,
            "--target",
            TARGET,
            "-Zbuild-std=core",
            "--target-dir",
        ])
        .arg(&target_dir)
        // Lets the stable compiler build `core` for a target that has no prebuilt one.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CARGO_INCREMENTAL", "0")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .context("cannot run cargo to build the probes")?;
    ensure!(
        status.success(),
        "the probes did not build; cargo's messages are above"
    );
    fs::copy(
        target_dir.join(TARGET).join("probes/fstrace-ebpf"),
        out.join(name),
    )?;
    Ok(())
}
