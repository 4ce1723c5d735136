//! Lustre: an MDT, two OSTs that keep their data in memory, and a client, all in one guest.

mod tree;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use xshell::cmd;

pub use self::tree::{TREE_SETTING, Tree};
use super::{guest::shaping::Link, plan::Plan};
use crate::util::{Capture, shell, wait_for};

const MODULES: [&str; 22] = [
    "libcfs",
    "lnet",
    "ksocklnd",
    "obdclass",
    "ptlrpc",
    "fld",
    "fid",
    "lmv",
    "osc",
    "lov",
    "mdc",
    "mgc",
    "lustre",
    "lfsck",
    "lquota",
    "osd_wbcfs",
    "mgs",
    "mdd",
    "mdt",
    "lod",
    "ofd",
    "osp",
];

/// An LNet network. Each OST has its own, so that traffic to one can be delayed.
struct Network {
    name: &'static str,
    device: &'static str,
    address: &'static str,
}

const NETWORKS: [Network; 2] = [
    Network {
        name: "tcp",
        device: "dummy0",
        address: "192.0.2.10",
    },
    Network {
        name: "tcp1",
        device: "dummy1",
        address: "192.0.2.11",
    },
];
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

pub fn start(plan: &Plan) -> Result<()> {
    let sh = shell()?;
    for tool in sh.read_dir(Staged::dir(plan).join("bin"))? {
        sh.copy_file(&tool, "/usr/sbin")?;
    }
    let Staged {
        modules,
        stock_modules,
    } = Staged::load(plan)?;
    cmd!(sh, "modprobe -a {stock_modules...}").capture()?;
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
            configure_networks()?;
        }
    }

    Target::main("MDT", 0, None).mount()?;
    for (index, network) in NETWORKS.iter().enumerate() {
        Target::main("OST", index, Some(network)).mount()?;
    }
    cmd!(sh, "lctl set_param mdt.*.identity_upcall=NONE").capture()?;
    wait_until_connected("osp.*OST*MDT0000.ost_server_uuid")?;
    mount(&plan.mount_point(), None)
}

fn configure_networks() -> Result<()> {
    let sh = shell()?;
    cmd!(sh, "lnetctl lnet configure").capture()?;
    for Network {
        name,
        device,
        address,
    } in NETWORKS
    {
        cmd!(sh, "ip address add {address}/24 dev {device}").capture()?;
        cmd!(sh, "ip link set {device} up").capture()?;
        cmd!(sh, "lnetctl net add --net {name} --if {device}").capture()?;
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
pub fn mount_other(dir: &Path, mdt_dir: &Path) -> Result<()> {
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

pub fn delay_ost(ms: u32) -> Result<()> {
    Link::shape("lo", &[NETWORKS[1].address.to_owned()])?.delay_peer(0, ms)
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
