//! GlusterFS: a client on this machine or in a guest, and a volume without servers.

pub mod servers;

use std::{fs, path::Path, time::Duration};

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use xshell::cmd;

use super::{
    guest::{disk, network},
    namespaces::{SERVER_ADDRESS, SERVER_NAME},
    plan::Plan,
    requests::{self, Outcome},
};
use crate::util::{Capture, shell, wait_for};

pub const DEFAULT_VOLUME: &str = "tv";
const BRICKS: u8 = 3;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
enum Switch {
    On,
    Off,
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
pub struct Tuning {
    #[arg(long)]
    write_behind: Option<Switch>,
    /// Whether the client's daemon answers `stat` from its cache
    #[arg(long)]
    stat_cache: Option<Switch>,
    /// How long the kernel keeps names and attributes
    #[arg(long)]
    cache_seconds: Option<u32>,
    /// Delay each read and write on the bricks
    #[arg(long)]
    delay_ms: Option<u32>,
    /// Delay only this brick
    #[arg(long, requires = "delay_ms", value_parser = clap::value_parser!(u8).range(..i64::from(BRICKS)))]
    brick: Option<u8>,
}

/// What a guest asks of the host.
#[derive(Serialize, Deserialize)]
enum Request {
    CreateVolume(String, Tuning),
    Run(Vec<String>),
}

/// The servers and the client, both on this machine.
pub fn start(plan: &Plan) -> Result<()> {
    let sh = shell()?;
    cmd!(sh, "ip address add {SERVER_ADDRESS}/32 dev lo").capture()?;
    servers::start(plan)?;
    mount(DEFAULT_VOLUME, &plan.mount_point(), None)
}

pub fn start_in_guest(plan: &Plan) -> Result<()> {
    network::join()?;
    requests::forward_tool(plan, "gluster", "on-servers gluster")?;
    let sh = shell()?;
    sh.create_dir("/run/gluster")?;
    cmd!(sh, "modprobe fuse").capture()?;
    mount(DEFAULT_VOLUME, &plan.mount_point(), None)
}

pub fn run_on_servers(plan: &Plan, command: Vec<String>) -> Result<Outcome> {
    match plan.kernel {
        Some(_) => requests::ask(SERVER_ADDRESS, &Request::Run(command)),
        None => Outcome::of(&command),
    }
}

pub fn add_volume(plan: &Plan, name: &str, dir: &Path, tuning: &Tuning) -> Result<()> {
    let request = Request::CreateVolume(name.to_owned(), tuning.clone());
    match plan.kernel {
        Some(_) => requests::ask(SERVER_ADDRESS, &request)?,
        None => servers::create_volume(plan, name, tuning)?,
    }
    let options =
        (tuning.cache_seconds).map(|it| format!("entry-timeout={it},attribute-timeout={it}"));
    mount(name, dir, options.as_deref())
}

pub fn mount(volume: &str, dir: &Path, options: Option<&str>) -> Result<()> {
    fs::create_dir_all(dir)?;
    let sh = shell()?;
    let options = options.map(|options| ["-o", options]).into_iter().flatten();
    cmd!(
        sh,
        "mount -t glusterfs {options...} {SERVER_NAME}:/{volume} {dir}"
    )
    .capture()?;
    // A mount is usable with two bricks, but then the third would miss the first writes.
    wait_for("the client to reach every brick", PATIENCE, || {
        Ok((0..BRICKS).all(|index| {
            let state = dir.join(format!(
                ".meta/graphs/active/{volume}-client-{index}/private"
            ));
            fs::read_to_string(state).is_ok_and(|text| text.contains("connected = 1"))
        }))
    })
}

/// Mounts a volume that the client serves by itself, in any lab.
pub fn mount_local(plan: &Plan, dir: &Path) -> Result<()> {
    let home = tempfile::Builder::new()
        .prefix("local-gluster.")
        .tempdir_in("/run")?
        .keep();
    let sh = shell()?;
    let brick = sh.create_dir(home.join("brick"))?;
    sh.create_dir(dir)?;
    sh.create_dir("/var/log/glusterfs")?;
    sh.create_dir("/run/gluster")?;
    if plan.kernel.is_some() {
        cmd!(sh, "modprobe fuse").capture()?;
        disk::mount_for_brick(&brick)?;
    }
    let data = sh.create_dir(brick.join("data"))?;
    let volfile = format!(
        "volume local-posix\n type storage/posix\n option directory {}\nend-volume\n\
         volume local-locks\n type features/locks\n subvolumes local-posix\nend-volume\n\
         volume local\n type debug/io-stats\n subvolumes local-locks\nend-volume\n",
        data.display()
    );
    fs::write(home.join("local.vol"), volfile)?;
    cmd!(
        sh,
        "glusterfs --volfile-id local --volfile {home}/local.vol {dir}"
    )
    .capture()?;
    Ok(())
}
