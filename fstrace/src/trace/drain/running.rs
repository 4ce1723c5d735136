//! Takes the probes' open frames and requests, and gives an interval's calls in flight.

use std::collections::HashMap;

use fstrace_common::count::{Call, layer};
use fstrace_common::probe::Probe;
use fstrace_common::request::{Request, RequestKey, numbered_target};
use fstrace_common::settings::Offsets;
use fstrace_common::thread::Thread;

use super::NodeState;
use super::missed_returns::is_disarmed;
use super::node::NamedCall;
use super::path::{DentryNames, FilePath};
use crate::kernel::{KernelMemory, KernelReader, Maps};
use crate::model::{InFlight, Layer};
use crate::trace::probes::KernelProbes;

pub struct RunningCallReader {
    offsets: Offsets,
    /// Calls of at least this age have their paths read. `None` if no paths are wanted.
    path_age_ns: Option<u64>,
    /// Kept by the address of the task or `kiocb` and the call's start, so that a long wait's path
    /// is read once.
    paths: HashMap<(u64, u64), Option<FilePath>>,
}

#[derive(Default)]
pub struct RunningCalls {
    pub calls: Vec<InFlight>,
    /// Includes the requests that are left out of `calls` because no client mount made them.
    pub count: u64,
}

impl RunningCallReader {
    pub fn new(offsets: Offsets, path_age_ns: Option<u64>) -> Self {
        Self {
            offsets,
            path_age_ns,
            paths: HashMap::new(),
        }
    }

    /// Ages are as of `end_ns`, and calls that began later belong to the next interval.
    pub fn snapshot(
        &mut self,
        threads: &[Thread],
        requests: &[(u64, Request)],
        end_ns: u64,
        probes: &KernelProbes,
        node: &mut NodeState,
    ) -> RunningCalls {
        let mut snapshot = RunningCalls::default();
        let mut known_paths = std::mem::take(&mut self.paths);
        for thread in threads {
            let frames = [layer::VFS, layer::WAIT].into_iter().zip(&thread.frames);
            for (layer, frame) in frames.filter(|(_, frame)| (1..=end_ns).contains(&frame.start_ns))
            {
                let is_still_open = || {
                    node.maps
                        .thread(thread.task)
                        .is_some_and(|now| now.frames[usize::from(layer)] == *frame)
                };
                let key = (thread.task, frame.start_ns);
                let (memory, mut names) = (KernelReader::new(&node.maps), None);
                let wants_path = self
                    .path_age_ns
                    .is_some_and(|age| end_ns - frame.start_ns >= age);
                if wants_path && !known_paths.contains_key(&key) {
                    // Once the call has ended, its dentry may be reused for another file.
                    names = (probes.probe(frame.probe))
                        .and_then(|probe| self.names(&memory, frame.object, probe))
                        .filter(|_| is_still_open() && !is_disarmed(&memory, frame));
                }
                let call = Call {
                    owner: thread.owner,
                    mount: frame.mount,
                    op: frame.op,
                    layer,
                    ..Call::default()
                };
                snapshot.count += 1;
                let Some(named) = node.call(&call) else {
                    continue;
                };
                let path = known_paths
                    .remove(&key)
                    .unwrap_or_else(|| names.map(|names| node.path(&names, frame.mount)));
                if wants_path {
                    self.paths.insert(key, path.clone());
                }
                snapshot
                    .calls
                    .push(in_flight(named, thread.tid, end_ns - frame.start_ns, path));
            }
        }
        for (address, request) in requests
            .iter()
            .filter(|(_, request)| request.start_ns <= end_ns)
        {
            let mut call = request.call;
            // A numbered server is chosen after the request begins, and again when one fails.
            if call.layer >= layer::FIRST_PROTOCOL
                && let Some(route) = probes.numbered_server(request.probe)
            {
                let memory = KernelReader::new(&node.maps);
                let number = memory
                    .follow(*address, &route)
                    .and_then(|at| memory.read(at, 0));
                call.target =
                    numbered_target(number.filter(|number| *number < 1 << 20).unwrap_or(-1));
            }
            snapshot.count += 1;
            let (key, age_ns) = ((*address, request.start_ns), end_ns - request.start_ns);
            let mut path = None;
            if call.layer == layer::AIO && self.path_age_ns.is_some_and(|age| age_ns >= age) {
                path = known_paths.remove(&key).unwrap_or_else(|| {
                    let names = self.names_of_aio(*address, request, probes, &node.maps)?;
                    Some(node.path(&names, call.mount))
                });
                self.paths.insert(key, path.clone());
            }
            let named = node.call(&call);
            (snapshot.calls).extend(named.map(|it| in_flight(it, request.tid, age_ns, path)));
        }
        share_within_threads(&mut snapshot.calls);
        snapshot
    }

    fn names(&self, memory: &impl KernelMemory, object: u64, probe: &Probe) -> Option<DentryNames> {
        let dentry = (probe.has_path != 0).then(|| memory.follow(object, &probe.dentry))??;
        DentryNames::of_dentry(memory, dentry, &self.offsets)
    }

    fn names_of_aio(
        &self,
        kiocb: u64,
        request: &Request,
        probes: &KernelProbes,
        maps: &Maps,
    ) -> Option<DentryNames> {
        let (probe, memory) = (probes.probe(request.probe)?, &KernelReader::new(maps));
        let names = self.names(memory, memory.follow(kiocb, &probe.object)?, probe)?;
        // Once the call has completed, its `kiocb` may be reused for another.
        let now = maps.requests.get(&RequestKey {
            space: 0,
            id: kiocb,
        })?;
        (now.start_ns == request.start_ns).then_some(names)
    }
}

fn in_flight(named: NamedCall, tid: u32, age_ns: u64, path: Option<FilePath>) -> InFlight {
    InFlight {
        owner: named.owner,
        mount: Some(named.mount),
        layer: named.layer,
        op: named.op,
        tid: Some(tid).filter(|tid| *tid != 0),
        age_ns,
        at_least: false,
        target: named.target,
        path_shortened: path.as_ref().is_some_and(|path| path.shortened),
        path: path.map(|path| path.text),
    }
}

/// Shares paths and servers among a thread's nested calls. Inner calls take the path of the
/// outermost, and all but requests take the server of the oldest request. An asynchronous call is
/// nested in none.
fn share_within_threads(calls: &mut [InFlight]) {
    let thread = |call: &InFlight| call.tid.filter(|_| call.layer != Layer::Aio);
    calls.sort_by_key(|call| {
        (
            thread(call),
            call.layer == Layer::Rpc,
            std::cmp::Reverse(call.age_ns),
        )
    });
    for of_thread in calls.chunk_by_mut(|a, b| thread(a).is_some() && thread(a) == thread(b)) {
        let outer = of_thread
            .iter()
            .find(|call| call.layer == Layer::Vfs)
            .unwrap_or(&of_thread[0])
            .clone();
        let is_within = |call: &InFlight| call.age_ns <= outer.age_ns && call.mount == outer.mount;
        let target = of_thread
            .iter()
            .filter(|call| is_within(call))
            .find_map(|call| call.target.clone());
        for call in of_thread.iter_mut().filter(|call| is_within(call)) {
            if call.path.is_none() {
                (call.path, call.path_shortened) = (outer.path.clone(), outer.path_shortened);
            }
            if call.layer != Layer::Rpc {
                call.target.clone_from(&target);
            }
        }
    }
    calls.sort_by_key(|call| std::cmp::Reverse(call.age_ns));
}
