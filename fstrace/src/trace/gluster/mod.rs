//! Follows the daemons of Gluster mounts, and keeps probes on them.

mod bricks;
mod daemon;
mod hooks;
mod library;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use fstrace_common::fuse;

use self::daemon::Found;
use super::detacher::Detacher;
use super::journal::{Journal, State};
use super::mounts::{Known, Mounts};
use super::probes::Means;
use super::settings::{HookChoice, Settings};
use crate::kernel::{Link, Maps};
use crate::model::{EventKind, Layer, Mechanism, Op, ProbeStatus, Text};

#[derive(Default)]
pub struct Daemons {
    /// By the probes' id of each Gluster mount.
    served: HashMap<u32, Served>,
    /// Shared by all daemons, and attached only while there is one.
    tracepoints: Vec<Link>,
}

struct Served {
    daemon: Option<Found>,
    links: Vec<Link>,
    states: Vec<State>,
    bricks: HashMap<Text, Text>,
    since: Instant,
    searched: Option<Instant>,
}

impl Daemons {
    pub fn follow(
        &mut self,
        mounts: &Mounts,
        maps: &mut Maps,
        means: &Means,
        detacher: &mut Detacher,
        journal: &mut Journal,
    ) {
        let wanted = means.settings.wants(Layer::Fop) || means.settings.asks_for(Layer::Rpc);
        let live: HashMap<_, _> = mounts
            .live()
            .filter(|(_, it)| wanted && it.mount.fs == crate::fs::gluster::GLUSTER)
            .collect();
        for (id, served) in &mut self.served {
            let mount = live.get(id);
            if let Some(daemon) = served
                .daemon
                .take_if(|daemon| mount.is_none() || !daemon.is_alive())
            {
                served.release(&daemon, maps, detacher);
                served.change_states(ProbeStatus::Detached, "the daemon has gone", journal);
                let text = format!("the Gluster daemon with pid {} has gone", daemon.pid);
                journal.event(EventKind::DaemonExited, mount.map(|it| it.mount.id), text);
            } else if mount.is_none() {
                served.change_states(ProbeStatus::Detached, "the mount has gone", journal);
            }
        }
        self.served.retain(|id, _| live.contains_key(id));
        for id in live.keys() {
            self.served.entry(*id).or_insert_with(Served::new);
        }
        if detacher.is_done_with(crate::fs::gluster::GLUSTER) {
            self.search(&live, maps, means, journal);
        }
        if self.served.values().all(|served| served.daemon.is_none()) {
            detacher.detach(
                crate::fs::gluster::GLUSTER,
                std::mem::take(&mut self.tracepoints),
            );
        }
    }

    fn search(
        &mut self,
        live: &HashMap<u32, &Known>,
        maps: &mut Maps,
        means: &Means,
        journal: &mut Journal,
    ) {
        if !self.served.values().any(Served::is_due_for_search) {
            return;
        }
        let mut free = daemon::all();
        free.retain(|found| {
            !self
                .served
                .values()
                .any(|it| it.daemon.as_ref().is_some_and(|it| it.pid == found.pid))
        });
        let orphans = self
            .served
            .values()
            .filter(|served| served.daemon.is_none())
            .count();
        for (id, served) in self
            .served
            .iter_mut()
            .filter(|(_, served)| served.daemon.is_none())
        {
            let Some(mount) = live.get(id) else { continue };
            let device = mount.superblock.as_ref().map(|it| it.device);
            let only_pair = orphans == 1 && matches!(&free[..], [found] if found.device.is_none());
            let is_first_search = served.searched.replace(Instant::now()).is_none();
            let Some(found) = free
                .iter()
                .find(|found| only_pair || found.device == device)
            else {
                if is_first_search {
                    let reason = format!(
                        "no glusterfs daemon of root's was found for {}",
                        mount.name()
                    );
                    served.states = vec![fop_state(mount).with(ProbeStatus::Unavailable, &reason)];
                    served.note(journal);
                }
                continue;
            };
            served.attach(found, *id, mount, &mut self.tracepoints, maps, means);
            served.note(journal);
            let text = format!(
                "the Gluster daemon with pid {} serves {}",
                found.pid,
                mount.name()
            );
            journal.event(EventKind::DaemonStarted, Some(mount.mount.id), text);
        }
    }

    /// The layers of a Gluster mount whose daemon has yet to be looked for.
    pub fn awaited(&self, mount: u32, settings: &Settings) -> Vec<Layer> {
        let served = self.served.get(&mount);
        if !settings.wants(Layer::Fop) || served.is_some_and(|it| it.searched.is_some()) {
            return Vec::new();
        }
        let mut layers = vec![Layer::Fop];
        layers.extend(settings.asks_for(Layer::Rpc).then_some(Layer::Rpc));
        layers
    }

    /// Whether requests of this mount can still be answered.
    pub fn serves(&self, mount: u32) -> bool {
        self.served
            .get(&mount)
            .is_some_and(|served| served.daemon.is_some())
    }

