//! Takes the mounted clients, and keeps probes on their kernel functions. A file system's probes
//! are attached only while it has a mount, so that its module can be unloaded afterwards.

mod attacher;
mod btf_files;
mod completions;
mod describe;
mod discovery;
mod kallsyms;
mod own;
mod requests;
mod set;
pub mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use fstrace_common::count::layer;
use fstrace_common::probe::{Probe, Route};

pub use self::attacher::{Attached, Attacher, Programs};
use self::btf_files::BtfFile;
use self::completions::AioCompletions;
use self::discovery::Discovery;
pub use self::kallsyms::Kallsyms;
pub use self::own::register_subtypes;
use self::set::ProbeSet;
use super::client::ClientRef;
use super::detacher::Detacher;
use super::journal::Journal;
use super::mounts::Mounts;
use super::settings::{ProbeChoice, TraceSettings};
use crate::kernel::{
    Btf, KernelReader, KernelTypes, Link, Maps, Pool, PoolLayout, ProbeLoader, ProgramName,
    ProgramSpec, Tracefs, Words, preemption,
};
use crate::model::{FileSystem, Layer, Mechanism, ProbeStatus};

/// The kernel calls this function for every new superblock, before anything is done with it.
const SUPERBLOCK_BIRTH: &str = "security_sb_alloc";
/// Return probes' pools are per CPU in kernels that have this symbol.
const PER_CPU_POOLS: &str = "objpool_init";

/// Kernels without this symbol free an fentry trampoline while calls sleep in it, and then crash.
const SAFE_TRAMPOLINES: &str = "__bpf_tramp_enter";

pub struct KernelProbes {
    types: KernelTypes,
    btf_files: Vec<BtfFile>,
    /// The symbols that were read ahead, for the first mounts.
    kallsyms: Kallsyms,
    /// By the name of each family's head.
    families: BTreeMap<FileSystem, FamilyProbes>,
    /// The probes that serve every file system, from the first mount on.
    common: Option<CommonProbes>,
    completions: AioCompletions,
}

/// The probes of the clients that share their kernel functions. Most clients are a family of one.
struct FamilyProbes {
    set: ProbeSet,
    /// Those that are mounted, and whose probes' states have been recorded.
    served: Vec<ClientRef>,
    discovery: Option<Discovery>,
}

struct CommonProbes {
    set: ProbeSet,
    /// The error says why fentry is not to be tried.
    fentry: Result<(), String>,
    /// Why no function at all can be probed.
    impossible: Option<String>,
}

/// What attaching probes needs from the tracer.
pub struct ProbeTools<'a> {
    pub settings: &'a TraceSettings,
    pub loader: &'a ProbeLoader,
    pub tracefs: &'a Result<Tracefs>,
}

impl KernelProbes {
    pub fn new(btf: &Arc<Btf>, kallsyms: Kallsyms, settings: &TraceSettings) -> Result<Self> {
        let files = settings.btf_files.iter();
        let files = files.map(|path| BtfFile::open(path, btf, settings.clients));
        Ok(Self {
            btf_files: files.collect::<Result<_>>()?,
            types: KernelTypes::of(btf),
            kallsyms,
            families: BTreeMap::new(),
            common: None,
            completions: AioCompletions::default(),
        })
    }

    /// Attaches to the file systems that are mounted, and detaches from the others.
    pub fn follow(
        &mut self,
        mounts: &Mounts,
        tools: &ProbeTools,
        maps: &mut Maps,
        detacher: &mut Detacher,
        journal: &mut Journal,
    ) -> Result<()> {
        let mounted = mounts.mounted_clients();
        self.release_unmounted(&mounted, detacher, journal);
        self.attach_new(mounts, tools, maps, detacher, journal)?;
        for client in mounted {
            let Some(family) = self.families.get_mut(&client.head(mounts.clients).fs) else {
                continue;
            };
            if !family.served.contains(&client) {
                family.served.push(client);
                let common = self.common.iter().flat_map(|it| it.set.states(client));
                let states = family.set.states(client).chain(common);
                journal.probes(client.fs, states.chain(self.completions.states()).cloned());
            }
        }
        Ok(())
    }

