//! The host's part of a Lustre lab: it prepares and boots one guest, or two that are joined.

use std::{sync::mpsc, thread};

use anyhow::{Context, Result, anyhow};
use xshell::cmd;

use super::{Side, Variant, tree::Tree};
use crate::{
    lab::{
        guest::{self, SERVERS_TAP, TAP},
        plan::Plan,
    },
    setup::{kernel::Kernel, packages},
    util::{Capture, shell},
};

/// Gets what the lab needs, and gives the client's kernel.
pub fn prepare(variant: Variant) -> Result<Kernel> {
    let with_servers = Tree::of(Side::Both)?;
    packages::install(&[packages::GUEST, packages::LUSTRE].concat())?;
    let kernel = with_servers.kernel()?;
    if variant != Variant::Client {
        return Ok(kernel);
    }
    guest::prepare(&kernel)?;
    Tree::of(Side::Client)?.kernel()
}

/// Gives the command's status.
pub fn run(plan: &Plan) -> Result<u8> {
    Tree::of(plan.side)?.stage(plan)?;
    if plan.side == Side::Both {
        return guest::run(plan);
    }
    let tree = Tree::of(Side::Servers)?;
    let servers = plan.for_servers(tree.kernel()?)?;
    tree.stage(&servers)?;
    join_guests()?;

    // The first guest to end ends the lab, and the other goes with it.
    let (verdict, first) = mpsc::channel();
    let (client, of_client) = (plan.clone(), verdict.clone());
    thread::spawn(move || of_client.send(guest::run(&client)).ok());
    thread::spawn(move || {
        let ended = guest::run(&servers).and_then(|_| Err(anyhow!("they have ended")));
        verdict.send(ended.context("the servers")).ok()
    });
    first.recv()?
}

fn join_guests() -> Result<()> {
    let sh = shell()?;
    cmd!(sh, "ip link add name guests up type bridge").capture()?;
    for tap in [TAP, SERVERS_TAP] {
        cmd!(sh, "ip tuntap add {tap} mode tap").capture()?;
        cmd!(sh, "ip link set {tap} master guests up").capture()?;
    }
    Ok(())
}
