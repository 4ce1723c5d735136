//! Who is stuck right now. It loads no probe, so it answers at once and disturbs no other run.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::identity::{Owners, Resolver};
use super::journal::Journal;
use super::mounts::mountinfo::{self, Entry};
use super::outstanding::{self, Outstanding};
use super::{procfs, stalled, wall_ns};
use crate::model::{InFlight, Interval, Layer, Mount, MountId, Record};

/// A thread counts as stuck if it stays in one call for this long.
const WATCH: Duration = Duration::from_millis(500);

pub struct Census {
    /// As those of a session with one interval.
    pub records: Vec<Record>,
    /// By thread, with the innermost function first.
    pub stacks: HashMap<u32, Vec<String>>,
    pub servers: Vec<Outstanding>,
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
        let threads = stalled::scan(places);
        let (start_ns, seen) = (wall_ns(), Instant::now());
        let servers_before = outstanding::read();
        let mut resolver = Resolver::new(job_variables);
        let mut pids: Vec<_> = threads.iter().map(|thread| thread.pid).collect();
        pids.sort_unstable();
        pids.dedup();
        resolver.read_older(pids);
        std::thread::sleep(WATCH.saturating_sub(seen.elapsed()));
        let age_ns = seen.elapsed().as_nanos() as u64;
        let threads = stalled::still(threads);
        let servers = outstanding::read();
        let stuck = outstanding::stuck(&servers_before, &servers);

        let (mut owners, mut journal) = (Owners::new(resolver), Journal::default());
        let mut interval = Interval {
            start_ns,
            length_ns: age_ns,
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
            let candidates: Vec<_> = mounts
                .iter()
                .filter(is_its)
                .map(|(_, mount)| mount.id)
                .collect();
            let op = &thread.whereabouts.op;
            let owner = owners.resolver.older(thread.pid);
            interval.in_flight.push(InFlight {
                mount: if let [only] = candidates[..] {
                    Some(only)
                } else {
                    None
                },
                target: outstanding::culprit(&stuck, thread.fs, None, op)
                    .filter(|_| thread.whereabouts.layer == Layer::Vfs),
                age_ns,
                ..thread.in_flight(owners.found(&owner, &mut journal), with_paths)
            });
        }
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
            servers,
        })
    }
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
