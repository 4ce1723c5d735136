//! The guest's side: the mount, delays on the link, and requests to the host.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use xshell::cmd;

use super::{OSDS, Request, osd_address};
use crate::{
    lab::{
        guest::{network, shaping::Link},
        namespaces::SERVER_ADDRESS,
        plan::Plan,
        requests,
    },
    util::{Capture, shell},
};

pub fn start(plan: &Plan) -> Result<()> {
    let sh = shell()?;
    network::join()?;
    cmd!(sh, "modprobe ceph").capture()?;
    // For programs that clear their environment.
    sh.create_dir("/etc/ceph")?;
    sh.copy_file(plan.ceph_conf(), "/etc/ceph/ceph.conf")?;
    // Emulated, that Python program needs up to a minute to start.
    requests::forward_tool(plan, "ceph", "ceph --")?;
    mount(&plan.mount_point(), None)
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
    requests::ask(SERVER_ADDRESS, request)
}

pub fn delay(ms: u32) -> Result<()> {
    link()?.delay_all(ms)
}

pub fn delay_osd(index: u8, ms: u32) -> Result<()> {
    ensure!(index < OSDS, "there is no OSD {index}; the lab has 0 and 1");
    link()?.delay_peer(index.into(), ms)
}

fn link() -> Result<Link> {
    Link::shape(
        network::DEVICE,
        &(0..OSDS).map(osd_address).collect::<Vec<_>>(),
    )
}
