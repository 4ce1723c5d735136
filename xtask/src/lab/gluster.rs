//! GlusterFS: a real cluster, on this machine or in a guest, and a volume without servers.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, sethostname},
};
use xshell::cmd;

use super::{
    namespaces::{SERVER_ADDRESS, SERVER_NAME, bind},
    plan::Plan,
};
use crate::util::{Capture, shell, wait_for};

pub const DEFAULT_VOLUME: &str = "tv";
const BRICKS: u8 = 3;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Args, Default)]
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

pub fn start(plan: &Plan) -> Result<()> {
    let sh = shell()?;
    cmd!(sh, "ip address add {SERVER_ADDRESS}/32 dev lo").capture()?;
    // glusterd refuses bricks on localhost.
    let hosts = plan.dir.join("hosts");
    fs::write(
        &hosts,
        format!("127.0.0.1 localhost\n{SERVER_ADDRESS} {SERVER_NAME}\n"),
    )?;
    bind(&hosts, Path::new("/etc/hosts"))?;
    bind(&plan.dir.join("glusterd"), Path::new("/var/lib/glusterd"))?;
    bind(&plan.logs(), Path::new("/var/log/glusterfs"))?;
    // glusterd's socket lies directly in /run.
    bind(&plan.dir.join("run"), Path::new("/run"))?;

    cmd!(sh, "glusterd").capture()?;
    add_volume(
        plan,
        DEFAULT_VOLUME,
        &plan.mount_point(),
        &Tuning::default(),
    )
}

/// The same cluster, all within a guest.
pub fn start_in_guest(plan: &Plan) -> Result<()> {
    sethostname(SERVER_NAME)?;
    mount_disk(&plan.dir.join("disk"), &plan.dir.join("bricks"))?;
    start(plan)
}

/// A guest's own files lack the extended attributes and the direct I/O that bricks need.
fn mount_disk(image: &Path, dir: &Path) -> Result<()> {
    let sh = shell()?;
    sh.create_dir(dir)?;
    fs::File::create(image)?.set_len(4 << 30)?;
    cmd!(sh, "modprobe -a fuse loop ext4").capture()?;
    cmd!(sh, "mkfs.ext4 -q -O ^has_journal -N 131072 {image}").capture()?;
    // The image lies in memory, which `discard` gives back.
    cmd!(sh, "mount -t ext4 -o loop,discard {image} {dir}").capture()?;
    Ok(())
}

/// Creates, starts and mounts a volume that keeps three copies.
pub fn add_volume(plan: &Plan, name: &str, dir: &Path, tuning: &Tuning) -> Result<()> {
    let home = plan.dir.join("bricks").join(name);
    fs::create_dir_all(&home)?;
    let bricks: Vec<String> = (0..BRICKS)
        .map(|index| format!("{SERVER_NAME}:{}/b{index}", home.display()))
        .collect();
    let sh = shell()?;
    let volume = || cmd!(sh, "gluster --mode=script volume");
    volume()
        .args(["create", name, "replica", "3"])
        .args(bricks)
        .arg("force")
        .capture()?;

    let set = |option: &str, value: &str| volume().args(["set", name, option, value]).capture();
    // It makes calls of its own, such as a mkdir soon after the start, which the bricks count too.
    set("cluster.self-heal-daemon", "off")?;
    if tuning.write_behind == Some(Switch::Off) {
        set("performance.write-behind", "off")?;
    }
    if tuning.stat_cache == Some(Switch::Off) {
        set("performance.stat-prefetch", "off")?;
    }
    // A running brick ignores these.
    if let Some(ms) = tuning.delay_ms {
        set("debug.delay-gen", "posix")?;
        set("delay-gen.delay-percentage", "100")?;
        set(
            "delay-gen.delay-duration",
            &(u64::from(ms) * 1000).to_string(),
        )?;
        set("delay-gen.enable", "read,write")?;
    }
    volume().args(["start", name]).capture()?;
    if let Some(slow) = tuning.brick {
        for index in (0..BRICKS).filter(|&index| index != slow) {
            end_without_delay(name, index)?;
        }
        volume().args(["start", name, "force"]).capture()?;
    }
    let options =
        (tuning.cache_seconds).map(|it| format!("entry-timeout={it},attribute-timeout={it}"));
    mount(name, dir, options.as_deref())
}

/// Options hold for a whole volume, so one brick's are changed in its volfile while it is down.
fn end_without_delay(volume: &str, brick: u8) -> Result<()> {
    let volfile = find_file(
        &format!("/var/lib/glusterd/vols/{volume}"),
        &format!("-b{brick}.vol"),
    )?;
    let text = fs::read_to_string(&volfile)?;
    fs::write(
        volfile,
        text.replace("delay-percentage 100", "delay-percentage 0"),
    )?;

    let pid_file = find_file(
        &format!("/run/gluster/vols/{volume}"),
        &format!("-b{brick}.pid"),
    )?;
    let pid = Pid::from_raw(fs::read_to_string(pid_file)?.trim().parse()?);
    kill(pid, Signal::SIGTERM)?;
    wait_for("a brick to end", PATIENCE, || Ok(kill(pid, None).is_err()))
}

fn find_file(dir: &str, ending: &str) -> Result<PathBuf> {
    let files = shell()?.read_dir(dir)?;
    let found = files
        .into_iter()
        .find(|file| file.to_string_lossy().ends_with(ending));
    found.with_context(|| format!("no file in {dir} ends in {ending}"))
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

/// Mounts a volume that the client serves by itself: glusterd is slow under emulation.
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
        mount_disk(&home.join("disk"), &brick)?;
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