    pub fn traces_any(&self) -> bool {
        self.states()
            .any(|state| state.status == ProbeStatus::Attached)
    }

    /// The brick that a client translator talks to, or else the translator's own name.
    pub fn brick(&self, mount: u32, translator: Text) -> Text {
        self.served
            .get(&mount)
            .and_then(|served| served.bricks.get(&translator))
            .cloned()
            .unwrap_or(translator)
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

    fn states(&self) -> impl Iterator<Item = &State> {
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

impl Served {
    fn new() -> Self {
        let (links, states, bricks) = Default::default();
        Self {
            daemon: None,
            links,
            states,
            bricks,
            since: Instant::now(),
            searched: None,
        }
    }

    /// A new mount's daemon is soon ready. After that a search is most likely in vain.
    fn is_due_for_search(&self) -> bool {
        const SETTLING: Duration = Duration::from_secs(10);
        let is_due =
            |searched: Instant| self.since.elapsed() < SETTLING || searched.elapsed() > SETTLING;
        self.daemon.is_none() && self.searched.is_none_or(is_due)
    }

    fn attach(
        &mut self,
        found: &Found,
        id: u32,
        mount: &Known,
        tracepoints: &mut Vec<Link>,
        maps: &mut Maps,
        means: &Means,
    ) {
        self.daemon = Some(found.clone());
        self.states.clear();
        // Without its descriptor the shared tracepoints take none of its calls for FUSE's.
        let fd = if means.settings.wants(Layer::Fop) {
            found.fd
        } else {
            u32::MAX
        };
        let registered = maps.daemons.set(
            found.pid,
            fuse::Daemon {
                fd,
                mount: id,
                namespaced: found.namespaced.into(),
            },
        );
        if means.settings.wants(Layer::Fop) {
            let attached =
                registered.and_then(|()| self.attach_fop(found, tracepoints, maps, means));
            self.states.push(fop_state(mount).after(attached));
        }
        let rpc = State::new(Layer::Rpc, &function(mount), Vec::new());
        let rpc = if means.settings.asks_for(Layer::Rpc) {
            self.bricks = bricks::of_daemon(found.pid);
            rpc.after(hooks::bricks(means.loader, found.pid).map(|links| self.keep(links)))
        } else {
            rpc.with(
                ProbeStatus::Off,
                "it is probed only with --layer rpc or --layer all",
            )
        };
        self.states.push(rpc);
    }

    fn attach_fop(
        &mut self,
        found: &Found,
        tracepoints: &mut Vec<Link>,
        maps: &mut Maps,
        means: &Means,
    ) -> Result<Mechanism> {
        let choice = means.settings.gluster_hook;
        if choice != HookChoice::Uprobe && tracepoints.is_empty() {
            match hooks::tracepoints(means.loader, means.tracefs) {
                Ok(links) => *tracepoints = links,
                Err(error) if choice == HookChoice::Auto => {
                    log::info!("using uprobes, as {error:#}")
                }
                Err(error) => return Err(error),
            }
        }
        if tracepoints.is_empty() {
            return hooks::uprobes(means.loader, found.pid).map(|links| self.keep(links));
        }
        // These entered `readv` before the tracepoints were there, and will be seen to leave it.
        let waiting = found.clone();
        let readers =
            crate::bounded::run(Duration::from_secs(1), move || waiting.waiting_readers());
        for reader in readers.unwrap_or_default() {
            maps.readers.get_or_insert(reader.tid, reader.vectors);
        }
        Ok(Mechanism::Tracepoint)
    }

    fn keep(&mut self, uprobes: Vec<Link>) -> Mechanism {
        self.links.extend(uprobes);
        Mechanism::Uprobe
    }

    fn release(&mut self, daemon: &Found, maps: &mut Maps, detacher: &mut Detacher) {
        maps.daemons.remove(&daemon.pid);
        maps.readers
            .drain(|tid| !super::procfs::of_process(*tid, "").exists());
        detacher.detach(crate::fs::gluster::GLUSTER, std::mem::take(&mut self.links));
    }

    fn change_states(&mut self, status: ProbeStatus, reason: &str, journal: &mut Journal) {
        for state in self.states.drain(..) {
            journal.probe(crate::fs::gluster::GLUSTER, state.with(status, reason));
        }
    }

    fn note(&self, journal: &mut Journal) {
        for state in &self.states {
            journal.probe(crate::fs::gluster::GLUSTER, state.clone());
        }
    }
}

/// Names a daemon's probes after its mount, which has only one.
fn function(mount: &Known) -> String {
    format!("glusterfs of mount {}", mount.mount.id.0)
}

fn fop_state(mount: &Known) -> State {
    let mut names: Vec<_> = (0..64)
        .filter_map(crate::fs::fuse::requests::name)
        .collect();
    names.sort_unstable();
    names.dedup();
    State::new(
        Layer::Fop,
        &function(mount),
        names.into_iter().map(Op::new).collect(),
    )
}
