//! Attaches one client's table of probes, and keeps their links and states. A function that cannot
//! be probed costs only its own operations.

use std::collections::HashMap;

use anyhow::{Context, Result};
use fstrace_common::count::layer;
use fstrace_common::probe::{Probe, Route};

use super::Attached;
use super::attacher::{Attacher, Programs};
use super::describe::{describe, describe_slow_path};
use super::requests::RequestProbes;
use super::table::{DIRECTORY_LOCK, Function, KernelSlowPath, PENDING_LOOKUP, ProbeTable};
use crate::kernel::{Link, Maps, ModuleLoad};
use crate::model::{FileSystem, Layer, Mechanism, Op, ProbeStatus};
use crate::trace::client::ClientRef;
use crate::trace::journal::{Journal, ProbeReport};
use crate::trace::settings::TraceSettings;

#[derive(Default)]
pub struct ProbeSet {
    links: Vec<Link>,
    states: Vec<ProbeReport>,
    probes: HashMap<u16, Probe>,
    requests: Vec<RequestProbes>,
    /// The load of the module that the probes are on. `None` for probes on the kernel itself.
    module: Option<ModuleLoad>,
}

impl ProbeSet {
    pub fn attach(client: ClientRef, attacher: &mut Attacher, settings: &TraceSettings) -> Self {
        let (mut set, table) = (Self::default(), client.probes);
        // Each client has probe ids of its own, the same each time that it is attached. Those below
        // 256 are for the probes that serve every file system.
        let mut ids = (client.kind as u16 + 1) << 8..;
        for (function, id) in table.functions.iter().zip(&mut ids) {
            set.add_function(function, Some(client), id, attacher, settings);
        }
        for (path, id) in table.slow_paths.iter().zip(&mut ids) {
            set.add_slow_path(path, Some(client), id, attacher, settings);
        }
        let protocols = table
            .protocols
            .iter()
            .filter(|_| settings.wants(Layer::Rpc));
        for ((protocol, layer), id) in protocols.zip(layer::FIRST_PROTOCOL..).zip(ids) {
            let probe = Probe {
                id,
                layer: layer.into(),
                mount_kind: client.kind,
                ..Probe::default()
            };
            let attached = RequestProbes::attach(protocol, probe, attacher).map(|probes| {
                let mechanism = probes.attached.mechanism;
                set.requests.push(probes);
                mechanism
            });
            set.states
                .push(RequestProbes::report(protocol).after(attached));
        }
        set
    }

    pub fn attach_common(
        attacher: &mut Attacher,
        settings: &TraceSettings,
        links: Vec<Link>,
    ) -> Self {
        let mut set = Self {
            links,
            ..Self::default()
        };
        set.add_slow_path(&PENDING_LOOKUP, None, 1, attacher, settings);
        for (function, id) in DIRECTORY_LOCK.iter().zip(2..) {
            set.add_function(function, None, id, attacher, settings);
        }
        set
    }

    /// A set for a kernel where nothing can be probed. It has one state for each layer, as one for
    /// each function would only repeat `reason`.
    pub fn impossible(table: &ProbeTable, reason: &str) -> Self {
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
        let states = [Layer::Vfs, Layer::Wait]
            .into_iter()
            .chain(rpc)
            .map(state)
            .collect();
        Self {
            states,
            ..Self::default()
        }
    }

    pub fn lasting_for(self, module: Option<ModuleLoad>) -> Self {
        Self { module, ..self }
    }

    /// Whether the module has been unloaded since, which ends its kprobes. It may be loaded and
    /// mounted again between two polls.
    pub fn is_stale(&self) -> bool {
        self.module.is_some_and(|load| !load.is_current())
    }

    fn add_function(
        &mut self,
        function: &Function,
        client: Option<ClientRef>,
        id: u16,
        attacher: &mut Attacher,
        settings: &TraceSettings,
    ) {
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
        id: u16,
        attacher: &Attacher,
        settings: &TraceSettings,
    ) {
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

    pub fn start_requests(&self, maps: &mut Maps) -> Result<()> {
        self.requests.iter().try_for_each(|it| it.start(maps))
    }

    /// Turns off the protocols whose layouts live requests have refuted, and gives their links.
    pub fn review_requests(
        &mut self,
        fs: FileSystem,
        maps: &mut Maps,
        journal: &mut Journal,
    ) -> Vec<Link> {
        let mut refuted = Vec::new();
        let is_refuted =
            |it: &mut RequestProbes| it.review(maps).map(|it| refuted.push(it)).is_some();
        let stopped = self.requests.extract_if(.., is_refuted);
        let links = stopped.flat_map(RequestProbes::into_links).collect();
        for state in refuted {
            let reason = state.reason.as_deref().unwrap_or_default();
            let warning = format!("some of {fs}'s requests are no longer traced: {reason}");
            log::warn!("{warning}");
            journal.warn(warning);
            self.states.retain(|it| it.function != state.function);
            self.states.push(state.clone());
            journal.probes(fs, [state]);
        }
        links
    }

    fn keep(&mut self, probe: Probe, attached: Attached) -> Mechanism {
        self.probes.insert(probe.id, probe);
        self.links.extend(attached.links);
        attached.mechanism
    }

    pub fn note_detached(&self, fs: FileSystem, journal: &mut Journal) {
        let detached = |it: &ProbeReport| {
            it.clone()
                .with(ProbeStatus::Detached, "its last mount has gone")
        };
        journal.probes(fs, self.states.iter().map(detached));
    }

    pub fn states(&self) -> &[ProbeReport] {
        &self.states
    }

    pub fn probe(&self, id: u16) -> Option<&Probe> {
        let mut requests = self.requests.iter().map(|it| &it.probe);
        (self.probes.get(&id)).or_else(|| requests.find(|it| it.id == id))
    }

    pub fn numbered_server(&self, id: u16) -> Option<Route> {
        let probes = self.requests.iter().find(|it| it.probe.id == id)?;
        probes.numbered_server()
    }

    pub fn into_links(self) -> Vec<Link> {
        let requests = self.requests.into_iter();
        let requests = requests.flat_map(RequestProbes::into_links);
        self.links.into_iter().chain(requests).collect()
    }
}
