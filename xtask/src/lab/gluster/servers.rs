//! glusterd and the bricks. They always run on this machine: emulated, a write takes 0.1 s.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use xshell::cmd;

use super::{BRICKS, DEFAULT_VOLUME, PATIENCE, Request, Switch, Tuning};
use crate::{
    lab::{
        guest::network,
        namespaces::{SERVER_ADDRESS, SERVER_NAME, bind, hosts},
        plan::Plan,
        requests::{self, Outcome},
    },
    util::{Capture, shell, wait_for},
};

/// Starts glusterd and the default volume, once this machine has the servers' address.
pub fn start(plan: &Plan) -> Result<()> {
    // glusterd refuses bricks on localhost.
    let file = plan.dir.join("hosts");
    fs::write(&file, hosts())?;
    bind(&file, Path::new("/etc/hosts"))?;
    bind(&plan.dir.join("glusterd"), Path::new("/var/lib/glusterd"))?;
    bind(&plan.logs(), Path::new("/var/log/glusterfs"))?;
    // glusterd's socket lies directly in /run.
    bind(&plan.dir.join("run"), Path::new("/run"))?;

    let sh = shell()?;
    cmd!(sh, "glusterd").capture()?;
    create_volume(plan, DEFAULT_VOLUME, &Tuning::default())
}

/// Starts them on the guest's link, and from then on serves its requests.
pub fn start_for_guest(plan: &Plan) -> Result<()> {
    network::offer([SERVER_ADDRESS.to_owned()])?;
    start(plan)?;
    let plan = plan.clone();
    let server = requests::serve(SERVER_ADDRESS, move |request, asker| match request {
        Request::CreateVolume(name, tuning) => asker.reply(create_volume(&plan, &name, &tuning)),
        // One that waits for frozen bricks must not hold up the one that thaws them.
        Request::Run(command) => drop(thread::spawn(move || asker.reply(Outcome::of(&command)))),
    });
    server.map(drop)
}

/// Creates and starts a volume that keeps three copies.
pub fn create_volume(plan: &Plan, name: &str, tuning: &Tuning) -> Result<()> {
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
    Ok(())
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
