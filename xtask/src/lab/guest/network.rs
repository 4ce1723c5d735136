//! The link between a guest and servers that run on this machine.

use anyhow::Result;
use xshell::cmd;

use super::TAP;
use crate::util::{Capture, shell};

/// The guest's end.
pub const DEVICE: &str = "eth0";

/// On the host, which then has these addresses.
pub fn offer(addresses: impl IntoIterator<Item = String>) -> Result<()> {
    let sh = shell()?;
    cmd!(sh, "ip tuntap add {TAP} mode tap").capture()?;
    for address in addresses {
        cmd!(sh, "ip address add {address}/24 dev {TAP}").capture()?;
    }
    cmd!(sh, "ip link set {TAP} up").capture().map(drop)
}

/// In the guest.
pub fn join() -> Result<()> {
    let sh = shell()?;
    cmd!(sh, "modprobe virtio_net").capture()?;
    cmd!(sh, "ip address add 192.0.2.2/24 dev {DEVICE}").capture()?;
    cmd!(sh, "ip link set {DEVICE} up").capture().map(drop)
}
