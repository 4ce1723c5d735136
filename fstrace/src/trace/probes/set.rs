//! Attaches one client's table of probes, and keeps their links and states. A function that cannot
//! be probed costs only its own operations.

use std::collections::HashMap;

use anyhow::{Context, Result};
use fstrace_common::count::layer;
use fstrace_common::probe::{Probe, Route};

use super::Attached;
use super::attacher::{Attacher, Programs};
use super::describe::{describe, describe_slow_path};
use super::table::{
    DIRECTORY_LOCK, Function, KernelProtocol, KernelSlowPath, PENDING_LOOKUP, ProbeTable,
    RequestPoint,
};
use crate::kernel::{Link, ModuleLoad, ProgramName, ProgramSpec, Words};
use crate::model::{FileSystem, Layer, Mechanism, Op, ProbeStatus};
use crate::trace::client::ClientRef;
use crate::trace::journal::{Journal, ProbeReport};
use crate::trace::settings::TraceSettings;

#[derive(Default)]
pub struct ProbeSet {
    links: Vec<Link>,
    states: Vec<ProbeReport>,
    probes: HashMap<u16, Probe>,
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
            let attached = set.attach_protocol(protocol, probe, attacher);
            let state = ProbeReport::new(Layer::Rpc, protocol.end.function, Vec::new());
            set.states.push(state.after(attached));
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

    /// Attaches all of a protocol's points or none, since a request that only begins would never
    /// end.
    fn attach_protocol(
        &mut self,
        protocol: &KernelProtocol,
        probe: Probe,
        attacher: &mut Attacher,
    ) -> Result<Mechanism> {
        let symbols = attacher.symbols;
        let site = |point: &RequestPoint| {
            let site = symbols.find(&[point.function], protocol.module)?;
            site.with_context(|| format!("this kernel has no {}", point.function))
        };
        let btf = attacher.btf_of(site(&protocol.end)?.module).with_context(|| {
            format!(
                "the {} module has no BTF to read its requests with, so only the file system's own \
                 counters tell of its servers",
                protocol.module
            )
        })?;
        let layout = (protocol.layout)(&btf)?;
        let probe = Probe {
            request: layout.request,
            superblock: layout.superblock,
            ..probe
        };
        let frees = protocol
            .free
            .iter()
            .map(|point| (point, ProgramName::RpcFree));
        let begins = protocol
            .begin
            .iter()
            .map(|point| (point, ProgramName::RpcBegin));
        let mut all = Attached {
            mechanism: Mechanism::Fentry,
            links: Vec::new(),
        };
        for (point, entry) in frees
            .chain([(&protocol.end, ProgramName::RpcEnd)])
            .chain(begins)
        {
            let member = point.member.map_or(Ok(0), |member| btf.offset(member))?;
            let object = Route {
                bias: -(member as i64),
                ..Route::default()
            };
            let words = Words {
                subject: Some(point.argument),
                ..Words::default()
            };
            let plan = ProgramSpec {
                probe: Probe { object, ..probe },
                words,
            };
            let attached = attacher.attach(site(point)?, Programs::AtEntry(entry), &plan)?;
            all.mechanism = attached.mechanism;
            all.links.extend(attached.links);
        }
        Ok(self.keep(probe, all))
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
        self.probes.get(&id)
    }

    pub fn into_links(self) -> Vec<Link> {
        self.links
    }
}
