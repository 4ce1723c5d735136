//! `$FSTRACE_LAB_CTL`: how a command changes the lab that it runs in.

use std::{
    env,
    path::{self, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::Parser;

use super::{
    FileSystem::{Ceph, Gluster, Lustre},
    ceph::{self, Daemon, Request, nfs, sshfs},
    gluster,
    guest::{disk, uptime},
    lustre,
    plan::Plan,
};

/// Changes the lab, and returns when the change is in force.
#[derive(Parser)]
#[command(name = super::CONTROL_PROGRAM)]
enum Verb {
    /// Mount the file system once more, as a separate client
    Mount {
        dir: PathBuf,
        options: Option<String>,
    },
    /// Unmount a folder
    Umount { dir: PathBuf },
    /// Mount a Gluster volume that needs no servers
    MountLocalGluster { dir: PathBuf },
    /// In a guest: make an empty local file system, and mount it
    MountLocal { format: disk::Format, dir: PathBuf },
    /// Gluster: create, start and mount another volume
    Volume {
        name: String,
        dir: PathBuf,
        #[command(flatten)]
        tuning: gluster::Tuning,
    },
    /// Ceph: mount the file system with ceph-fuse
    MountCephFuse { dir: PathBuf },
    /// Ceph: mount the export of the lab's NFS server
    MountNfs {
        version: nfs::Version,
        dir: PathBuf,
        options: Option<String>,
    },
    /// Ceph: mount a folder of the lab's with sshfs
    MountSshfs {
        dir: PathBuf,
        options: Option<String>,
    },
    /// Ceph: freeze a daemon
    Stop { daemon: Daemon },
    /// Ceph: let a frozen daemon go on
    Resume { daemon: Daemon },
    /// Ceph: kill the MDS, and wait until a new one is active
    Restart { daemon: Daemon },
    /// Ceph: delay all that the client sends; 0 ends it
    Delay { ms: u32 },
    /// Ceph: delay what the client sends to one OSD; 0 ends it
    DelayOsd { osd: u8, ms: u32 },
    /// Ceph: add days to the guest's uptime, until the guest ends
    AddUptime { days: u16 },
    /// Ceph: run the `ceph` tool where the servers are, and pass on its output
    #[command(name = "ceph")]
    CephTool { arguments: Vec<String> },
    /// Lustre: delay each packet to OST0001; 0 ends it
    DelayOst { ms: u32 },
    /// Lustre: make a second file system, `other`, with its MDT on one folder, and mount it
    MountOther { dir: PathBuf, mdt_dir: PathBuf },
    /// Lustre: unmount every client and unload the client's module
    Unload,
    /// Lustre: load the client's module again
    Load,
    /// Gluster and Lustre: run a command where the servers are, and pass on its output
    OnServers {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    #[command(hide = true)]
    ObeyClient,
}

pub fn control() -> Result<()> {
    let verb = Verb::parse();
    let program = env::current_exe()?;
    let plan = Plan::load(program.parent().context("the program lies in no lab")?)?;
    match (plan.file_system, verb) {
        (file_system, Verb::Mount { dir, options }) => {
            let (dir, options) = (path::absolute(dir)?, options.as_deref());
            match file_system {
                Gluster => gluster::mount(gluster::DEFAULT_VOLUME, &dir, options),
                Ceph => ceph::client::mount(&dir, options),
                Lustre => lustre::mount(&dir, options),
            }
        }
        (_, Verb::Umount { dir }) => {
            nix::mount::umount(&dir).with_context(|| format!("cannot unmount {}", dir.display()))
        }
        (_, Verb::MountLocalGluster { dir }) => gluster::mount_local(&plan, &path::absolute(dir)?),
        (_, Verb::MountLocal { format, dir }) if plan.kernel.is_some() => {
            disk::mount_new(format, &dir)
        }
        (Gluster, Verb::Volume { name, dir, tuning }) => {
            gluster::add_volume(&plan, &name, &path::absolute(dir)?, &tuning)
        }
        (Gluster, Verb::OnServers { command }) => {
            gluster::run_on_servers(&plan, command)?.pass_on()
        }
        (Ceph, Verb::MountCephFuse { dir }) => ceph::client::mount_fuse(&path::absolute(dir)?),
        (
            Ceph,
            Verb::MountNfs {
                version,
                dir,
                options,
            },
        ) => nfs::mount(version, &dir, options.as_deref()),
        (Ceph, Verb::MountSshfs { dir, options }) => sshfs::mount(&plan, &dir, options.as_deref()),
        (Ceph, Verb::Stop { daemon }) => ceph::client::ask_host(&Request::Stop(daemon)),
        (Ceph, Verb::Resume { daemon }) => ceph::client::ask_host(&Request::Resume(daemon)),
        (Ceph, Verb::Restart { daemon }) => ceph::client::ask_host(&Request::Restart(daemon)),
        (Ceph, Verb::Delay { ms }) => ceph::client::delay(ms),
        (Ceph, Verb::DelayOsd { osd, ms }) => ceph::client::delay_osd(osd, ms),
        (Ceph, Verb::AddUptime { days }) => uptime::add_days(days, |leap| {
            ceph::client::ask_host(&Request::AddUptime(leap))
        }),
        (Ceph, Verb::CephTool { arguments }) => ceph::client::run_tool(arguments),
        (Lustre, Verb::DelayOst { ms }) => lustre::delay_ost(&plan, ms),
        (Lustre, Verb::OnServers { command }) => lustre::remote::run(&plan, &command)?.pass_on(),
        (Lustre, Verb::ObeyClient) => lustre::remote::obey_client(),
        (Lustre, Verb::MountOther { dir, mdt_dir }) => lustre::mount_other(&plan, &dir, &mdt_dir),
        (Lustre, Verb::Unload) => lustre::unload(),
        (Lustre, Verb::Load) => lustre::load(&plan),
        (file_system, _) => {
            bail!("the {file_system} lab cannot do that; --help says which lab can")
        }
    }
}
