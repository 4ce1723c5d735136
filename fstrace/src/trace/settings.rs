//! What a run is asked to trace, and how.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

use super::client::Clients;
use super::probes::table::Function;
use crate::model::{Filter, Layer, Op};

#[derive(Clone, Debug)]
pub struct TraceSettings {
    pub clients: Clients,
    /// Whether an operation waits for another program's file lock, under any protocol's name for
    /// it.
    pub is_file_lock: fn(&Op) -> bool,
    /// Decides what is probed. The tracer does not filter rows: it gives those that this rejects
    /// too.
    pub filter: Filter,
    pub probes: ProbeChoice,
    pub daemon_hook: HookChoice,
    /// Files with the types of modules, which take precedence over the modules' own BTF.
    pub btf_files: Vec<PathBuf>,
    /// Calibrate the layouts of requests even where a module has BTF.
    pub calibrates: bool,
    /// Variables that name a job. They take precedence over the schedulers' own.
    pub job_variables: Vec<String>,
    pub slow: Duration,
    pub paths: bool,
    /// The most files that an interval keeps apart. `None` counts nothing by file, nor any sizes.
    pub max_files: Option<usize>,
    pub max_blocked: Option<u32>,
    pub max_cells: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ProbeChoice {
    /// fentry for each function that allows it, and kprobes for the rest
    Auto,
    /// Kprobes alone
    Kprobe,
    /// As auto, but fail where no function allows fentry
    Fentry,
    /// Trace nothing, and read only the file systems' own counters
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum HookChoice {
    /// Time requests in the kernel; failing that, tracepoints, and else uprobes
    Auto,
    /// Costs microseconds a request, and slows nothing else
    Uprobe,
    /// Costs far less a request, and some 20 ns in every system call on the node
    Tracepoint,
}

impl TraceSettings {
    pub fn wants(&self, layer: Layer) -> bool {
        self.filter.layers.admits(&layer)
    }

    /// Whether the `vfs` layer is to be probed. These others need it, to tell their mounts.
    pub fn wants_calls(&self) -> bool {
        [Layer::Vfs, Layer::Wait, Layer::Rpc, Layer::Aio]
            .into_iter()
            .any(|layer| self.wants(layer))
    }

    /// Whether a layer that is too costly to be taken by default was asked for.
    pub fn asks_for(&self, layer: Layer) -> bool {
        self.filter.layers.asks_for(&layer)
            || layer == Layer::Rpc && !self.filter.targets.is_empty()
    }

    /// Why a function is not to be probed. The usual entry points always are, even if other
    /// operations or layers are named: they tell which calls are nested, and in which mount.
    pub fn why_not(&self, function: &Function) -> Option<String> {
        let (layer, op) = (function.layer(), function.op.op());
        if layer == Layer::Vfs {
            let wanted = !function.is_hot() || self.filter.ops.asks_for(&op);
            return (!wanted).then(|| format!("it is probed only with --op {op} or --op all"));
        }
        self.why_not_layer(layer, function.is_hot())
    }

    /// Why a probe of `layer` is not to be attached. A hot probe, one on a very frequent call, is
    /// attached only if its layer is asked for by name.
    pub fn why_not_layer(&self, layer: Layer, is_hot: bool) -> Option<String> {
        let wanted = if is_hot {
            self.asks_for(layer)
        } else {
            self.wants(layer)
        };
        (!wanted).then(|| format!("it is probed only with --layer {layer} or --layer all"))
    }
}