    fn release_unmounted(
        &mut self,
        mounted: &[ClientRef],
        detacher: &mut Detacher,
        journal: &mut Journal,
    ) {
        let has_gone = |_: &FileSystem, family: &mut FamilyProbes| {
            let is_stale = family.set.is_stale();
            let kinds = family.served.first().map(|it| it.family);
            for client in (family.served).extract_if(.., |it| is_stale || !mounted.contains(it)) {
                if let Some(common) = &self.common {
                    common.set.note_detached(client, journal);
                }
                family.set.note_detached(client, journal);
            }
            is_stale || mounted.iter().all(|it| Some(it.family) != kinds)
        };
        for (fs, family) in self.families.extract_if(.., has_gone) {
            detacher.detach(fs, family.set.into_links());
        }
    }

    /// Attaches to the families that have their first mount, and to newly discovered functions.
    fn attach_new(
        &mut self,
        mounts: &Mounts,
        tools: &ProbeTools,
        maps: &mut Maps,
        detacher: &Detacher,
        journal: &mut Journal,
    ) -> Result<()> {
        let (settings, mounted) = (tools.settings, mounts.mounted_clients());
        let has_calls_in_flight = || {
            let requests = maps.requests.entries();
            requests.iter().any(|(_, it)| it.call.layer == layer::AIO)
        };
        Link::detach_all(self.completions.weigh(maps, has_calls_in_flight));
        let wants_completions = settings.wants(Layer::Aio) && self.completions.is_due();
        let is_probed = |client: &ClientRef| self.traces(*client, Layer::Vfs);
        let renews_completions = wants_completions && mounted.iter().any(is_probed);
        let is_new = |head: &ClientRef| {
            mounted.iter().any(|it| it.head(mounts.clients) == *head)
                && !self.families.contains_key(&head.fs)
                && detacher.is_done_with(head.fs)
        };
        let mut new = Vec::new();
        for head in mounts.clients.iter().copied().filter(is_new) {
            let discovers = head.probes.is_discovered() && settings.wants_calls();
            new.push((
                head,
                discovers
                    .then(|| Discovery::new(head, &self.types.get()?))
                    .transpose()?,
            ));
        }
        let known = self.families.values_mut().map(|it| &mut it.discovery);
        let mut addresses = HashSet::new();
        for discovery in known.chain(new.iter_mut().map(|(_, it)| it)).flatten() {
            addresses.extend(discovery.look(mounts, maps));
        }
        let kallsyms = std::mem::take(&mut self.kallsyms);
        if new.is_empty() && !renews_completions && addresses.is_empty() {
            return Ok(());
        }

        let listing = kallsyms.current(settings.clients, &addresses)?;
        let (symbols, btf) = (&listing.symbols, self.types.get()?);
        let pools = match symbols.has(PER_CPU_POOLS) {
            true => PoolLayout::rings_of_this_node(),
            false => PoolLayout::List,
        };
        let max_blocked = tools.settings.max_blocked;
        let mut attacher = Attacher {
            loader: tools.loader,
            btf: &btf,
            btf_files: &self.btf_files,
            calibrates: tools.settings.calibrates,
            symbols,
            memory: KernelReader::new(maps),
            tracefs: match tools.tracefs {
                Ok(tracefs) if tracefs.has_kprobes() => Ok(tracefs),
                Ok(_) => Err("this kernel has no kprobes".to_owned()),
                Err(error) => Err(format!("{error:#}")),
            },
            events: tools.tracefs,
            fentry: Ok(()),
            pool: max_blocked.map_or(pools.default_pool(), Pool::new),
            avoids_pools: cfg!(target_arch = "aarch64") && max_blocked.is_none(),
            pools_made: Default::default(),
            module_btfs: HashMap::new(),
        };
        let common = self
            .common
            .get_or_insert_with(|| CommonProbes::attach(&mut attacher, tools.settings));
        attacher.fentry = common.fentry.clone();
        if wants_completions && common.impossible.is_none() {
            self.completions.attach(&mut attacher, maps);
        }
        for (fs, family) in &mut self.families {
            if let (Some(discovery), Some(&client)) = (&mut family.discovery, family.served.first())
            {
                let since_ns = discovery.unseen_until_ns();
                let states =
                    (family.set).attach_discovered(client, discovery, &mut attacher, settings);
                discovery::record_late(*fs, states, since_ns, journal);
            }
        }
        let heads = Vec::from_iter(new.iter().map(|(head, _)| head.fs));
        for (head, mut discovery) in new {
            let mut set = ProbeSet::new(head, listing.loads_of(head));
            match (&common.impossible, &mut discovery) {
                _ if !settings.wants_calls() => {}
                (Some(reason), _) => {
                    set.refuse_table(head.probes, reason);
                    discovery = None;
                }
                (None, Some(discovery)) => {
                    set.attach_discovered(head, discovery, &mut attacher, settings);
                    set.note(discovery.obstacles(symbols));
                }
                (None, None) => set.attach_table(head, &mut attacher, settings),
            }
            set.attach_own(head, &mut attacher, settings);
            tell_of_pools(pools, attacher.pool, attacher.pools_made.take(), journal);
            let served = Vec::new();
            let family = FamilyProbes {
                set,
                served,
                discovery,
            };
            self.families.insert(head.fs, family);
        }
        tools.loader.forget_modules();
        let mut new_families = heads.iter().filter_map(|fs| self.families.get(fs));
        new_families.try_for_each(|it| it.set.start_requests(maps))
    }

