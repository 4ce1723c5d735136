//! Puts names to the numbers under which the probes count.

use fstrace_common::count::{Call, NO_TARGET, layer};

use super::TargetNames;
use crate::kernel::Maps;
use crate::model::{Layer, MountId, Op, OwnerId, Text};
use crate::trace::gluster::Daemons;
use crate::trace::identity::Owners;
use crate::trace::journal::Journal;
use crate::trace::lustre_device::{self, LustreDevice};
use crate::trace::mounts::Mounts;
use crate::trace::operation::{layer_of, op_of};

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
            (layer::LUSTRE_RPC, NO_TARGET) => {
                let is_its = |address| lustre_device::stand_in(address) == call.mount;
                probed_mount = self.mounts.at_address(is_its)?;
                None
            }
            (_, NO_TARGET) => None,
            (layer::CEPH_MDS, number) => Some(format!("mds.{}", number - 1).into()),
            (layer::CEPH_OSD, number) => Some(format!("osd.{}", number - 1).into()),
            (layer::LUSTRE_RPC, hash) => {
                let name = self.targets.get(hash, self.maps)?;
                let device = LustreDevice::parse(&name)?;
                probed_mount = self
                    .mounts
                    .at_address(|address| address == device.superblock)
                    .unwrap_or(probed_mount);
                Some(device.target.into())
            }
            (_, hash) => self
                .targets
                .get(hash, self.maps)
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
        })
    }
}
