//! The Ceph daemons, on the host's side of the guest's link.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::{
        signal::{Signal, kill},
        wait::waitpid,
    },
    unistd::Pid,
};
use serde_json::Value;
use xshell::cmd;

use super::{Daemon, OSDS, PATIENCE, Request, nfs, osd_address, sshfs};
use crate::{
    lab::{
        guest::network,
        namespaces::SERVER_ADDRESS,
        plan::Plan,
        requests::{self, Asker},
    },
    util::{Capture, search_path, shell, wait_for},
};

struct Cluster {
    plan: Plan,
    daemons: HashMap<Daemon, Child>,
    sftp: Option<sshfs::Servers>,
}

/// Brings the file system up, and from then on serves the guest's requests.
pub fn start(plan: &Plan) -> Result<()> {
    let sh = shell()?;
    let addresses = (0..OSDS).map(osd_address);
    network::offer(addresses.chain([SERVER_ADDRESS.to_owned()]))?;

    let (conf, data) = (plan.ceph_conf(), plan.dir.join("ceph"));
    for daemon in ["mon.a", "mgr.a", "mds.a", "osd.0", "osd.1"] {
        sh.create_dir(data.join(daemon))?;
    }
    let fsid = uuid()?;
    let settings = include_str!("ceph.conf")
        .replace("@FSID@", &fsid)
        .replace("@DIR@", &plan.dir.to_string_lossy())
        .replace("@SERVER@", SERVER_ADDRESS)
        .replace("@OSD0@", &osd_address(0))
        .replace("@OSD1@", &osd_address(1));
    fs::write(&conf, settings)?;
    let mut cluster = Cluster {
        plan: plan.clone(),
        daemons: HashMap::new(),
        sftp: None,
    };

    let monitor = format!("[v2:{SERVER_ADDRESS}:3300,v1:{SERVER_ADDRESS}:6789]");
    cmd!(
        sh,
        "monmaptool -c {conf} --create --fsid {fsid} --addv a {monitor} {data}/monmap"
    )
    .capture()?;
    cmd!(sh, "ceph-mon -c {conf} --mkfs -i a --monmap {data}/monmap").capture()?;
    // These two are ended with everything else in the lab.
    drop(cluster.spawn("mon", "a")?);
    drop(cluster.spawn("mgr", "a")?);
    for (id, daemon) in [("0", Daemon::Osd0), ("1", Daemon::Osd1)] {
        let uuid = uuid()?;
        cluster.ceph(&["osd", "new", &uuid, id])?;
        cmd!(sh, "ceph-osd -c {conf} --mkfs -i {id} --osd-uuid {uuid}").capture()?;
        cluster.launch(daemon)?;
    }
    cluster.launch(Daemon::Mds)?;
    // Before there are pools, so that their placement groups never have to move.
    cluster.wait_until("the OSDs", |status| status["osdmap"]["num_up_osds"] == OSDS)?;
    cluster.ceph(&["osd", "pool", "create", "cephfs_metadata", "8"])?;
    cluster.ceph(&["osd", "pool", "create", "cephfs_data", "16"])?;
    cluster.ceph(&["fs", "new", "cephfs", "cephfs_metadata", "cephfs_data"])?;
    // A busy emulated client must not be evicted.
    cluster.ceph(&["fs", "set", "cephfs", "session_timeout", "300"])?;
    cluster.wait_until("the MDS", |status| active_mds(status).is_some())?;

    let obey = move |request, asker| cluster.obey(request, asker);
    requests::serve(SERVER_ADDRESS, obey).map(drop)
}

impl Cluster {
    fn spawn(&self, kind: &str, id: &str) -> Result<Child> {
        let log = File::create(self.plan.logs().join(format!("{kind}.{id}.out")))?;
        Command::new(format!("ceph-{kind}"))
            .args(["--foreground", "-i", id, "-c"])
            .arg(self.plan.ceph_conf())
            .env("PATH", search_path())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start ceph-{kind}"))
    }

