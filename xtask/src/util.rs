//! Small helpers for paths, programs and waiting.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::ExitStatus,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::geteuid;
use xshell::{Cmd, Shell};

/// `cargo run` sets `CARGO_MANIFEST_DIR` anew, which stays right when a checkout is moved. This
/// takes its place for xtask and its children.
const OWN_FOLDER: &str = "XTASK_FOLDER";

/// Drops the variables by which `cargo run` describes xtask. Some build scripts watch those, so a
/// cargo that inherits them rebuilds what a plain `cargo build` has built.
///
/// # Safety
///
/// No other thread may be running.
pub unsafe fn forget_own_package() {
    let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_"];
    for (name, value) in env::vars_os() {
        let is_of_package = |prefix: &&str| name.to_string_lossy().starts_with(prefix);
        // SAFETY: the caller has no other thread.
        unsafe {
            if name == "CARGO_MANIFEST_DIR" {
                env::set_var(OWN_FOLDER, value);
            }
            if prefixes.iter().any(is_of_package) {
                env::remove_var(name);
            }
        }
    }
}

/// The top of the checkout.
pub fn workspace() -> PathBuf {
    let manifest = env::var_os(OWN_FOLDER).unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let mut path = PathBuf::from(manifest);
    path.pop();
    path
}

pub fn target_dir() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// A setting from the environment; an empty one counts as unset.
pub fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The caller's `PATH` and then the system's folders, which `su` and cron leave out.
pub fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or("/usr/local/bin".into());
    path.push(":/usr/sbin:/usr/bin:/sbin:/bin");
    path
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&search_path())
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

pub fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.set_var("PATH", search_path());
    Ok(shell)
}

pub trait Capture {
    /// Runs silently and returns standard output; a failure quotes all that the program said.
    fn capture(self) -> Result<String>;
}

impl Capture for Cmd<'_> {
    fn capture(self) -> Result<String> {
        let line = self.to_string();
        let output = self.ignore_status().output()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{line}` failed ({}): {}",
            output.status,
            format!("{stdout}{stderr}").trim()
        );
        Ok(stdout.trim().to_owned())
    }
}

pub fn require_root(purpose: &str) -> Result<()> {
    ensure!(
        geteuid().is_root(),
        "{purpose} needs root; run this again as root"
    );
    Ok(())
}

/// Polls until `ready` holds.
pub fn wait_for(
    what: &str,
    limit: Duration,
    mut ready: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    while !ready()? {
        if start.elapsed() > limit {
            bail!("gave up waiting for {what} after {} s", limit.as_secs());
        }
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

/// The status as a shell reports it.
pub fn status_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}

/// Takes turns with other xtask processes until the file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
    file.lock()?;
    Ok(file)
}

/// Names a cache entry, which is made anew when one of these files changes.
pub fn fingerprint(files: impl IntoIterator<Item = PathBuf>) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    for file in files {
        let changed = fs::metadata(&file).and_then(|it| it.modified());
        let changed = changed.with_context(|| format!("cannot find {}", file.display()))?;
        (file, changed).hash(&mut hasher);
    }
    Ok(format!("{:016x}", hasher.finish()))
}

pub fn write_executable(path: &Path, text: &str) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(fs::set_permissions(
        path,
        fs::Permissions::from_mode(0o755),
    )?)
}

/// The last lines of a log, or nothing if it cannot be read.
pub fn tail(path: &Path, count: usize) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
