//! Lustre: an MDT, two OSTs that keep their data in memory, and a client, in one guest or two.

mod btf;
mod host;
pub mod remote;
mod tree;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use xshell::cmd;

pub use self::host::{prepare, run};
use super::{guest::shaping::Link, plan::Plan};
use crate::util::{Capture, setting, shell, wait_for};

/// Tells the command, by the value [`SERVERS_APART`], that the servers are in another guest.
pub const SERVERS_SETTING: &str = "FSTRACE_LAB_SERVERS";
pub const SERVERS_APART: &str = "apart";

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Variant {
    /// Servers and client in one guest, with no BTF in their modules
    #[default]
    Plain,
    /// The same, with BTF
    Btf,
    /// The client that FSTRACE_LAB_LUSTRE_CLIENT names, with the servers in a second guest
    Client,
}

impl Variant {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Btf => "btf",
            Self::Client => "client",
        }
    }

    /// Why this lab cannot exist on this machine, if that is so.
    pub fn obstacle(self) -> Option<String> {
        let sides: &[Side] = match self {
            Self::Client => &[Side::Servers, Side::Client],
            _ => &[Side::Both],
        };
        let mut settings = sides.iter().map(|side| side.setting());
        let missing = settings.find(|name| setting(name).is_none())?;
        Some(format!("{missing} names no built Lustre tree"))
    }
}

/// What one guest has of Lustre.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Side {
    Both,
    Servers,
    Client,
}

impl Side {
    /// The variable that names its tree.
    fn setting(self) -> &'static str {
        match self {
            Self::Both | Self::Servers => "FSTRACE_LAB_LUSTRE",
            Self::Client => "FSTRACE_LAB_LUSTRE_CLIENT",
        }
    }
}

/// An LNet network. Each OST has its own, so that traffic to one can be delayed.
struct Network {
    name: &'static str,
    device: &'static str,
    /// The servers', and that of a client in their guest.
    address: &'static str,
    /// That of a client in a guest of its own.
    client_address: &'static str,
}

impl Network {
    fn address_of(&self, side: Side) -> &'static str {
        match side {
            Side::Both | Side::Servers => self.address,
            Side::Client => self.client_address,
        }
    }
}

const NETWORKS: [Network; 2] = [
    Network {
        name: "tcp",
        device: "dummy0",
        address: "192.0.2.10",
        client_address: "192.0.2.20",
    },
    Network {
        name: "tcp1",
        device: "dummy1",
        address: "192.0.2.11",
        client_address: "192.0.2.21",
    },
];
/// What joins two guests.
const LINK: &str = "eth0";
const FILE_SYSTEM: &str = "lustre";
const MGS: &str = "192.0.2.10@tcp";

/// What the host has put into the lab's folder.
#[derive(Default, Serialize, Deserialize)]
struct Staged {
    /// Lustre's, in the order in which they load.
    modules: Vec<String>,
    /// The kernel's own that those need.
    stock_modules: BTreeSet<String>,
}

impl Staged {
    fn dir(plan: &Plan) -> PathBuf {
        plan.dir.join("lustre")
    }

    fn module(plan: &Plan, name: &str) -> PathBuf {
        Self::dir(plan).join(format!("{name}.ko"))
    }

    fn save(&self, plan: &Plan) -> Result<()> {
        Ok(fs::write(
            Self::dir(plan).join("modules.json"),
            serde_json::to_vec(self)?,
        )?)
    }

    fn load(plan: &Plan) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(
            Self::dir(plan).join("modules.json"),
        )?)?)
    }
}

/// Has a file `MODULE.btf` for some of the client's modules, if they have debugging data.
pub fn btf_folder(plan: &Plan) -> PathBuf {
    Staged::dir(plan).join("btf")
}

pub fn start(plan: &Plan) -> Result<()> {
    let sh = shell()?;
    for tool in sh.read_dir(Staged::dir(plan).join("bin"))? {
        sh.copy_file(&tool, "/usr/sbin")?;
    }
    let Staged {
        modules,
        stock_modules,
    } = Staged::load(plan)?;
    if !stock_modules.is_empty() {
        cmd!(sh, "modprobe -a {stock_modules...}").capture()?;
    }
    cmd!(sh, "modprobe dummy numdummies=2").capture()?;
    for name in modules {
        let module = Staged::module(plan, &name);
        // Without these, LNet would use no sockets within one machine.
        let options =
            (name == "lnet").then_some(["local_nid_dist_zero=0", "lnet_peer_discovery_disabled=1"]);
        cmd!(sh, "insmod {module}")
            .args(options.into_iter().flatten())
            .capture()?;
        // Once ptlrpc is loaded, it has chosen a network by itself.
        if name == "ksocklnd" {
            configure_networks(plan.side)?;
        }
    }
    match plan.side {
        Side::Servers => return start_servers(),
        Side::Both => start_servers()?,
        Side::Client => remote::wait_for_servers()?,
    }
    mount(&plan.mount_point(), None)?;
    wait_until_connected("osc.*-osc-ffff*.ost_server_uuid")
}

fn start_servers() -> Result<()> {
    let sh = shell()?;
    Target::main("MDT", 0, None).mount()?;
    for (index, network) in NETWORKS.iter().enumerate() {
        Target::main("OST", index, Some(network)).mount()?;
    }
    cmd!(sh, "lctl set_param mdt.*.identity_upcall=NONE").capture()?;
    wait_until_connected("osp.*OST*MDT0000.ost_server_uuid")
}

