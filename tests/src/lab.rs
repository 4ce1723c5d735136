//! The real file system that `cargo xtask lab` has started around this process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};

use crate::{Guard, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fs {
    Gluster,
    Ceph,
    Lustre,
}

impl Fs {
    /// As fstrace spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gluster => "gluster",
            Self::Ceph => "ceph",
            Self::Lustre => "lustre",
        }
    }
}

/// What a test may need of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// A kernel of the lab's own, which has kprobes, and whose clock and settings may be changed.
    Guest,
    /// A client that is not emulated, and so makes thousands of calls a second.
    FullSpeed,
    /// fentry on the functions of the lab's file system, in a kernel that never skips it.
    Fentry,
    /// A kernel that preempts its own code, and then skips the programs of system calls.
    Skips,
    /// A kernel that never skips them.
    ExactSyscalls,
    /// BTF for the module of the lab's file system.
    ModuleBtf,
    /// Probes in the middle of a function, which RHEL 8 refuses past a return.
    InnerProbes,
    /// io_uring, which RHEL 8 lacks.
    IoUring,
    /// Lockdown that can be turned on after booting, which RHEL 8 lacks.
    Lockdown,
    /// A guest that reaches the host's files through virtiofs.
    Virtiofs,
    /// A guest whose kernel has this module, or has it built in.
    Module(&'static str),
    /// A program, of which the arm64 guest has few.
    Program(&'static str),
}

#[derive(Clone, Debug)]
pub struct Lab {
    pub fs: Fs,
    pub mount: PathBuf,
    /// Such as `6.1` or `el8.10`, or `host`.
    pub kernel: String,
    /// Kept after the run, for captures.
    pub out: PathBuf,
    /// `FSTRACE_TEST_SCALE`, by which the load tests multiply their sizes.
    pub scale: u32,
    /// Whether the servers are in another guest, where fstrace cannot read their counters.
    pub has_servers_apart: bool,
    /// For Lustre, a folder with `ptlrpc.btf` and `obdclass.btf`, made from their debugging data.
    pub btf: Option<PathBuf>,
    control: PathBuf,
}

impl Lab {
    pub(crate) fn from_env() -> Result<Option<Self>> {
        let Ok(name) = env::var("FSTRACE_LAB") else {
            return Ok(None);
        };
        let variable = |name| env::var(name).with_context(|| format!("{name} is not set"));
        Ok(Some(Self {
            fs: match name.as_str() {
                "gluster" => Fs::Gluster,
                "ceph" => Fs::Ceph,
                "lustre" => Fs::Lustre,
                _ => bail!("FSTRACE_LAB names an unknown lab: {name}"),
            },
            mount: variable("FSTRACE_LAB_MOUNT")?.into(),
            kernel: variable("FSTRACE_LAB_KERNEL")?,
            out: variable("FSTRACE_LAB_OUT")?.into(),
            has_servers_apart: env::var("FSTRACE_LAB_SERVERS").is_ok_and(|it| it == "apart"),
            btf: env::var_os("FSTRACE_LAB_BTF").map(PathBuf::from),
            control: variable("FSTRACE_LAB_CTL")?.into(),
            scale: env::var("FSTRACE_TEST_SCALE")
                .map_or(Ok(1), |scale| scale.parse())
                .context("FSTRACE_TEST_SCALE is not a whole number")?,
        }))
    }

    /// For helpers that are given none.
    pub fn current() -> Result<Self> {
        Self::from_env()?.context("this is no lab")
    }

    pub fn is_rhel(&self) -> bool {
        self.kernel.starts_with("el")
    }

    pub fn has(&self, feature: Feature) -> bool {
        let guest = self.kernel != "host";
        let module = match self.fs {
            Fs::Gluster => "fuse",
            other => other.name(),
        };
        match feature {
            Feature::Guest => guest,
            Feature::FullSpeed => !guest,
            Feature::InnerProbes | Feature::Lockdown => guest && !self.kernel.starts_with("el8"),
            Feature::IoUring => !self.kernel.starts_with("el8"),
            Feature::Virtiofs => guest && Path::new("/sys/module/virtiofs/initstate").exists(),
            Feature::ModuleBtf => guest && Path::new("/sys/kernel/btf").join(module).exists(),
            Feature::Module(name) => guest && has_module(name),
            Feature::Program(name) => {
                let path = env::var_os("PATH").unwrap_or_default();
                env::split_paths(&path).any(|dir| dir.join(name).is_file())
            }
            Feature::Fentry => self.has(Feature::ModuleBtf) && !preempts(),
            Feature::Skips => guest && preempts(),
            Feature::ExactSyscalls => !self.has(Feature::Skips),
        }
    }

    /// The layer in which the calls on the lab's mount are checked.
    pub fn layer(&self) -> &'static str {
        if self.fs == Fs::Gluster { "fop" } else { "vfs" }
    }

    /// The layer that reports show unless they are told another.
    pub fn top_layer(&self) -> &'static str {
        match self.has(Feature::Guest) {
            true => "vfs",
            false => "fop",
        }
    }

    /// A path on the lab's mount that does not exist yet.
    pub fn path(&self, name: &str) -> PathBuf {
        self.mount.join(unique(name))
    }

    /// A new directory on the lab's mount.
    pub fn dir(&self, name: &str) -> Result<PathBuf> {
        create(self.path(name))
    }

    /// A new directory that anyone may enter, on no traced file system.
    pub fn local_dir(&self, name: &str) -> Result<PathBuf> {
        create(Self::scratch().join(unique(name)))
    }

    pub(crate) fn scratch() -> PathBuf {
        env::temp_dir().join(format!("fstrace-e2e-{}", std::process::id()))
    }

    /// The command that controls the lab, without arguments.
    pub fn control(&self) -> Command {
        Command::new(&self.control)
    }

    pub fn ctl(&self, args: &[&str]) -> Result<String> {
        Process::output(self.control().args(args))
    }

    /// Runs one control command now, and the other when the guard goes.
    pub fn ctl_until(&self, args: &[&str], undo: &[&str]) -> Result<Guard> {
        let mut command = self.control();
        command.args(undo);
        let guard = Guard::new(move || Process::output(&mut command).map(drop));
        self.ctl(args)?;
        Ok(guard)
    }

    /// Stops a server of the Ceph lab: `mds`, `osd0`, `osd1`, `nfs` or `sftp`.
    pub fn stall(&self, daemon: &str) -> Result<Guard> {
        self.ctl_until(&["stop", daemon], &["resume", daemon])
    }

    /// Mounts on a new directory with the control command `BEFORE… DIR AFTER…`.
    pub fn mount_with(&self, before: &[&str], after: &[&str]) -> Result<(PathBuf, Guard)> {
        let dir = self.local_dir("mount")?;
        let guard = Self::unmounting(&dir);
        Process::output(self.control().args(before).arg(&dir).args(after))?;
        Ok((dir, guard))
    }

    /// Mounts the lab's file system once more.
    pub fn mount_again(&self) -> Result<(PathBuf, Guard)> {
        self.mount_with(&["mount"], &[])
    }

    /// Mounts a tmpfs with these options.
    pub fn tmpfs(dir: &Path, options: &str) -> Result<Guard> {
        let flags = MsFlags::empty();
        mount(Some("tmpfs"), dir, Some("tmpfs"), flags, Some(options))?;
        Ok(Self::unmounting(dir))
    }

    /// A guard that unmounts `dir`, unless the test has done so.
    pub fn unmounting(dir: &Path) -> Guard {
        let dir = dir.to_owned();
        Guard::new(move || match umount2(&dir, MntFlags::MNT_DETACH) {
            Ok(()) | Err(Errno::EINVAL) => Ok(()),
            Err(errno) => bail!("cannot unmount {}: {errno}", dir.display()),
        })
    }
}

fn has_module(name: &str) -> bool {
    static LISTS: LazyLock<String> = LazyLock::new(|| {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let dir = Path::new("/lib/modules").join(release.trim());
        let read = |list| fs::read_to_string(dir.join(list)).unwrap_or_default();
        read("modules.dep") + &read("modules.builtin")
    });
    LISTS.contains(&format!("/{name}.ko"))
}

/// Whether the kernel preempts its own code, and so fentry programs.
fn preempts() -> bool {
    let modes = fs::read_to_string("/sys/kernel/debug/sched/preempt").unwrap_or_default();
    modes.contains("(full)") || modes.contains("(lazy)")
}

fn unique(name: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    format!("{name}-{}-{number}", std::process::id())
}

fn create(dir: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(dir)
}
