//! Takes the live mounts, and keeps probes on the daemon that serves each one in user space, as
//! mounts and daemons come and go.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use fstrace_common::fuse;

use super::client::ClientRef;
use super::daemon_reads::{DaemonReads, ReadTally};
use super::detacher::Detacher;
use super::journal::{Journal, ProbeReport};
use super::mounts::{KnownMount, Mounts};
use super::probes::{Attached, KernelProbes, ProbeTools};
use super::settings::{HookChoice, TraceSettings};
use crate::kernel::{Link, Maps, ProbeLoader, procfs};
use crate::model::{EventKind, Layer, Mechanism, ProbeState, ProbeStatus, Text};

/// A kind of process that answers the kernel's requests for a mount.
pub trait Daemon: Sync {
    /// The daemon's name in messages.
    fn title(&self) -> &str;

    /// The daemon's own requests to its servers, if they can be probed.
    fn protocol(&self) -> Option<&DaemonProtocol>;

    /// The processes that serve mounts of `client`, the youngest first.
    fn find(&'static self, client: ClientRef) -> Vec<DaemonProcess>;

    fn is_alive(&self, process: DaemonProcess) -> bool;

    /// How many reads [`DaemonProcess::reader`] has made. It must not wait for the daemon.
    fn reads(&self, process: DaemonProcess) -> Option<u64>;

    /// Attaches the probes of the `fop` layer. May fill `tracepoints`, which then serve every
    /// daemon.
    fn attach(
        &self,
        process: DaemonProcess,
        tracepoints: &mut Vec<Link>,
        maps: &mut Maps,
        tools: &ProbeTools,
    ) -> Result<Attached>;
}

/// A daemon's `rpc` layer. The functions take the daemon's pid.
pub struct DaemonProtocol {
    pub request_name: fn(u16) -> Option<&'static str>,
    /// Attaches uprobes.
    pub attach: fn(&ProbeLoader, u32) -> Result<Vec<Link>>,
    /// Maps each server's name as the probes read it to the name that users know.
    pub server_names: fn(u32) -> HashMap<Text, Text>,
}

/// A process that serves a mount.
#[derive(Clone, Copy, Debug)]
pub struct DaemonProcess {
    pub pid: u32,
    /// The descriptor from which it reads requests.
    pub fd: u32,
    /// One of the threads that read them, and that read nothing while there are none.
    pub reader: u32,
    /// The device number of its mount, if that can be told.
    pub device: Option<u32>,
    /// It runs in a pid namespace of its own.
    pub namespaced: bool,
}

#[derive(Default)]
pub struct Daemons {
    /// By the probes' id of each mount that needs a daemon.
    served: HashMap<u32, ServedMount>,
    /// Shared by all daemons, and attached only while there is one.
    tracepoints: Vec<Link>,
}

struct ServedMount {
    client: ClientRef,
    daemon: &'static dyn Daemon,
    process: Option<DaemonProcess>,
    /// The `fop` layer is wanted, and the kernel's probes do not time its requests.
    needs_hook: bool,
    links: Vec<Link>,
    states: Vec<ProbeReport>,
    server_names: HashMap<Text, Text>,
    reads: ReadTally,
    since: Instant,
    searched: Option<Instant>,
}

impl Daemons {
    pub fn follow(
        &mut self,
        mounts: &Mounts,
        probes: &KernelProbes,
        maps: &mut Maps,
        tools: &ProbeTools,
        detacher: &mut Detacher,
        journal: &mut Journal,
    ) {
        let wanted = tools.settings.wants(Layer::Fop) || tools.settings.asks_for(Layer::Rpc);
        let live: HashMap<_, _> = mounts.live().filter(|_| wanted).collect();
        for (id, served) in &mut self.served {
            let (mount, daemon) = (live.get(id), served.daemon);
            if let Some(process) = served
                .process
                .take_if(|it| mount.is_none() || !daemon.is_alive(*it))
            {
                served.release(process, maps, detacher);
                served.note_detached("the daemon has gone", journal);
                let text = format!(
                    "the {} daemon with pid {} has gone",
                    daemon.title(),
                    process.pid
                );
                journal.event(EventKind::DaemonExited, mount.map(|it| it.mount.id), text);
            } else if mount.is_none() {
                served.note_detached("the mount has gone", journal);
            }
        }
        self.served.retain(|id, _| live.contains_key(id));
        for (id, mount) in &live {
            let is_timed = probes.has_attached(mount.client, Layer::Fop);
            let Some((daemon, is_timed)) = mount.client.daemon.zip(is_timed) else {
                continue;
            };
            let needs_hook = tools.settings.wants(Layer::Fop) && !is_timed;
            let new = || ServedMount::new(mount.client, daemon, needs_hook);
            let served = self.served.entry(*id).or_insert_with(new);
            if served.needs_hook != needs_hook {
                if let Some(process) = served.process {
                    served.release(process, maps, detacher);
                }
                served.note_detached("it is probed in another way", journal);
                *served = new();
            }
        }
        // The tracepoints are shared, so no daemon is probed until all old probes are gone.
        let clients = || mounts.clients.iter().filter(|it| it.daemon.is_some());
        if clients().all(|it| detacher.is_done_with(it.fs)) {
            clients().for_each(|client| self.search(*client, &live, maps, tools, journal));
        }
        if let Some(client) = clients().next()
            && (self.served.values()).all(|it| it.process.is_none() || !it.needs_hook)
        {
            detacher.detach(client.fs, std::mem::take(&mut self.tracepoints));
        }
    }