    /// Turns off the probes of requests whose layouts have proved wrong.
    pub fn review_requests(
        &mut self,
        maps: &mut Maps,
        detacher: &mut Detacher,
        journal: &mut Journal,
    ) {
        for (fs, family) in &mut self.families {
            let links = family.set.review_requests(&family.served, maps, journal);
            if !links.is_empty() {
                detacher.detach(*fs, links);
            }
        }
    }

    fn set_of(&self, client: ClientRef) -> Option<&ProbeSet> {
        let mut families = self.families.values();
        let family = families.find(|it| it.served.iter().any(|it| it.family == client.family));
        family.map(|it| &it.set)
    }

    fn sets(&self) -> impl Iterator<Item = &ProbeSet> {
        self.families.values().map(|it| &it.set)
    }

    /// The layers that [`KernelProbes::follow`] has yet to try, of a file system that is mounted.
    pub fn awaited(&self, client: ClientRef, settings: &TraceSettings) -> Vec<Layer> {
        if self.set_of(client).is_some_and(|it| !it.is_stale()) {
            return Vec::new();
        }
        let own = client.probes.own.map(|it| it.layer);
        let mut layers = Vec::from_iter(own.filter(|it| settings.wants(*it)));
        if settings.wants_calls() {
            let has_requests = !client.probes.protocols.is_empty();
            layers.push(Layer::Vfs);
            layers.extend(settings.wants(Layer::Wait).then_some(Layer::Wait));
            layers.extend((has_requests && settings.wants(Layer::Rpc)).then_some(Layer::Rpc));
        }
        layers
    }

    /// Whether any probe of a client's `layer` is attached.
    pub fn traces(&self, client: ClientRef, layer: Layer) -> bool {
        self.has_attached(client, layer) == Some(true)
    }

    /// Like [`Self::traces`], but `None` until the probes have been tried.
    pub fn has_attached(&self, client: ClientRef, layer: Layer) -> Option<bool> {
        let mut states = self.set_of(client)?.states(client);
        Some(states.any(|it| it.layer == layer && it.status == ProbeStatus::Attached))
    }

    /// Whether the messages to a client's daemon that get no reply are counted in the books.
    pub fn counts_forgets(&self, client: ClientRef) -> bool {
        let mut states = self
            .set_of(client)
            .into_iter()
            .flat_map(|it| it.states(client));
        let fop = states.find(|it| it.layer == Layer::Fop);
        fop.is_some_and(|it| matches!(it.mechanism, Some(Mechanism::Kprobe | Mechanism::Fentry)))
    }

    /// Whether an asynchronous call that is in flight will be seen to complete.
    pub fn sees_completions(&self) -> bool {
        self.completions.is_attached()
    }

    /// Fails if a mechanism that was asked for by name works for no file system.
    pub fn check_choice(&self, settings: &TraceSettings) -> Result<()> {
        let (mechanism, name) = match settings.probes {
            ProbeChoice::Kprobe => (Mechanism::Kprobe, "kprobes"),
            ProbeChoice::Fentry => (Mechanism::Fentry, "fentry"),
            ProbeChoice::Auto | ProbeChoice::None => return Ok(()),
        };
        let families = self.families.values();
        let mut states =
            families.flat_map(|it| it.served.iter().flat_map(|client| it.set.states(*client)));
        let Some(common) = self.common.as_ref().filter(|_| settings.wants_calls()) else {
            return Ok(());
        };
        if states.any(|it| it.mechanism == Some(mechanism)) {
            return Ok(());
        }
        let reason = match (&common.impossible, &common.fentry) {
            (Some(reason), _) | (_, Err(reason)) => reason,
            _ => "the file system's module has no BTF",
        };
        Err(anyhow!(
            "{name} cannot be used here: {reason}; leave out --probes to use what can"
        ))
    }