    fn launch(&mut self, daemon: Daemon) -> Result<()> {
        let child = match daemon {
            Daemon::Mds => self.spawn("mds", "a"),
            Daemon::Osd0 => self.spawn("osd", "0"),
            Daemon::Osd1 => self.spawn("osd", "1"),
            Daemon::Nfs => nfs::serve(&self.plan),
            Daemon::Sftp => bail!("an SFTP server starts with its mount"),
        }?;
        self.daemons.insert(daemon, child);
        Ok(())
    }

    fn ceph(&self, arguments: &[&str]) -> Result<String> {
        run_tool(&self.plan.ceph_conf(), arguments)
    }

    fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(
            &self.ceph(&["status", "--format", "json"])?,
        )?)
    }

    fn wait_until(&mut self, what: &str, ready: impl Fn(&Value) -> bool) -> Result<()> {
        wait_for(what, PATIENCE, || {
            for child in self.daemons.values_mut() {
                if let Some(status) = child.try_wait()? {
                    bail!("a daemon ended ({status})");
                }
            }
            Ok(ready(&self.status()?))
        })
    }

    fn obey(&mut self, request: Request, asker: Asker) {
        let done = match request {
            Request::RunTool(arguments) => {
                // The tool waits for a frozen daemon, and must not hold up the request to thaw it.
                let conf = self.plan.ceph_conf();
                thread::spawn(move || asker.reply(run_tool(&conf, &arguments)));
                return;
            }
            Request::Stop(daemon) => self.pids(daemon).and_then(freeze),
            Request::Resume(daemon) => self.pids(daemon).and_then(thaw),
            Request::Restart(daemon) => self.restart(daemon),
            Request::AddUptime(leap) => leap.make(),
            Request::ServeNfs if self.daemons.contains_key(&Daemon::Nfs) => Ok(()),
            Request::ServeNfs => self.launch(Daemon::Nfs),
            Request::ServeSftp if self.sftp.is_some() => Ok(()),
            Request::ServeSftp => sshfs::Servers::listen(&self.plan).map(|it| self.sftp = Some(it)),
        };
        asker.reply(done.map(|()| String::new()));
    }

    fn pids(&self, daemon: Daemon) -> Result<Vec<Pid>> {
        let ids = match (daemon, &self.sftp) {
            (Daemon::Sftp, Some(servers)) => servers.pids(),
            _ => Vec::from_iter(self.daemons.get(&daemon).map(Child::id)),
        };
        ensure!(
            !ids.is_empty(),
            "that server runs only for a mount; make one first"
        );
        let pids = ids.into_iter().map(|id| Pid::from_raw(id.cast_signed()));
        Ok(pids.collect())
    }

    fn restart(&mut self, daemon: Daemon) -> Result<()> {
        ensure!(
            daemon == Daemon::Mds,
            "only the MDS restarts: OSDs keep their data in memory"
        );
        let old = active_mds(&self.status()?);
        for pid in self.pids(daemon)? {
            kill(pid, Signal::SIGKILL)?;
            waitpid(pid, None)?;
        }
        self.launch(daemon)?;
        self.wait_until("the new MDS", |status| {
            active_mds(status).is_some_and(|new| Some(new) != old)
        })
    }
}

fn run_tool(conf: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
    let sh = shell()?;
    cmd!(sh, "ceph -c {conf} --connect-timeout 120 {arguments...}").capture()
}

fn freeze(pids: Vec<Pid>) -> Result<()> {
    pids.into_iter().try_for_each(|pid| {
        kill(pid, Signal::SIGSTOP)?;
        wait_for("the daemon to stop", PATIENCE, || {
            let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
            Ok(status.contains("State:\tT"))
        })
    })
}

fn thaw(pids: Vec<Pid>) -> Result<()> {
    let mut pids = pids.into_iter();
    Ok(pids.try_for_each(|pid| kill(pid, Signal::SIGCONT))?)
}

/// The id of the active MDS, which changes when it restarts.
fn active_mds(status: &Value) -> Option<u64> {
    let rank = &status["fsmap"]["by_rank"][0];
    rank["gid"]
        .as_u64()
        .filter(|_| rank["status"] == "up:active")
}

fn uuid() -> Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/uuid")?
        .trim()
        .to_owned())
}
