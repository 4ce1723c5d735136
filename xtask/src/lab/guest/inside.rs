//! The guest's stage: finishes booting, mounts the file system and runs the command.

use std::{
    fs::{self, File},
    io::{self, PipeReader, Read},
    os::unix::fs::symlink,
    path::Path,
    process::{ExitCode, Stdio},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{
    sys::resource::{Resource, setrlimit},
    unistd::sethostname,
};
use xshell::cmd;

use super::{channel::Message, shares};
use crate::{
    lab::{
        FileSystem, ceph, gluster, lustre,
        namespaces::{bind, hosts, mount_virtual},
        plan::Plan,
    },
    util::{Capture, shell, status_code, wait_for},
};

#[derive(Clone)]
struct Host(Arc<Mutex<File>>);

impl Host {
    fn connect() -> Result<Self> {
        let mut port = None;
        wait_for("the port to the host", Duration::from_secs(60), || {
            let mut devices = fs::read_dir("/dev")?.flatten();
            port = devices.find(|device| device.file_name().to_string_lossy().starts_with("vport"));
            Ok(port.is_some())
        })?;
        let port = File::options()
            .write(true)
            .open(port.context("no port")?.path())?;
        Ok(Self(Arc::new(Mutex::new(port))))
    }

    fn send(&self, message: &Message) -> io::Result<()> {
        message.write_to(&*self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn relay(&self, mut pipe: PipeReader, wrap: fn(Vec<u8>) -> Message) {
        let mut buffer = [0; 16384];
        while let Ok(length @ 1..) = pipe.read(&mut buffer)
            && self.send(&wrap(buffer[..length].to_vec())).is_ok()
        {}
    }
}

pub fn run(plan: &Plan) -> Result<ExitCode> {
    mount_system()?;
    let host = Host::connect()?;
    let code = match prepare(plan).and_then(|()| run_command(plan, &host)) {
        Ok(code) => code,
        Err(error) => {
            let text = format!("xtask: in the guest: {error:#}\n");
            host.send(&Message::Stderr(text.into_bytes()))?;
            1
        }
    };
    host.send(&Message::Exit(code))?;
    // The host ends the guest; shutting down could wait for ever on a file system left hanging.
    loop {
        thread::park();
    }
}

fn mount_system() -> Result<()> {
    for (kind, target, options) in [
        ("proc", "/proc", ""),
        ("sysfs", "/sys", ""),
        ("devtmpfs", "/dev", ""),
        ("devpts", "/dev/pts", "ptmxmode=666"),
        ("tmpfs", "/dev/shm", ""),
        ("tmpfs", "/run", "mode=755"),
        ("tmpfs", "/run/lock", ""),
        ("cgroup2", "/sys/fs/cgroup", ""),
        ("debugfs", "/sys/kernel/debug", ""),
    ] {
        mount_virtual(kind, kind, Path::new(target), options)?;
    }
    symlink("/proc/self/fd", "/dev/fd")?;
    for (descriptor, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
        symlink(
            format!("/proc/self/fd/{descriptor}"),
            format!("/dev/{name}"),
        )?;
    }
    Ok(())
}

fn prepare(plan: &Plan) -> Result<()> {
    let kernel = plan.kernel.as_ref().context("this lab has no guest")?;
    bind(&kernel.modules(), Path::new("/lib/modules"))?;
    // Not a new tmpfs, which would hide a checkout that lies there.
    bind(Path::new("/tmp"), Path::new("/tmp"))?;
    shares::mount_results(plan)?;
    sethostname("client")?;
    fs::write("/etc/hosts", hosts())?;
    // RHEL 9 has io_uring, but turns it off.
    let io_uring_switch = Path::new("/proc/sys/kernel/io_uring_disabled");
    if io_uring_switch.exists() {
        fs::write(io_uring_switch, "0")?;
    }
    // The limits that systemd gives a login.
    setrlimit(Resource::RLIMIT_NOFILE, 1024, 524_288)?;
    let sh = shell()?;
    cmd!(sh, "ip link set lo up").capture()?;
    match plan.file_system {
        FileSystem::Lustre => lustre::start(plan),
        FileSystem::Ceph => ceph::client::start(plan),
        FileSystem::Gluster => gluster::start_in_guest(plan),
    }
}

fn run_command(plan: &Plan, host: &Host) -> Result<u8> {
    let (drained, all_drained) = mpsc::channel::<()>();
    let relay = |wrap: fn(Vec<u8>) -> Message| {
        let (reader, writer) = io::pipe()?;
        let (host, drained) = (host.clone(), drained.clone());
        thread::spawn(move || {
            host.relay(reader, wrap);
            drop(drained);
        });
        io::Result::Ok(writer)
    };
    let status = plan
        .user_command()
        .stdin(Stdio::null())
        .stdout(relay(Message::Stdout)?)
        .stderr(relay(Message::Stderr)?)
        .status()
        .with_context(|| plan.cannot_run())?;
    // A daemon that the command left behind may hold the pipes open.
    drop(drained);
    all_drained.recv_timeout(Duration::from_secs(3)).ok();
    Ok(status_code(status))
}
