//! Puts names to the numbers under which the probes count.

use std::collections::HashMap;

use fstrace_common::count::{Call, NO_TARGET, layer};

use crate::kernel::Maps;
use crate::model::{Layer, MountId, Op, OwnerId, Text};
use crate::trace::gluster::Daemons;
use crate::trace::identity::Owners;
use crate::trace::journal::Journal;
use crate::trace::mounts::Mounts;
use crate::trace::operation::{layer_of, op_of};
use crate::trace::procfs;

/// The servers' names that have been read from the probes, by their hashes.
pub type TargetNames = HashMap<u32, Text>;

/// Whatever it names has been recorded by the time it returns.
pub struct Namer<'a> {
    pub maps: &'a Maps,
    pub mounts: &'a mut Mounts,
    pub owners: &'a mut Owners,
    pub daemons: &'a Daemons,
    pub targets: &'a mut TargetNames,
    pub journal: &'a mut Journal,
    /// Requests to servers are kept by process, and not only by job.
    pub rpc_by_process: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Named {
    pub owner: OwnerId,
    pub mount: MountId,
    pub layer: Layer,
    pub op: Op,
    pub target: Option<Text>,
    /// The probes' id of `mount`.
    pub probed_mount: u32,
}

impl Namer<'_> {
    /// For a call that is listed by itself. Nothing for a request that no client mount made.
    pub fn call(&mut self, call: &Call) -> Option<Named> {
        self.name(call, true)
    }

    /// As [`Namer::call`], for calls that are summed, and by job alone if rows are `scarce`.
    pub fn row(&mut self, call: &Call, scarce: bool) -> Option<Named> {
        self.name(
            call,
            !scarce && (self.rpc_by_process || layer_of(call) != Layer::Rpc),
        )
    }

    fn name(&mut self, call: &Call, by_process: bool) -> Option<Named> {
        let mut probed_mount = call.mount;
        let target = match (call.layer, call.target) {
            (_, NO_TARGET) => None,
            (layer::CEPH_MDS, number) => Some(format!("mds.{}", number - 1).into()),
            (layer::CEPH_OSD, number) => Some(format!("osd.{}", number - 1).into()),
            (layer::LUSTRE_RPC, hash) => {
                let device = self.target_name(hash)?;
                let (target, superblock) = lustre_device(&device)?;
                probed_mount = self.mounts.at_address(superblock).unwrap_or(probed_mount);
                Some(target.into())
            }
            (_, hash) => self
                .target_name(hash)
                .map(|name| self.daemons.brick(call.mount, name)),
        };
        let mount = self.mounts.resolve(probed_mount, self.journal).mount.id;
        let owner = match by_process {
            true => self.owners.probed(call.owner, self.journal),
            false => self.owners.job_of(call.owner, self.journal),
        };
        Some(Named {
            owner,
            mount,
            layer: layer_of(call),
            op: op_of(call),
            target,
            probed_mount,
        })
    }

    fn target_name(&mut self, hash: u32) -> Option<Text> {
        if !self.targets.contains_key(&hash) {
            let name = self.maps.targets.get(&hash)?;
            self.targets.insert(
                hash,
                procfs::text(procfs::until_nul(bytemuck::bytes_of(&name))).into(),
            );
        }
        self.targets.get(&hash).cloned()
    }
}

/// The target and superblock of a client's device, such as `scratch-OST0001-osc-ffff9a0c41d35000`.
/// A server's own devices end in its name instead.
fn lustre_device(name: &str) -> Option<(&str, u64)> {
    let (target, superblock) = name
        .rsplit_once("-osc-")
        .or_else(|| name.rsplit_once("-mdc-"))?;
    Some((target, u64::from_str_radix(superblock, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clients_devices_are_targets() {
        assert_eq!(
            lustre_device("a-b-OST0001-osc-ff37153c18b31000"),
            Some(("a-b-OST0001", 0xff37_153c_18b3_1000))
        );
        assert_eq!(lustre_device("lustre-OST0001-osc-MDT0000"), None);
        assert_eq!(lustre_device("MGC0@lo"), None);
    }
}
