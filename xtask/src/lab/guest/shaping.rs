//! Delays on what a guest sends: to everyone, and on top of that to single peers.

use anyhow::Result;
use xshell::cmd;

use crate::util::{Capture, shell};

/// A device whose queue is a delay for all, then one band for each peer and one for the rest.
pub struct Link {
    device: &'static str,
}

impl Link {
    /// Builds the queues unless they are there.
    pub fn shape(device: &'static str, peers: &[String]) -> Result<Self> {
        let (link, sh) = (Self { device }, shell()?);
        if cmd!(sh, "tc qdisc show dev {device}")
            .capture()?
            .contains("prio 2:")
        {
            return Ok(link);
        }
        link.delay_all(0)?;
        let (bands, first_band) = ((peers.len() + 1).to_string(), ["0"; 16]);
        cmd!(sh, "tc qdisc add dev {device} parent 1:1 handle 2: prio bands {bands} priomap {first_band...}")
            .capture()?;
        for (index, peer) in peers.iter().enumerate() {
            let band = band(index);
            cmd!(sh, "tc filter add dev {device} parent 2: protocol ip u32 match ip dst {peer}/32 flowid {band}")
                .capture()?;
        }
        Ok(link)
    }

    pub fn delay_all(&self, ms: u32) -> Result<()> {
        self.netem(&["root", "handle", "1:"], ms)
    }

    pub fn delay_peer(&self, index: usize, ms: u32) -> Result<()> {
        self.netem(
            &["parent", &band(index), "handle", &format!("1{index}:")],
            ms,
        )
    }

    fn netem(&self, place: &[&str], ms: u32) -> Result<()> {
        let (sh, device, ms) = (shell()?, self.device, ms.to_string());
        cmd!(
            sh,
            "tc qdisc replace dev {device} {place...} netem limit 1000000 delay {ms}ms"
        )
        .capture()?;
        Ok(())
    }
}

fn band(peer: usize) -> String {
    format!("2:{}", peer + 2)
}