    /// The description of a probe that is attached.
    pub fn probe(&self, id: u16) -> Option<&Probe> {
        let mut sets = (self.sets()).chain(self.common.as_ref().map(|common| &common.set));
        sets.find_map(|set| set.probe(id))
    }

    /// For the requests of probe `id`, the route to their server's number, if one can be trusted.
    pub fn numbered_server(&self, id: u16) -> Option<Route> {
        self.sets().find_map(|set| set.numbered_server(id))
    }

    pub fn take_links(&mut self) -> Vec<Link> {
        let sets = std::mem::take(&mut self.families)
            .into_values()
            .map(|family| family.set)
            .chain(self.common.take().map(|common| common.set));
        let links = sets.flat_map(ProbeSet::into_links);
        links.chain(self.completions.take_links()).collect()
    }
}

fn tell_of_pools(layout: PoolLayout, pool: Pool, count: u64, journal: &mut Journal) {
    let (calls, kib) = (pool.calls(), layout.bytes(pool) >> 10);
    log::info!("{count} return probes have pools of {calls} calls, of {kib} KiB each");
    if let Some(excess) = layout.excess(pool, count) {
        log::warn!("{excess}");
        journal.warn(excess);
    }
}

impl CommonProbes {
    /// The probe on new superblocks is also the trial of whether fentry works at all.
    fn attach(attacher: &mut Attacher, settings: &TraceSettings) -> Self {
        const SKIPS: &str = "this kernel preempts fentry programs, and skips calls meanwhile";
        let may_skip = preemption::is_on(attacher.symbols, &attacher.memory);
        if may_skip && let Err(error) = preemption::guard_map_calls() {
            log::warn!(
                "this kernel may skip probes while fstrace reads its counts, as fstrace cannot \
                 take a real-time priority ({error}); allow it with `ulimit -r 1`"
            );
        }
        if settings.probes == ProbeChoice::Kprobe {
            attacher.fentry = Err("--probes kprobe was given".to_owned());
        } else if !attacher.symbols.has(SAFE_TRAMPOLINES) {
            attacher.fentry =
                Err("its fentry is not safe to detach while calls are blocked".to_owned());
        } else if settings.probes == ProbeChoice::Auto && may_skip && attacher.tracefs.is_ok() {
            attacher.fentry = Err(SKIPS.to_owned());
        } else if !attacher
            .tracefs
            .as_ref()
            .map_or(true, |tracefs| tracefs.claim_fentry())
        {
            const TAKEN: &str = "another fstrace is using fentry";
            match settings.probes {
                ProbeChoice::Fentry => {
                    log::warn!("{TAKEN}, and will count its running calls as lost")
                }
                _ => attacher.fentry = Err(TAKEN.to_owned()),
            }
        }
        let mut links = Vec::new();
        if let Ok(Some(site)) = attacher.symbols.find(&[SUPERBLOCK_BIRTH], "") {
            let programs = Programs::AtEntry(ProgramName::SuperblockBorn);
            let plan = ProgramSpec::of_words(Words {
                subject: Some(0),
                ..Words::default()
            });
            links = attacher
                .by_fentry(site, programs, &plan)
                .unwrap_or_else(|error| {
                    if attacher.fentry.is_ok() {
                        attacher.fentry = Err(format!("it refuses fentry: {}", error.root_cause()));
                    }
                    attacher
                        .by_kprobe(site, programs, &plan)
                        .unwrap_or_default()
                });
        }
        if may_skip && attacher.fentry.is_ok() {
            log::warn!("{SKIPS}, so counts may be too low; kprobes do not have that fault");
        }
        let impossible = match (&attacher.tracefs, &attacher.fentry) {
            (Err(no_kprobes), Err(no_fentry)) => Some(format!("{no_kprobes}, and {no_fentry}")),
            _ => None,
        };
        let set = match impossible {
            Some(_) => ProbeSet::default(),
            None => ProbeSet::attach_common(attacher, settings, links),
        };
        Self {
            set,
            fentry: attacher.fentry.clone(),
            impossible,
        }
    }
}
