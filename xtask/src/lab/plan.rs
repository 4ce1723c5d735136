//! What every stage of one lab knows, kept in the lab's own folder.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use xshell::cmd;

use super::{
    CONTROL_PROGRAM, FileSystem, Options,
    guest::Machine,
    lustre::{self, Side},
};
use crate::{
    build,
    setup::{arch::Arch, kernel::Kernel},
    util::{Capture, search_path, setting, shell, target_dir},
};

/// The xtask that runs beside the command, on the guest's processor. `init.sh` names it too.
const GUEST_PROGRAM: &str = "guest-xtask";

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub file_system: FileSystem,
    /// The guest's; none where the command runs natively.
    pub kernel: Option<Kernel>,
    pub machine: Machine,
    /// For Lustre, which of its parts the guest has.
    pub side: Side,
    /// Whether Lustre's modules get BTF.
    pub module_btf: bool,
    /// Private to this lab, and removed with it.
    pub dir: PathBuf,
    /// Writable from the guest, and kept.
    pub out: PathBuf,
    pub command: Vec<OsString>,
    working_dir: PathBuf,
    /// The caller's variables that reach a guest.
    passed_on: Vec<(OsString, OsString)>,
}

impl Plan {
    pub fn create(options: Options, kernel: Option<Kernel>) -> Result<Self> {
        let out = results_folder();
        fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
        // Bricks need extended attributes and direct I/O, which /tmp may lack.
        let dir = tempfile::Builder::new()
            .prefix("fstrace-lab.")
            .tempdir_in("/var/tmp")?;
        // Commands reach the mount as other users too.
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o755))?;

        let is_passed_on = |(name, _): &(OsString, OsString)| {
            let name = name.to_string_lossy();
            name.starts_with("FSTRACE_") || name.starts_with("RUST_") || name == "HOME"
        };
        let mut passed_on: Vec<_> = env::vars_os().filter(is_passed_on).collect();
        let arch = kernel.as_ref().map_or(Arch::X86_64, Kernel::arch);
        let (path, for_guest) = match arch {
            Arch::X86_64 => (search_path(), None),
            // The caller's own programs do not run there.
            other => {
                let xtask = build::foreign(other, "xtask", &["build", "--package", "xtask"])?;
                ("/usr/sbin:/usr/bin".into(), Some(xtask))
            }
        };
        passed_on.push(("PATH".into(), path));
        let plan = Self {
            file_system: options.file_system,
            kernel,
            machine: options.machine,
            side: match options.variant {
                Some(lustre::Variant::Client) => Side::Client,
                _ => Side::Both,
            },
            module_btf: options.variant == Some(lustre::Variant::Btf),
            dir: dir.path().to_owned(),
            out: fs::canonicalize(out)?,
            command: options.command,
            working_dir: env::current_dir()?,
            passed_on,
        };
        // A copy, so that rebuilding xtask does not disturb a running lab.
        fs::copy("/proc/self/exe", plan.xtask())?;
        match for_guest {
            Some(xtask) => drop(fs::copy(xtask, plan.dir.join(GUEST_PROGRAM))?),
            None => fs::hard_link(plan.xtask(), plan.dir.join(GUEST_PROGRAM))?,
        }
        plan.save()?;
        drop(dir.keep());
        Ok(plan)
    }

    /// A lab within this one, for a second guest that has Lustre's servers.
    pub fn for_servers(&self, kernel: Kernel) -> Result<Self> {
        let dir = self.dir.join("servers");
        let plan = Self {
            kernel: Some(kernel),
            machine: Machine::for_servers(),
            side: Side::Servers,
            command: vec![dir.join(CONTROL_PROGRAM).into(), "obey-client".into()],
            dir,
            ..self.clone()
        };
        fs::create_dir(&plan.dir)?;
        // There they are kept with the client's.
        fs::create_dir(self.logs().join("servers"))?;
        symlink(self.logs().join("servers"), plan.logs())?;
        fs::hard_link(self.xtask(), plan.dir.join(GUEST_PROGRAM))?;
        plan.save()?;
        Ok(plan)
    }

    fn save(&self) -> Result<()> {
        symlink(GUEST_PROGRAM, self.dir.join(CONTROL_PROGRAM))?;
        let file = self.dir.join("plan.json");
        fs::write(&file, "")?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600))?;
        Ok(fs::write(file, serde_json::to_vec(self)?)?)
    }

    pub fn load(dir: &Path) -> Result<Self> {
        let text = fs::read(dir.join("plan.json"))
            .with_context(|| format!("cannot read the lab in {}", dir.display()))?;
        Ok(serde_json::from_slice(&text)?)
    }

    pub fn xtask(&self) -> PathBuf {
        self.dir.join("xtask")
    }

    pub fn logs(&self) -> PathBuf {
        self.dir.join("logs")
    }

    pub fn ceph_conf(&self) -> PathBuf {
        self.dir.join("ceph.conf")
    }

    pub fn mount_point(&self) -> PathBuf {
        match self.kernel {
            Some(_) => format!("/mnt/{}", self.file_system).into(),
            None => self.dir.join("mnt"),
        }
    }

    /// Copies the logs to where they outlive the lab, over those of the last failure.
    pub fn keep_logs(&self) -> Result<PathBuf> {
        let kept = self
            .out
            .join(format!("logs-{}-{}", self.file_system, self.kernel_name()));
        let (sh, logs) = (shell()?, self.logs());
        sh.remove_path(&kept)?;
        cmd!(sh, "cp -rT {logs} {kept}").capture()?;
        Ok(kept)
    }

    /// The caller's command, with the lab described in its environment.
    pub fn user_command(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .current_dir(&self.working_dir)
            .envs(self.passed_on.iter().map(|(name, value)| (name, value)))
            .env("FSTRACE_LAB", self.file_system.to_string())
            .env("FSTRACE_LAB_MOUNT", self.mount_point())
            .env("FSTRACE_LAB_KERNEL", self.kernel_name())
            .env("FSTRACE_LAB_OUT", &self.out)
            .env("FSTRACE_LAB_CTL", self.dir.join(CONTROL_PROGRAM));
        if self.file_system == FileSystem::Ceph {
            command.env("CEPH_CONF", self.ceph_conf());
        }
        if self.side == Side::Client {
            command.env(lustre::SERVERS_SETTING, lustre::SERVERS_APART);
        }
        if lustre::btf_folder(self).exists() {
            command.env("FSTRACE_LAB_BTF", lustre::btf_folder(self));
        }
        command
    }

    pub fn cannot_run(&self) -> String {
        format!("cannot run {}", self.command[0].display())
    }

    fn kernel_name(&self) -> String {
        self.kernel
            .as_ref()
            .map_or("host".into(), |kernel| kernel.name.to_string())
    }
}

/// Where labs leave what the host is to keep.
pub fn results_folder() -> PathBuf {
    setting("FSTRACE_LAB_OUT").map_or(target_dir().join("lab/out"), PathBuf::from)
}
