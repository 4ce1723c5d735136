//! The guest's side: the mount, delays on the link, and requests to the host.

use std::{
    fs::{self, Permissions},
    net::{Shutdown, TcpStream},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Error, Result, ensure};
use xshell::cmd;

use super::{OSDS, REQUEST_PORT, Reply, Request, osd_address};
use crate::{
    lab::{CONTROL_PROGRAM, guest::shaping::Link, namespaces::SERVER_ADDRESS, plan::Plan},
    util::{Capture, shell},
};

const DEVICE: &str = "eth0";
/// It comes before `/usr/bin` in `PATH`.
const TOOL_FOLDER: &str = "/usr/local/bin";

pub fn start(plan: &Plan) -> Result<()> {
    let sh = shell()?;
    cmd!(sh, "modprobe -a virtio_net ceph").capture()?;
    cmd!(sh, "ip address add 192.0.2.2/24 dev {DEVICE}").capture()?;
    cmd!(sh, "ip link set {DEVICE} up").capture()?;
    // For programs that clear their environment.
    sh.create_dir("/etc/ceph")?;
    sh.copy_file(plan.ceph_conf(), "/etc/ceph/ceph.conf")?;
    install_tool(plan)?;
    mount(&plan.mount_point(), None)
}

/// Has `ceph` run on the host. Emulated, that Python program needs up to a minute to start.
fn install_tool(plan: &Plan) -> Result<()> {
    fs::create_dir_all(TOOL_FOLDER)?;
    let tool = Path::new(TOOL_FOLDER).join("ceph");
    let control = plan.dir.join(CONTROL_PROGRAM);
    let script = format!("#!/bin/sh\nexec '{}' ceph -- \"$@\"\n", control.display());
    fs::write(&tool, script)?;
    Ok(fs::set_permissions(tool, Permissions::from_mode(0o755))?)
}

pub fn run_tool(arguments: Vec<String>) -> Result<()> {
    println!("{}", exchange(&Request::RunTool(arguments))?);
    Ok(())
}

pub fn mount(dir: &Path, options: Option<&str>) -> Result<()> {
    fs::create_dir_all(dir)?;
    let sh = shell()?;
    let extra = options
        .map(|options| format!(",{options}"))
        .unwrap_or_default();
    cmd!(
        sh,
        "mount -i -t ceph {SERVER_ADDRESS}:6789:/ {dir} -o name=admin,noshare{extra}"
    )
    .capture()?;
    Ok(())
}

pub fn mount_fuse(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)?;
    let sh = shell()?;
    cmd!(sh, "modprobe fuse").capture()?;
    cmd!(sh, "ceph-fuse --id admin {dir}").capture()?;
    Ok(())
}

pub fn ask_host(request: &Request) -> Result<()> {
    exchange(request).map(drop)
}

fn exchange(request: &Request) -> Result<String> {
    let stream = TcpStream::connect((SERVER_ADDRESS, REQUEST_PORT))?;
    serde_json::to_writer(&stream, request)?;
    stream.shutdown(Shutdown::Write)?;
    serde_json::from_reader::<_, Reply>(stream)?.map_err(Error::msg)
}

pub fn delay(ms: u32) -> Result<()> {
    link()?.delay_all(ms)
}

pub fn delay_osd(index: u8, ms: u32) -> Result<()> {
    ensure!(index < OSDS, "there is no OSD {index}; the lab has 0 and 1");
    link()?.delay_peer(index.into(), ms)
}

fn link() -> Result<Link> {
    Link::shape(DEVICE, &(0..OSDS).map(osd_address).collect::<Vec<_>>())
}
