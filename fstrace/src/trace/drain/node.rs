//! What is known of the node's mounts, owners and servers. Takes the numbers under which the probes
//! count a call, and gives their names.

use fstrace_common::count::{Call, NO_TARGET};
use fstrace_common::identity::mount;

use super::ProbedTargets;
use super::job_cells::{JobCells, Occasion};
use super::path::{DentryNames, FilePath};
use crate::kernel::Maps;
use crate::model::{Filter, Layer, MountId, Op, OwnerId, Text, Verdict};
use crate::trace::client::ClientRef;
use crate::trace::daemons::Daemons;
use crate::trace::identity::Owners;
use crate::trace::journal::Journal;
use crate::trace::mounts::Mounts;
use crate::trace::operation::{layer_of, op_of};
use crate::trace::probes::table::ServerNames;

/// A mount or owner is written to the journal before its id is returned.
pub struct NodeState {
    pub maps: Maps,
    pub mounts: Mounts,
    pub owners: Owners,
    pub job_cells: JobCells,
    pub daemons: Daemons,
    pub targets: ProbedTargets,
    pub journal: Journal,
    /// Requests to servers are kept by process, and not only by job.
    pub rpc_by_process: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamedCall {
    pub owner: OwnerId,
    pub mount: MountId,
    pub layer: Layer,
    pub op: Op,
    pub target: Option<Text>,
}

impl NodeState {
    pub fn follow_mounts(&mut self, filter: &Filter) {
        self.mounts
            .follow(&mut self.maps, filter, &mut self.journal);
    }

    pub fn collect_owners(&mut self, filter: &Filter) {
        for process in self.owners.collect(&mut self.maps) {
            self.share_cells(process, Occasion::Announced, filter);
        }
    }

    /// Lets the processes of these cells share their job's in future, if they cannot yet.
    pub fn note_requests<'a>(&mut self, cells: impl Iterator<Item = &'a Call>, filter: &Filter) {
        for call in cells.filter(|call| call.target != NO_TARGET) {
            self.job_cells.note_use(call.owner);
            self.share_cells(call.owner, Occasion::MadeRequests, filter);
        }
    }

    fn share_cells(&mut self, process: u64, occasion: Occasion, filter: &Filter) {
        if !self.job_cells.has(process)
            && let Some(described) = self.owners.announced(process)
            // A job's row would not tell whether it passes a filter on pids.
            && (!self.rpc_by_process || filter.judge_owner(described) == Verdict::No)
        {
            (self.job_cells).add(process, described, occasion, &mut self.maps.jobs);
        }
    }

    /// Forgets the owners, servers and open files that have gone.
    pub fn sweep(&mut self) {
        // A close that was missed leaves its entry. A file that is still open soon gets a new one.
        let open_files = &mut self.maps.spilled_files;
        if open_files.entries().len() > open_files.capacity() / 4 * 3 {
            open_files.drain(|_| true);
        }
        self.owners.sweep(&mut self.maps);
        let is_known = |process| self.owners.announced(process).is_some();
        self.job_cells.sweep(is_known, &mut self.maps.jobs);
        self.targets.sweep(&mut self.maps, &self.mounts);
    }

    pub fn op_of(&self, call: &Call) -> Op {
        op_of(call, &ClientRef::of_mount(self.mounts.clients, call.mount))
    }

    /// The path of a file on the mount to which the probes have given the id `mount`.
    pub fn path(&mut self, names: &DentryNames, mount: u32) -> FilePath {
        names.under(&self.mounts.resolve(mount, &mut self.journal).places)
    }

    /// Names a call that is listed by itself. `None` for a request that no client mount made.
    pub fn call(&mut self, call: &Call) -> Option<NamedCall> {
        self.name(call, true)
    }

    /// Names calls that are summed into a row. If rows are `scarce`, a job's processes share one.
    pub fn row(&mut self, call: &Call, scarce: bool) -> Option<NamedCall> {
        self.name(
            call,
            !scarce && (self.rpc_by_process || layer_of(call) != Layer::Rpc),
        )
    }

    fn name(&mut self, call: &Call, by_process: bool) -> Option<NamedCall> {
        let mut probed_mount = call.mount;
        let client = ClientRef::of_mount(self.mounts.clients, call.mount);
        let target = match (
            client.protocol(call.layer).map(|it| it.servers),
            call.target,
        ) {
            (Some(ServerNames::ByDevice(_)), NO_TARGET) => {
                let is_its = |address| stand_in(address, client.kind) == call.mount;
                probed_mount = self.mounts.at_address(is_its)?;
                None
            }
            (Some(ServerNames::ByAddress), hash) => {
                let address = self.targets.get(hash, &self.maps);
                if call.mount == mount::unplaced(client.kind) {
                    probed_mount = self.mounts.oldest_of(client, address.as_ref()?)?;
                }
                address
            }
            (_, NO_TARGET) => None,
            (Some(ServerNames::Numbered(prefix)), number) => {
                Some(format!("{prefix}{}", number - 1).into())
            }
            (Some(ServerNames::ByDevice(parse)), hash) => {
                let device = self.targets.get(hash, &self.maps)?;
                let (server, superblock) = parse(&device)?;
                let mount = self.mounts.at_address(|address| address == superblock);
                probed_mount = mount.unwrap_or(probed_mount);
                Some(server.into())
            }
            (None, hash) => self
                .targets
                .get(hash, &self.maps)
                .map(|name| self.daemons.server_name(call.mount, name)),
        };
        let mount = self
            .mounts
            .resolve(probed_mount, &mut self.journal)
            .mount
            .id;
        let owner = match self.job_cells.job(call.owner) {
            Some(job) => self.owners.whole_job(job, &mut self.journal),
            None if by_process => self.owners.probed(call.owner, &mut self.journal),
            None => self.owners.job_of(call.owner, &mut self.journal),
        };
        Some(NamedCall {
            owner,
            mount,
            layer: layer_of(call),
            op: op_of(call, &client),
            target,
        })
    }
}

/// The mount id that the probes give a request that tells only its `superblock`'s address.
fn stand_in(superblock: u64, kind: u32) -> u32 {
    let digits = format!("{superblock:016x}");
    mount::of_address_digits(bytemuck::pod_read_unaligned(digits.as_bytes()), kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_superblocks_have_different_stand_ins() {
        let addresses = (0..1000).map(|index| 0xffff_9a0c_41d3_5000 + 2048 * index);
        let all: std::collections::HashSet<_> = addresses.map(|it| stand_in(it, 31)).collect();
        assert_eq!(all.len(), 1000);
        assert!(all.iter().all(|id| mount::kind(*id) == 31));
    }
}