    /// Looks for the processes of the mounts of `client` that have none, and attaches to them.
    fn search(
        &mut self,
        client: ClientRef,
        live: &HashMap<u32, &KnownMount>,
        maps: &mut Maps,
        tools: &ProbeTools,
        journal: &mut Journal,
    ) {
        let taken: Vec<_> = self
            .served
            .values()
            .filter_map(|it| Some(it.process?.pid))
            .collect();
        let is_unserved =
            |(_, it): &(_, &mut ServedMount)| it.client == client && it.process.is_none();
        let unserved: Vec<_> = self.served.iter_mut().filter(is_unserved).collect();
        let Some((_, due)) = unserved.iter().find(|(_, it)| it.is_due_for_search()) else {
            return;
        };
        let mut free = due.daemon.find(client);
        free.retain(|it| !taken.contains(&it.pid));
        let only_pair =
            unserved.len() == 1 && matches!(&free[..], [found] if found.device.is_none());
        for (id, served) in unserved {
            let Some(mount) = live.get(id) else { continue };
            let (name, device) = (mount.name(), mount.superblock.as_ref().map(|it| it.device));
            let is_first_search = served.searched.replace(Instant::now()).is_none();
            if let Some(found) = free.iter().find(|it| only_pair || it.device == device) {
                served.attach(*found, *id, mount, &mut self.tracepoints, maps, tools);
                journal.probes(client.fs, served.states.clone());
                let (title, pid) = (served.daemon.title(), found.pid);
                let text = format!("the {title} daemon with pid {pid} serves {name}");
                journal.event(EventKind::DaemonStarted, Some(mount.mount.id), text);
            } else if is_first_search && (served.needs_hook || tools.settings.asks_for(Layer::Rpc))
            {
                let reason = format!(
                    "no {} daemon of root's was found for {name}",
                    served.program()
                );
                let layer = if served.needs_hook {
                    Layer::Fop
                } else {
                    Layer::Rpc
                };
                served.states = vec![
                    served
                        .state(layer, mount)
                        .with(ProbeStatus::Unavailable, &reason),
                ];
                journal.probes(client.fs, served.states.clone());
            }
        }
    }

    /// The layers of a mount whose daemon has yet to be looked for.
    pub fn awaited(&self, mount: u32, is_timed: bool, settings: &TraceSettings) -> Vec<Layer> {
        let served = self.served.get(&mount);
        if !settings.wants(Layer::Fop) || served.is_some_and(|it| it.searched.is_some()) {
            return Vec::new();
        }
        let mut layers = Vec::from_iter((!is_timed).then_some(Layer::Fop));
        layers.extend(settings.asks_for(Layer::Rpc).then_some(Layer::Rpc));
        layers
    }

    /// Whether the mount has a daemon, so that its requests can still be answered.
    pub fn serves(&self, mount: u32) -> bool {
        self.served
            .get(&mount)
            .is_some_and(|served| served.process.is_some())
    }

    /// What each daemon has read since the last call.
    pub fn take_reads(
        &mut self,
        mounts: &Mounts,
        probes: &KernelProbes,
        maps: &Maps,
    ) -> Vec<DaemonReads> {
        let reads = |(id, known): (u32, &KnownMount)| {
            let served = self.served.get_mut(&id)?;
            let process = served.process?;
            let reads = served.daemon.reads(process)?;
            let passed_over = match served.needs_hook {
                true => maps.daemons.get(&process.pid)?.passed_over,
                // Those of every mount, which can only make fewer reads count.
                false if probes.counts_forgets(known.client) => maps.books().ok()?.forgets as u32,
                false => return None,
            };
            Some(DaemonReads {
                mount: known.mount.id,
                requests: served.reads.advance(reads, passed_over),
            })
        };
        mounts.live().filter_map(reads).collect()
    }

    pub fn traces_any(&self) -> bool {
        self.states()
            .any(|state| state.status == ProbeStatus::Attached)
    }

