//! NFS: Ganesha on the host's side of the link, so that a guest needs only the kernel's client.

use std::{
    fs::{self, File},
    net::TcpStream,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use xshell::cmd;

use super::{PATIENCE, Request, client::ask_host};
use crate::{
    lab::{guest::TAP, plan::Plan},
    util::{Capture, search_path, shell, tail, wait_for},
};

/// Its own, so that tests can tell it from Ceph's servers.
const ADDRESS: &str = "192.0.2.20";
const PORT: u16 = 2049;
const MOUNT_PORT: u16 = 20048;
const EXPORT: &str = "/export";

/// Ganesha serves version 3 only beside an rpcbind, whose socket must not be the machine's own.
const LAUNCH: &str = r#"mount -t tmpfs run /run && mkdir /run/rpcbind && rpcbind &&
    exec ganesha.nfsd -F -L STDOUT -p /run/ganesha.pid -f "$0""#;

#[derive(Clone, Copy, ValueEnum)]
pub enum Version {
    #[value(name = "3")]
    V3,
    #[value(name = "4")]
    V4,
}

/// On the host: starts the server, and returns when it answers.
pub fn serve(plan: &Plan) -> Result<Child> {
    let sh = shell()?;
    cmd!(sh, "ip address replace {ADDRESS}/24 dev {TAP}").capture()?;
    let files = sh.create_dir(plan.dir.join("nfs"))?;
    let settings = include_str!("ganesha.conf")
        .replace("@ADDRESS@", ADDRESS)
        .replace("@PORT@", &PORT.to_string())
        .replace("@MOUNT_PORT@", &MOUNT_PORT.to_string())
        .replace("@EXPORT@", EXPORT)
        .replace("@DIR@", &files.to_string_lossy());
    let (conf, log) = (plan.dir.join("ganesha.conf"), plan.logs().join("nfs.out"));
    fs::write(&conf, settings)?;
    let output = File::create(&log)?;
    let mut server = Command::new("unshare")
        .args(["--mount", "sh", "-c", LAUNCH])
        .arg(conf)
        .env("PATH", search_path())
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .process_group(0)
        .spawn()
        .context("cannot start the NFS server")?;
    wait_for("the NFS server", PATIENCE, || {
        if let Some(status) = server.try_wait()? {
            bail!("the NFS server ended ({status}):\n{}", tail(&log, 10));
        }
        let listens = |&port| TcpStream::connect((ADDRESS, port)).is_ok();
        Ok([PORT, MOUNT_PORT].iter().all(listens))
    })?;
    Ok(server)
}

/// In the guest: mounts the export with a superblock, and so with counters, of its own.
pub fn mount(version: Version, dir: &Path, options: Option<&str>) -> Result<()> {
    let (module, kind, own) = match version {
        Version::V3 => (
            "nfsv3",
            "nfs",
            format!("vers=3,nolock,mountproto=tcp,mountport={MOUNT_PORT}"),
        ),
        // With 4.2, Linux 6.12 sends READ_PLUS, and Ganesha 4.3's answer makes the read fail.
        Version::V4 => ("nfsv4", "nfs4", "vers=4.1".to_owned()),
    };
    let sh = shell()?;
    cmd!(sh, "modprobe {module}").capture()?;
    ask_host(&Request::ServeNfs)?;
    sh.create_dir(dir)?;
    let extra = options.unwrap_or_default();
    let options = format!("addr={ADDRESS},port={PORT},proto=tcp,nosharecache,{own},{extra}");
    // Without mount.nfs, which would want an rpc.statd, and which the arm64 guest lacks.
    cmd!(
        sh,
        "mount -i -t {kind} {ADDRESS}:{EXPORT} {dir} -o {options}"
    )
    .capture()?;
    Ok(())
}
