//! Gives the threads that are blocked right now, for `fstrace blocked`, from /proc and the clients'
//! files. No probe is loaded, so the answer comes at once and disturbs no other run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::servers::{self, ListedServer, MountServers, ServerKind};
use super::silence::{Awaits, BlockedSince, SilentServers};
use crate::kernel::{monotonic_ns, procfs};
use crate::model::{
    FileSystem, InFlight, Interval, Layer, Mount, MountId, Op, Operation, Record, ServerQueue, Text,
};
use crate::trace::client::{ClientRef, Clients};
use crate::trace::identity::{OwnerResolver, Owners};
use crate::trace::journal::Journal;
use crate::trace::mounts::mountinfo::{self, MountPlace};
use crate::trace::stalled::stack::StackCall;
use crate::trace::stalled::{self, StalledThread};
use crate::units::wall_ns;

/// A thread counts as stuck if it stays in one call for this long.
const WATCH: Duration = Duration::from_millis(500);

pub struct BlockedSnapshot {
    /// The records of a session with one interval.
    pub records: Vec<Record>,
    /// By thread, with the innermost function first.
    pub stacks: HashMap<u32, Vec<String>>,
    pub servers: Vec<ServerQueue>,
    /// Why some file systems' servers are missing.
    pub warnings: Vec<String>,
}

impl BlockedSnapshot {
    pub fn take(job_variables: &[String], with_paths: bool, clients: Clients) -> Result<Self> {
        ensure!(
            procfs::read("/proc/self/stack").is_some(),
            "cannot read threads' kernel stacks; run fstrace as root, or with sudo"
        );
        crate::kernel::access::check_namespace()?;
        let places = mountinfo::everywhere(clients);
        let mounts = mounts(&places);
        let mut threads = stalled::scan(places, HashSet::new(), clients);
        let (start_ns, seen_ns) = (wall_ns(), monotonic_ns());
        let mut silences = SilentServers::default();
        let before = servers::read(clients, &ServerKind::ALL);
        silences.observe(&ServerKind::ALL, before.clone(), seen_ns);
        let watch = Instant::now();
        let mut resolver = OwnerResolver::new(job_variables, clients);
        let mut pids: Vec<_> = threads.iter().map(|thread| thread.pid).collect();
        pids.sort_unstable();
        pids.dedup();
        resolver.read_older(pids);
        std::thread::sleep(WATCH.saturating_sub(watch.elapsed()));
        let end_ns = monotonic_ns();
        let servers = servers::read(clients, &ServerKind::ALL);
        silences.observe(&ServerKind::ALL, servers.clone(), end_ns);
        stalled::take_ended(&mut threads, clients);
        stalled::date(&mut threads);
        let identified =
            with_instances(&mounts, &threads, &HeldRequests::between(&before, &servers));
        let all = Vec::from_iter(identified.values());

        let (mut owners, mut journal) = (Owners::new(resolver), Journal::default());
        let mut interval = Interval {
            start_ns,
            length_ns: end_ns - seen_ns,
            ..Interval::default()
        };
        let mut has_one_instance = HashMap::new();
        for thread in &threads {
            let client = thread.client;
            let is_its = |(device, mount): &(&u32, &Mount)| {
                mount.fs == client.fs
                    && thread
                        .place
                        .as_ref()
                        .is_none_or(|place| place.device == **device)
            };
            let candidates: Vec<_> = identified.iter().filter(is_its).map(|(_, it)| it).collect();
            let mount = candidates
                .first()
                .copied()
                .filter(|_| candidates.len() == 1);
            // A client that `umount -l` has hidden is in no mountinfo, but still has its files.
            let is_alone = *has_one_instance.entry(client.fs).or_insert_with(|| {
                client
                    .server_lists
                    .is_some_and(|it| (it.files)(ServerKind::Metadata).len() == 1)
            });
            let its_servers = MountServers {
                client,
                mount,
                all: &all,
                is_alone,
            };
            let StackCall { layer, op, .. } = &thread.call;
            let wait = BlockedSince {
                start_ns: thread.start_ns,
                awaits: Awaits::of(&client, *layer, op).narrowed(thread.stack.awaits(clients)),
            };
            let owner = owners.resolver.older(thread.pid);
            interval.in_flight.push(InFlight {
                mount: mount.map(|it| it.id),
                target: silences
                    .awaited(&wait, |it| its_servers.includes(it))
                    .map(|it| it.target)
                    .or_else(|| thread.place.as_ref()?.server.as_ref()?.awaited_by(op)),
                ..thread.in_flight(owners.found(&owner, &mut journal), end_ns, with_paths)
            });
        }
        let is_mounted = |client: &ClientRef| all.iter().any(|it| it.fs == client.fs);
        let warnings = clients
            .iter()
            .copied()
            .filter(is_mounted)
            .filter_map(servers::obstacle)
            .collect();
        let records = mounts
            .into_values()
            .map(Record::Mount)
            .chain(journal.take())
            .chain([Record::Interval(interval)]);
        let stacks = threads
            .iter()
            .map(|thread| (thread.tid, thread.stack.lines()))
            .collect();
        Ok(Self {
            records: records.collect(),
            stacks,
            servers: servers.into_iter().map(|it| it.queue).collect(),
            warnings,
        })
    }
}