    /// The name that users know a server by, or else the one that the probes read.
    pub fn server_name(&self, mount: u32, probed: Text) -> Text {
        self.served
            .get(&mount)
            .and_then(|served| served.server_names.get(&probed))
            .cloned()
            .unwrap_or(probed)
    }

    /// Fails if a hook that was asked for by name works for no daemon.
    pub fn check_choice(&self, choice: HookChoice) -> Result<()> {
        let failure = self
            .states()
            .filter(|it| it.layer == Layer::Fop)
            .find_map(|it| it.reason.as_ref());
        match failure {
            Some(reason) if choice != HookChoice::Auto && !self.traces_any() => Err(anyhow!(
                "{reason}; leave out --gluster-hook to use what can be used"
            )),
            _ => Ok(()),
        }
    }

    fn states(&self) -> impl Iterator<Item = &ProbeReport> {
        self.served.values().flat_map(|served| &served.states)
    }

    pub fn into_links(self) -> Vec<Link> {
        self.served
            .into_values()
            .flat_map(|served| served.links)
            .chain(self.tracepoints)
            .collect()
    }
}

impl ServedMount {
    fn new(client: ClientRef, daemon: &'static dyn Daemon, needs_hook: bool) -> Self {
        let (links, states, server_names) = Default::default();
        Self {
            client,
            daemon,
            process: None,
            needs_hook,
            links,
            states,
            server_names,
            reads: ReadTally::default(),
            since: Instant::now(),
            searched: None,
        }
    }

    /// A new mount's daemon is soon ready. Later searches are most likely in vain, and so are rare.
    fn is_due_for_search(&self) -> bool {
        const SETTLING: Duration = Duration::from_secs(10);
        let is_due =
            |searched: Instant| self.since.elapsed() < SETTLING || searched.elapsed() > SETTLING;
        self.searched.is_none_or(is_due)
    }

    fn attach(
        &mut self,
        found: DaemonProcess,
        id: u32,
        mount: &KnownMount,
        tracepoints: &mut Vec<Link>,
        maps: &mut Maps,
        tools: &ProbeTools,
    ) {
        self.process = Some(found);
        self.states.clear();
        self.reads = ReadTally::default();
        // With an invalid descriptor, the shared tracepoints ignore this daemon's reads and writes.
        let fd = if self.needs_hook { found.fd } else { u32::MAX };
        let registered = maps.daemons.set(
            found.pid,
            fuse::Daemon {
                superblock: mount.superblock.as_ref().map_or(0, |it| it.address),
                fd,
                mount: id,
                namespaced: found.namespaced.into(),
                passed_over: 0,
                name_offset: 0,
                padding: 0,
            },
        );
        if self.needs_hook {
            let attached =
                registered.and_then(|()| self.daemon.attach(found, tracepoints, maps, tools));
            self.keep(self.state(Layer::Fop, mount), attached);
        }
        let Some(protocol) = self.daemon.protocol() else {
            return;
        };
        let rpc = self.state(Layer::Rpc, mount);
        if tools.settings.asks_for(Layer::Rpc) {
            self.server_names = (protocol.server_names)(found.pid);
            let (mechanism, links) = (
                Mechanism::Uprobe,
                (protocol.attach)(tools.loader, found.pid),
            );
            self.keep(rpc, links.map(|links| Attached { mechanism, links }));
        } else {
            let reason = "it is probed only with --layer rpc or --layer all";
            self.states.push(rpc.with(ProbeStatus::Off, reason));
        }
    }

    fn keep(&mut self, state: ProbeReport, attempt: Result<Attached>) {
        let mechanism = attempt.map(|it| {
            self.links.extend(it.links);
            it.mechanism
        });
        self.states.push(state.after(mechanism));
    }

    fn release(&mut self, process: DaemonProcess, maps: &mut Maps, detacher: &mut Detacher) {
        maps.daemons.remove(&process.pid);
        maps.readers
            .drain(|tid| !procfs::of_process(*tid, "").exists());
        detacher.detach(self.client.fs, std::mem::take(&mut self.links));
    }

    fn note_detached(&mut self, reason: &str, journal: &mut Journal) {
        let states = self.states.drain(..);
        journal.probes(
            self.client.fs,
            states.map(|it| it.with(ProbeStatus::Detached, reason)),
        );
    }

    fn program(&self) -> &'static str {
        self.client.subtype.unwrap_or(self.daemon.title())
    }

    /// A daemon's probes are named after its mount, which has only one daemon.
    fn state(&self, layer: Layer, mount: &KnownMount) -> ProbeReport {
        let function = ProbeState::name_for_mount(self.program(), mount.mount.id);
        let requests = self.client.daemon_requests.filter(|_| layer == Layer::Fop);
        ProbeReport::new(
            layer,
            &function,
            requests.map(|it| it.ops()).unwrap_or_default(),
        )
    }
}
