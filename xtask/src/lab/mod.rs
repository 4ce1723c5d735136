//! Real file systems, made for one command and then taken away.
//!
//! A run is a chain of processes. The caller's xtask writes a [`Plan`] and starts the keeper,
//! which starts the host stage in private namespaces. That runs the command itself, or boots a
//! guest whose stage does. The first two each clean up if the other is killed.

mod ceph;
mod control;
mod gluster;
mod guest;
mod lustre;
mod namespaces;
mod plan;
mod requests;
mod supervise;

pub use self::plan::results_folder;
use std::{
    ffi::OsString,
    fmt, fs,
    path::PathBuf,
    process::{Command, ExitCode},
};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use self::plan::Plan;
pub use self::{
    control::control,
    lustre::{SERVERS_APART, SERVERS_SETTING, Variant},
};
use crate::{
    setup::{
        kernel::{Kernel, KernelName},
        packages,
    },
    util::require_root,
};

/// Under this name xtask is the program that `FSTRACE_LAB_CTL` names.
pub const CONTROL_PROGRAM: &str = "lab-ctl";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum FileSystem {
    /// Three bricks and a client, in private namespaces
    Gluster,
    /// A monitor, a manager, an MDS and two OSDs, with the client in a guest
    Ceph,
    /// An MDT, two OSTs and a client in a guest, from the tree that FSTRACE_LAB_LUSTRE names
    Lustre,
}

impl fmt::Display for FileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gluster => "gluster",
            Self::Ceph => "ceph",
            Self::Lustre => "lustre",
        })
    }
}

#[derive(Args)]
pub struct Options {
    file_system: FileSystem,
    /// The guest's Linux: 5.10, 6.1, 6.12, newest, arm64, or a tree of FSTRACE_LAB_KERNELS such as
    /// el8.10 [default: 6.1 for ceph, and no guest for gluster]
    #[arg(long)]
    kernel: Option<KernelName>,
    /// Which of Lustre's labs [default: plain]
    #[arg(long)]
    variant: Option<Variant>,
    #[command(flatten)]
    machine: guest::Machine,
    /// What to run, as root, in the current directory
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Installs and downloads what a lab needs, and returns its guest's kernel if it has a guest.
fn prepare(options: &Options) -> Result<Option<Kernel>> {
    require_root("the lab")?;
    let (is_lustre, name) = (options.file_system == FileSystem::Lustre, &options.kernel);
    ensure!(
        !is_lustre || name.is_none(),
        "leave out --kernel: lustre runs on the one that it was built for"
    );
    ensure!(
        is_lustre || options.variant.is_none(),
        "leave out --variant, which is for lustre"
    );
    match (options.file_system, name) {
        (FileSystem::Gluster, None) => packages::install(packages::GLUSTER).map(|()| None),
        (FileSystem::Gluster, Some(name)) => {
            packages::install(&[packages::GUEST, packages::GLUSTER].concat())?;
            Kernel::named(name).map(Some)
        }
        (FileSystem::Ceph, name) => {
            packages::install(&[packages::GUEST, packages::CEPH, packages::BESIDE_CEPH].concat())?;
            Kernel::named(name.as_ref().unwrap_or(&KernelName::DEFAULT)).map(Some)
        }
        (FileSystem::Lustre, _) => lustre::prepare(options.variant.unwrap_or_default()).map(Some),
    }
}

pub fn run(options: Options) -> Result<ExitCode> {
    let kernel = prepare(&options)?;
    if let Some(kernel) = &kernel {
        guest::prepare(kernel)?;
    }
    let plan = Plan::create(options, kernel)?;
    supervise::start_keeper(&plan)
}

/// One of the labs that the other commands run things in.
#[derive(Clone, PartialEq)]
pub enum Lab {
    Gluster,
    GlusterGuest(KernelName),
    Ceph(KernelName),
    Lustre(Variant),
}

impl Lab {
    pub fn file_system(&self) -> FileSystem {
        match self {
            Self::Gluster | Self::GlusterGuest(_) => FileSystem::Gluster,
            Self::Ceph(_) => FileSystem::Ceph,
            Self::Lustre(_) => FileSystem::Lustre,
        }
    }

    /// The guest's, where it is chosen by name.
    pub fn kernel(&self) -> Option<&KernelName> {
        match self {
            Self::GlusterGuest(kernel) | Self::Ceph(kernel) => Some(kernel),
            Self::Gluster | Self::Lustre(_) => None,
        }
    }

    /// `xtask lab … --`, to which the caller adds what to run.
    pub fn command(&self, options: &[&str]) -> Command {
        // By this name, even if cargo has replaced the file meanwhile.
        let mut command = Command::new("/proc/self/exe");
        command.arg("lab").arg(self.file_system().to_string());
        if let Some(kernel) = self.kernel() {
            command.args(["--kernel", &kernel.to_string()]);
        }
        if let Self::Lustre(variant) = self {
            command.args(["--variant", variant.name()]);
        }
        command.args(options).arg("--");
        command
    }
}

impl fmt::Display for Lab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file_system = self.file_system();
        match self {
            Self::Gluster | Self::Lustre(Variant::Plain) => file_system.fmt(f),
            Self::GlusterGuest(kernel) | Self::Ceph(kernel) => write!(f, "{file_system} {kernel}"),
            Self::Lustre(variant) => write!(f, "{file_system} {}", variant.name()),
        }
    }
}

/// The later links of the chain; each is given the lab's folder.
#[derive(Subcommand)]
pub enum Stage {
    Keeper { dir: PathBuf },
    Host { dir: PathBuf },
    Guest { dir: PathBuf },
}

impl Stage {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Keeper { dir } => supervise::keep(&Plan::load(&dir)?),
            Self::Host { dir } => host(&Plan::load(&dir)?),
            Self::Guest { dir } => guest::inside::run(&Plan::load(&dir)?),
        }
    }
}

fn host(plan: &Plan) -> Result<ExitCode> {
    namespaces::enter()?;
    fs::create_dir(plan.logs())?;
    let outcome = match plan.file_system {
        FileSystem::Gluster if plan.kernel.is_some() => {
            gluster::servers::start_for_guest(plan).and_then(|()| guest::run(plan))
        }
        FileSystem::Gluster => gluster::start(plan).and_then(|()| supervise::run_command(plan)),
        FileSystem::Ceph => ceph::cluster::start(plan).and_then(|()| guest::run(plan)),
        FileSystem::Lustre => lustre::run(plan),
    };
    if !matches!(outcome, Ok(0)) {
        match plan.keep_logs() {
            Ok(kept) => eprintln!("xtask: the lab's logs are in {}", kept.display()),
            Err(error) => eprintln!("xtask: cannot keep the lab's logs: {error:#}"),
        }
    }
    outcome.map(ExitCode::from)
}