/// A copy of `mounts`, with each instance filled in that a blocked thread's request reveals.
fn with_instances(
    mounts: &BTreeMap<u32, Mount>,
    threads: &[StalledThread],
    asked: &HeldRequests,
) -> BTreeMap<u32, Mount> {
    let mut mounts = mounts.clone();
    let is_file_lock = |op: &Op| Operation::named(op.as_str()).is_some_and(Operation::may_block);
    for thread in threads.iter().filter(|it| !is_file_lock(&it.call.op)) {
        if let (Some(lists), Some(place)) = (thread.client.server_lists, &thread.place)
            && let Some(kind) = (lists.own_request)(&thread.stack)
            && let Some(instance) = asked.only_client(thread.client.fs, kind)
            && let Some(mount) = mounts.get_mut(&place.device)
        {
            mount.instance = Some(instance.clone());
        }
    }
    mounts
}

/// The servers that have held a request from one reading to the next.
///
/// Without probes nothing tells which instance of a client serves a mount. But one of these servers
/// holds a blocked thread's own request, so if they all belong to one instance, that instance
/// serves the thread's mount.
struct HeldRequests<'a>(Vec<&'a ListedServer>);

impl<'a> HeldRequests<'a> {
    fn between(before: &[ListedServer], now: &'a [ListedServer]) -> Self {
        let holds = |server: &&ListedServer| before.iter().any(|it| server.holds_request_of(it));
        Self(now.iter().filter(holds).collect())
    }

    fn only_client(&self, fs: FileSystem, kind: ServerKind) -> Option<&'a Text> {
        let mut servers = self
            .0
            .iter()
            .filter(|it| (it.queue.fs, it.kind) == (fs, kind));
        let client = &servers.next()?.queue.instance;
        servers
            .all(|it| it.queue.instance == *client)
            .then_some(client)
    }
}

/// The mounts by device number, which is all that mountinfo has to tell them apart.
fn mounts(places: &[MountPlace]) -> BTreeMap<u32, Mount> {
    let mut mounts = BTreeMap::new();
    for place in places {
        let mount = mounts.entry(place.device).or_insert_with(|| Mount {
            id: MountId(place.id),
            fs: place.client.fs,
            path: Some(place.path.as_str().into()),
            source: Some(place.source.as_str().into()),
            aliases: Vec::new(),
            instance: None,
            top_layer: Layer::Vfs,
        });
        mount.aliases.push(place.path.as_str().into());
    }
    mounts
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::fs::ceph::tracing::servers::example::ceph_mds;

    #[test]
    fn a_threads_request_is_with_the_only_client_that_has_held_one_throughout() {
        let client = |busy_before: &[u64], busy_now: &[u64]| {
            let reading = |busy| [ceph_mds("client.1", busy), ceph_mds("client.2", &[7])].concat();
            let now = reading(busy_now);
            let asked = HeldRequests::between(&reading(busy_before), &now);
            asked
                .only_client(crate::fs::ceph::CEPH, ServerKind::Metadata)
                .cloned()
        };
        assert_eq!(client(&[], &[]).unwrap(), "client.2");
        assert_eq!(client(&[3, 4], &[9]).unwrap(), "client.2");
        assert_eq!(client(&[3, 4], &[4, 9]), None);
    }
}
