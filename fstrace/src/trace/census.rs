//! Who is stuck right now. It loads no probe, so it answers at once and disturbs no other run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::identity::{Owners, Resolver};
use super::journal::Journal;
use super::mounts::mountinfo::{self, Entry};
use super::outstanding::{self, Outstanding, ServerKind};
use super::silence::{Awaits, Silences, Wait};
use super::stalled::{self, Whereabouts};
use super::{procfs, wall_ns};
use crate::kernel::monotonic_ns;
use crate::model::{InFlight, Interval, Layer, Mount, MountId, Record, ServerQueue, Text};

/// A thread counts as stuck if it stays in one call for this long.
const WATCH: Duration = Duration::from_millis(500);

pub struct Census {
    /// As those of a session with one interval.
    pub records: Vec<Record>,
    /// By thread, with the innermost function first.
    pub stacks: HashMap<u32, Vec<String>>,
    pub servers: Vec<ServerQueue>,
    /// Why some file systems' servers are missing.
    pub warnings: Vec<String>,
}

impl Census {
    pub fn take(job_variables: &[String], with_paths: bool) -> Result<Self> {
        ensure!(
            procfs::read("/proc/self/stack").is_some(),
            "cannot read threads' kernel stacks; run fstrace as root, or with sudo"
        );
        crate::kernel::access::check_namespace()?;
        let places = mountinfo::everywhere();
        let mounts = mounts(&places);
        let mut threads = stalled::scan(places, HashSet::new());
        let (start_ns, seen_ns) = (wall_ns(), monotonic_ns());
        let mut silences = Silences::default();
        let before = outstanding::read(&ServerKind::ALL);
        silences.observe(&ServerKind::ALL, before.clone(), seen_ns);
        let watch = Instant::now();
        let mut resolver = Resolver::new(job_variables);
        let mut pids: Vec<_> = threads.iter().map(|thread| thread.pid).collect();
        pids.sort_unstable();
        pids.dedup();
        resolver.read_older(pids);
        std::thread::sleep(WATCH.saturating_sub(watch.elapsed()));
        let end_ns = monotonic_ns();
        let servers = outstanding::read(&ServerKind::ALL);
        silences.observe(&ServerKind::ALL, servers.clone(), end_ns);
        stalled::take_ended(&mut threads);
        stalled::date(&mut threads);
        let has_one_client = outstanding::ceph_clients().len() == 1;
        let asked = Asked::between(&before, &servers);
        let clients: HashMap<u32, &Text> = (threads.iter())
            .filter(|thread| !thread.whereabouts.op.is_file_lock())
            .filter_map(|thread| {
                let client = asked.only_client(thread.stack.own_request()?)?;
                Some((thread.place.as_ref()?.device, client))
            })
            .collect();

        let (mut owners, mut journal) = (Owners::new(resolver), Journal::default());
        let mut interval = Interval {
            start_ns,
            length_ns: end_ns - seen_ns,
            ..Interval::default()
        };
        for thread in &threads {
            let is_its = |(device, mount): &(&u32, &Mount)| {
                mount.fs == thread.fs
                    && thread
                        .place
                        .as_ref()
                        .is_none_or(|place| place.device == **device)
            };
            let candidates: Vec<_> = mounts.iter().filter(is_its).collect();
            let only = candidates.first().filter(|_| candidates.len() == 1);
            let serves = |server: &Outstanding| match (server.fs, only) {
                (fs, _) if fs != thread.fs => false,
                (crate::fs::ceph::CEPH, _) if has_one_client => true,
                (crate::fs::ceph::CEPH, Some((device, _))) => {
                    clients.get(device) == Some(&&server.instance)
                }
                // Two clusters may each have a file system of one name.
                (_, Some((device, _))) => mounts
                    .iter()
                    .filter(|(_, it)| it.fs == server.fs && is_lustre_target_of(it, &server.target))
                    .map(|(its, _)| its)
                    .eq([*device]),
                (_, None) => false,
            };
            let Whereabouts { layer, op, .. } = &thread.whereabouts;
            let wait = Wait {
                start_ns: thread.start_ns,
                awaits: Awaits::of(thread.fs, *layer, op).narrowed(thread.stack.awaits()),
            };
            let owner = owners.resolver.older(thread.pid);
            interval.in_flight.push(InFlight {
                mount: only.map(|(_, mount)| mount.id),
                target: silences.awaited(&wait, serves).map(|it| it.target),
                ..thread.in_flight(owners.found(&owner, &mut journal), end_ns, with_paths)
            });
        }
        let mounted = BTreeSet::from_iter(mounts.values().map(|mount| mount.fs));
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
            servers: servers.into_iter().map(Outstanding::into_queue).collect(),
            warnings: mounted
                .into_iter()
                .filter_map(outstanding::obstacle)
                .collect(),
        })
    }
}