fn configure_networks(side: Side) -> Result<()> {
    let sh = shell()?;
    let peer = match side {
        Side::Both => None,
        Side::Servers => Some(Side::Client),
        Side::Client => Some(Side::Servers),
    };
    if peer.is_some() {
        cmd!(sh, "modprobe virtio_net").capture()?;
        cmd!(sh, "ip link set {LINK} up").capture()?;
    }
    cmd!(sh, "lnetctl lnet configure").capture()?;
    for network @ Network { name, device, .. } in &NETWORKS {
        let address = network.address_of(side);
        cmd!(sh, "ip address add {address}/24 dev {device}").capture()?;
        cmd!(sh, "ip link set {device} up").capture()?;
        if let Some(peer) = peer.map(|side| network.address_of(side)) {
            cmd!(sh, "ip route add {peer}/32 dev {LINK} src {address}").capture()?;
        }
        // Otherwise it would run a script that changes the routes.
        cmd!(
            sh,
            "lnetctl net add --net {name} --if {device} --skip-mr-route-setup"
        )
        .capture()?;
    }
    Ok(())
}

struct Target<'a> {
    file_system: &'static str,
    kind: &'static str,
    index: usize,
    network: Option<&'a Network>,
    dir: PathBuf,
}

impl<'a> Target<'a> {
    fn main(kind: &'static str, index: usize, network: Option<&'a Network>) -> Self {
        Self {
            file_system: FILE_SYSTEM,
            kind,
            index,
            network,
            dir: format!("/mnt/{}{index}", kind.to_lowercase()).into(),
        }
    }

    fn mount(&self) -> Result<()> {
        let sh = shell()?;
        let dir = sh.create_dir(&self.dir)?;
        let options = (self.network).map(|it| ["-o".to_owned(), format!("network={}", it.name)]);
        let has_mgs = u8::from(self.file_system == FILE_SYSTEM);
        // Mounted as plain `lustre`, a target would pin the client's module.
        cmd!(sh, "mount.lustre_tgt")
            .args(options.into_iter().flatten())
            .arg("lustre-wbcfs")
            .arg(dir)
            .env("OSD_WBC_FSNAME", self.file_system)
            .env("OSD_WBC_MGS_NID", MGS)
            .env("OSD_WBC_PRIMARY_MDT", has_mgs.to_string())
            .env("OSD_WBC_TGT_TYPE", self.kind)
            .env("OSD_WBC_INDEX", self.index.to_string())
            .capture()?;
        Ok(())
    }
}

/// Makes the file system `other`, with an MDT and an OST, and mounts it.
pub fn mount_other(plan: &Plan, dir: &Path, mdt_dir: &Path) -> Result<()> {
    ensure!(
        plan.side == Side::Both,
        "a second file system needs a lab whose servers are beside the client"
    );
    for (kind, dir) in [("MDT", mdt_dir), ("OST", Path::new("/mnt/other-ost0"))] {
        let target = Target {
            file_system: "other",
            dir: dir.to_owned(),
            ..Target::main(kind, 0, None)
        };
        target.mount()?;
    }
    let sh = shell()?;
    cmd!(sh, "lctl set_param mdt.other-*.identity_upcall=NONE").capture()?;
    sh.create_dir(dir)?;
    cmd!(sh, "mount.lustre {MGS}:/other {dir}").capture()?;
    Ok(())
}

fn wait_until_connected(imports: &str) -> Result<()> {
    let sh = shell()?;
    wait_for("the OSTs to connect", Duration::from_secs(180), || {
        let states = cmd!(sh, "lctl get_param -n {imports}")
            .capture()
            .unwrap_or_default();
        Ok(states.matches("FULL").count() == NETWORKS.len())
    })
}

pub fn mount(dir: &Path, options: Option<&str>) -> Result<()> {
    fs::create_dir_all(dir)?;
    let sh = shell()?;
    let options = options.map(|options| ["-o", options]).into_iter().flatten();
    cmd!(sh, "mount.lustre {options...} {MGS}:/{FILE_SYSTEM} {dir}").capture()?;
    Ok(())
}

pub fn delay_ost(plan: &Plan, ms: u32) -> Result<()> {
    // Within one guest, replies go to that address too. Between two, requests wait for both.
    let (device, ms) = match plan.side {
        Side::Both => ("lo", ms),
        _ => (LINK, ms.saturating_mul(2)),
    };
    Link::shape(device, &[NETWORKS[1].address.to_owned()])?.delay_peer(0, ms)
}

pub fn unload() -> Result<()> {
    let sh = shell()?;
    let mounts = cmd!(
        sh,
        "findmnt --list --noheadings --types lustre --source {MGS}:/{FILE_SYSTEM} --output TARGET"
    )
    .ignore_status()
    .read()?;
    for dir in mounts.lines().rev() {
        nix::mount::umount(dir).with_context(|| format!("cannot unmount {dir}"))?;
    }
    cmd!(sh, "rmmod lustre").capture()?;
    Ok(())
}

pub fn load(plan: &Plan) -> Result<()> {
    if !Path::new("/sys/module/lustre").exists() {
        let (sh, module) = (shell()?, Staged::module(plan, "lustre"));
        cmd!(sh, "insmod {module}").capture()?;
    }
    Ok(())
}
