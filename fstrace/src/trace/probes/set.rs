//! Attaches one client's table of probes, and keeps their links and states. A function that cannot
//! be probed costs only its own operations.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use fstrace_common::count::layer;
use fstrace_common::probe::{Probe, Route};

use super::Attached;
use super::attacher::{Attacher, Programs};
use super::describe::{describe, describe_slow_path};
use super::discovery::Discovery;
use super::own::OwnLayer;
use super::requests::RequestProbes;
use super::table::{DIRECTORY_LOCK, Function, KernelSlowPath, PENDING_LOOKUP, ProbeTable};
use crate::kernel::{Link, Maps, ModuleLoad, interned};
use crate::model::{FileSystem, Layer, Mechanism, Op, ProbeStatus};
use crate::trace::client::ClientRef;
use crate::trace::journal::{Journal, ProbeReport};
use crate::trace::settings::{ProbeChoice, TraceSettings};

#[derive(Default)]
pub struct ProbeSet {
    links: Vec<Link>,
    states: Vec<ProbeReport>,
    probes: HashMap<u16, Probe>,
    requests: Vec<RequestProbes>,
    own: Option<OwnLayer>,
    /// The loads of the modules that the probes are on, or would be on if those were loaded.
    modules: Vec<ModuleLoad>,
    next_id: u16,
}

impl ProbeSet {
    /// An empty set for the family of `head`. Each has probe ids of its own, the same each time
    /// that it is attached. Those below 256 are for the probes that serve every file system.
    pub fn new(head: ClientRef, modules: Vec<ModuleLoad>) -> Self {
        Self {
            next_id: (head.kind as u16 + 1) << 8,
            modules,
            ..Self::default()
        }
    }

    fn take_id(&mut self) -> u16 {
        self.next_id += 1;
        self.next_id - 1
    }

    pub fn attach_table(
        &mut self,
        client: ClientRef,
        attacher: &mut Attacher,
        settings: &TraceSettings,
    ) {
        let table = client.probes;
        for function in table.functions {
            self.add_function(function, Some(client), attacher, settings);
        }
        for path in table.slow_paths {
            self.add_slow_path(path, Some(client), attacher, settings);
        }
        let protocols = table
            .protocols
            .iter()
            .filter(|_| settings.wants(Layer::Rpc));
        for (protocol, layer) in protocols.zip(layer::FIRST_PROTOCOL..) {
            let probe = Probe {
                id: self.take_id(),
                layer: layer.into(),
                mount_kind: client.kind,
                ..Probe::default()
            };
            let attached = RequestProbes::attach(protocol, probe, attacher).map(|probes| {
                let mechanism = probes.attached.mechanism;
                self.requests.push(probes);
                mechanism
            });
            self.states
                .push(RequestProbes::report(protocol).after(attached));
        }
    }

    pub fn attach_own(
        &mut self,
        head: ClientRef,
        attacher: &mut Attacher,
        settings: &TraceSettings,
    ) {
        self.own = OwnLayer::attach(head, self.take_id(), attacher, settings);
    }

    /// Probes the functions that `discovery` has found since the last call, and gives their states.
    pub fn attach_discovered(
        &mut self,
        client: ClientRef,
        discovery: &mut Discovery,
        attacher: &mut Attacher,
        settings: &TraceSettings,
    ) -> Vec<ProbeReport> {
        let fentry = attacher.fentry.clone();
        let first = self.states.len();
        for entry_point in discovery.take_entry_points(attacher.symbols) {
            let (function, site, state) =
                (entry_point.function, entry_point.site, entry_point.report());
            if let Some((status, reason)) = entry_point.why_not(settings) {
                self.states.push(state.with(status, &reason));
                continue;
            }
            attacher.fentry.clone_from(&fentry);
            if let Some(module) = site.module {
                let load = ModuleLoad::current(interned(module));
                self.modules
                    .extend((!self.modules.contains(&load)).then_some(load));
                if attacher.tracefs.is_ok() && settings.probes != ProbeChoice::Fentry {
                    attacher.fentry = Err("fentry would keep its module loaded".to_owned());
                }
            }
            let attached = describe(&function, Some(client), attacher.btf).and_then(|mut plan| {
                ensure!(self.next_id as u8 != u8::MAX, "it has too many functions");
                (plan.probe.id, plan.probe.fs_type) = (self.take_id(), discovery.fs_type());
                Ok(self.keep(plan.probe, attacher.attach(site, Programs::Call, &plan)?))
            });
            self.states.push(state.after(attached));
        }
        attacher.fentry = fentry;
        self.states[first..].to_vec()
    }

    pub fn attach_common(
        attacher: &mut Attacher,
        settings: &TraceSettings,
        links: Vec<Link>,
    ) -> Self {
        let mut set = Self {
            links,
            next_id: 1,
            ..Self::default()
        };
        if !settings.wants_calls() {
            return set;
        }
        set.add_slow_path(&PENDING_LOOKUP, None, attacher, settings);
        for function in &DIRECTORY_LOCK {
            set.add_function(function, None, attacher, settings);
        }
        set
    }

    /// For a kernel where no function can be probed. It notes one state for each layer, as one for
    /// each function would only repeat `reason`.
    pub fn refuse_table(&mut self, table: &ProbeTable, reason: &str) {
        let state = |layer| {
            let functions = table.functions.iter().chain(&DIRECTORY_LOCK);
            let wanted = functions.filter(|it| it.layer() == layer && !it.is_hot());
            let mut ops: Vec<Op> = wanted.flat_map(Function::ops).collect();
            if layer == Layer::Wait {
                let slow_paths = table.slow_paths.iter().chain([&PENDING_LOOKUP]);
                ops.extend(slow_paths.map(|path| path.op.op()));
            }
            ops.sort();
            ops.dedup();
            ProbeReport::new(layer, table.module, ops).with(ProbeStatus::Unavailable, reason)
        };
        let rpc = (!table.protocols.is_empty()).then_some(Layer::Rpc);
        let layers = [Layer::Vfs, Layer::Wait].into_iter().chain(rpc);
        self.states.extend(layers.map(state));
    }