/// The Ceph servers that have held a request from one reading to the next.
///
/// Without probes nothing tells which client a mount is. But a thread's own request is among
/// these, so if they are all of one client, that is the client of the thread's mount.
struct Asked<'a>(Vec<&'a Outstanding>);

impl<'a> Asked<'a> {
    fn between(before: &[Outstanding], now: &'a [Outstanding]) -> Self {
        let holds = |server: &&Outstanding| before.iter().any(|it| server.holds_request_of(it));
        Self(now.iter().filter(holds).collect())
    }

    fn only_client(&self, kind: ServerKind) -> Option<&'a Text> {
        let mut servers = self.0.iter().filter(|it| it.kind == kind);
        let client = &servers.next()?.instance;
        servers.all(|it| it.instance == *client).then_some(client)
    }
}

/// A source such as `192.0.2.1@tcp:/scratch/folder` names the file system, as each target does.
fn is_lustre_target_of(mount: &Mount, target: &str) -> bool {
    let source = mount.source.as_ref().and_then(|it| it.split_once(":/"));
    let name = source.and_then(|(_, path)| path.split('/').next());
    name.is_some() && name == target.rsplit_once('-').map(|(name, _)| name)
}

/// By device, which is all that mountinfo has to tell them apart.
fn mounts(places: &[Entry]) -> BTreeMap<u32, Mount> {
    let mut mounts = BTreeMap::new();
    for place in places {
        let mount = mounts.entry(place.device).or_insert_with(|| Mount {
            id: MountId(place.id),
            fs: place.fs,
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
    use crate::model::example::mount;
    use crate::trace::outstanding::example::ceph_mds;

    #[test]
    fn a_threads_request_is_with_the_only_client_that_has_held_one_throughout() {
        let client = |busy_before: &[u64], busy_now: &[u64]| {
            let reading = |busy| [ceph_mds("client.1", busy), ceph_mds("client.2", &[7])].concat();
            let now = reading(busy_now);
            let asked = Asked::between(&reading(busy_before), &now);
            asked.only_client(ServerKind::Metadata).cloned()
        };
        assert_eq!(client(&[], &[]).unwrap(), "client.2");
        assert_eq!(client(&[3, 4], &[9]).unwrap(), "client.2");
        assert_eq!(client(&[3, 4], &[4, 9]), None);
    }

    #[test]
    fn a_lustre_mount_has_only_its_own_file_systems_targets() {
        let scratch = Mount {
            source: Some("192.0.2.1@tcp:192.0.2.2@tcp:/scr/a-b".into()),
            ..mount(1, crate::fs::lustre::LUSTRE, "/scratch")
        };
        assert!(is_lustre_target_of(&scratch, "scr-OST0001"));
        for other in ["home-OST0001", "scr-2-MDT0000", "scratch-MDT0000"] {
            assert!(!is_lustre_target_of(&scratch, other), "{other}");
        }
    }
}