    /// Whether a module has been loaded or unloaded since. Unloading ends its kprobes, and it may
    /// be loaded and mounted again between two polls.
    pub fn is_stale(&self) -> bool {
        self.modules.iter().any(|load| !load.is_current())
    }

    fn add_function(
        &mut self,
        function: &Function,
        client: Option<ClientRef>,
        attacher: &mut Attacher,
        settings: &TraceSettings,
    ) {
        let id = self.take_id();
        let module = function
            .module
            .or(client.map(|it| it.probes.module))
            .unwrap_or_default();
        if function.is_replaced(attacher.symbols, module) {
            return;
        }
        let site = attacher.symbols.find(function.names, module);
        let name = match &site {
            Ok(Some(site)) => site.name,
            Ok(None) if function.optional => return,
            _ => function.names[0],
        };
        let state = ProbeReport::new(function.layer(), name, function.ops());
        if let Some(reason) = settings.why_not(function) {
            return self.states.push(state.with(ProbeStatus::Off, &reason));
        }
        let attached = site.and_then(|site| {
            let site = site.with_context(|| format!("this kernel has no {name}"))?;
            let mut plan = describe(function, client, attacher.btf)?;
            plan.probe.id = id;

            Ok(self.keep(plan.probe, attacher.attach(site, Programs::Call, &plan)?))
        });
        self.states.push(state.after(attached));
    }

    fn add_slow_path(
        &mut self,
        path: &KernelSlowPath,
        client: Option<ClientRef>,
        attacher: &Attacher,
        settings: &TraceSettings,
    ) {
        let id = self.take_id();
        let state = ProbeReport::new(Layer::Wait, path.callers.names[0], vec![path.op.op()]);
        if let Some(reason) = settings.why_not_layer(Layer::Wait, false) {
            return self.states.push(state.with(ProbeStatus::Off, &reason));
        }
        let attached = describe_slow_path(path, client, attacher.btf).and_then(|mut plan| {
            plan.probe.id = id;
            Ok(self.keep(plan.probe, attacher.attach_slow_path(path, &plan)?))
        });
        self.states.push(state.after(attached));
    }

    pub fn note(&mut self, states: Vec<ProbeReport>) {
        self.states.extend(states);
    }

    pub fn start_requests(&self, maps: &mut Maps) -> Result<()> {
        self.requests.iter().try_for_each(|it| it.start(maps))
    }

    /// Turns off the protocols whose layouts live requests have refuted, and gives their links.
    pub fn review_requests(
        &mut self,
        served: &[ClientRef],
        maps: &mut Maps,
        journal: &mut Journal,
    ) -> Vec<Link> {
        let mut refuted = Vec::new();
        let is_refuted =
            |it: &mut RequestProbes| it.review(maps).map(|it| refuted.push(it)).is_some();
        let stopped = self.requests.extract_if(.., is_refuted);
        let mut links = Vec::from_iter(stopped.flat_map(RequestProbes::into_links));
        let mut tell = |fs: FileSystem, state: ProbeReport| {
            if state.status == ProbeStatus::Unavailable {
                let reason = state.reason.as_deref().unwrap_or_default();
                let warning = format!("some of {fs}'s requests are no longer traced: {reason}");
                log::warn!("{warning}");
                journal.warn(warning);
            }
            journal.probes(fs, [state]);
        };
        for state in refuted {
            self.states.retain(|it| it.function != state.function);
            self.states.push(state.clone());
            served.iter().for_each(|it| tell(it.fs, state.clone()));
        }
        if let Some(own) = &mut self.own
            && let Some(stopped) = own.stop_if_refuted(maps)
        {
            links.extend(stopped);
            served
                .iter()
                .for_each(|it| tell(it.fs, own.final_state(it)));
        }
        links
    }

    fn keep(&mut self, probe: Probe, attached: Attached) -> Mechanism {
        self.probes.insert(probe.id, probe);
        self.links.extend(attached.links);
        attached.mechanism
    }

    pub fn note_detached(&self, client: ClientRef, journal: &mut Journal) {
        let detached = |it: &ProbeReport| {
            it.clone()
                .with(ProbeStatus::Detached, "its last mount has gone")
        };
        journal.probes(client.fs, self.states(client).map(detached));
    }

    /// The states that concern one client of the family.
    pub fn states(&self, client: ClientRef) -> impl Iterator<Item = &ProbeReport> {
        let own = self.own.as_ref().and_then(|it| it.state(&client));
        self.states.iter().chain(own)
    }

    pub fn probe(&self, id: u16) -> Option<&Probe> {
        let mut requests = self.requests.iter().map(|it| &it.probe);
        (self.probes.get(&id))
            .or_else(|| requests.find(|it| it.id == id))
            .or_else(|| self.own.as_ref()?.probe().filter(|it| it.id == id))
    }

    pub fn numbered_server(&self, id: u16) -> Option<Route> {
        let probes = self.requests.iter().find(|it| it.probe.id == id)?;
        probes.numbered_server()
    }

    pub fn into_links(self) -> Vec<Link> {
        let requests = self.requests.into_iter();
        let requests = requests.flat_map(RequestProbes::into_links);
        let own = self.own.into_iter().flat_map(OwnLayer::into_links);
        self.links.into_iter().chain(requests).chain(own).collect()
    }
}
