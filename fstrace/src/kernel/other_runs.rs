//! Reads the maps of other fstrace runs on this node, such as the service, and gives the calls that
//! they are timing.

use aya::maps::{MapData, loaded_maps};
use fstrace_common::count::Call;
use fstrace_common::request::{Request, RequestKey};
use fstrace_common::thread::Thread;

use super::maps::{HashTable, MappedArray};

/// A call that has begun and not ended.
#[derive(Clone, Copy, Debug)]
pub struct OpenCall {
    pub tid: u32,
    /// Only the layer and operation are of use: owner and mount ids mean nothing outside their run.
    pub call: Call,
    pub start_ns: u64,
}

/// Reads the other runs' maps directly, as their processes may themselves be blocked. A map with
/// other key or value sizes belongs to another release or tool, and is skipped.
pub fn open_calls() -> Vec<OpenCall> {
    let mut calls = Vec::new();
    for info in loaded_maps().flatten() {
        let open = || MapData::from_id(info.id()).ok();
        match info.name_as_str() {
            Some("THREADS") => {
                let slots = open().and_then(|map| MappedArray::<Thread>::new(&map).ok());
                let threads = slots.iter().flat_map(MappedArray::threads);
                calls.extend(threads.flat_map(of_thread));
            }
            Some("SPILLED") => {
                let table = open().and_then(|map| HashTable::<u64, Thread>::new(map).ok());
                let entries = table.iter().flat_map(HashTable::entries);
                calls.extend(entries.flat_map(|(_, thread)| of_thread(thread)));
            }
            Some("REQUESTS") => {
                let table = open().and_then(|map| HashTable::<RequestKey, Request>::new(map).ok());
                let entries = table.iter().flat_map(HashTable::entries);
                calls.extend(entries.map(|(_, request)| OpenCall {
                    tid: request.tid,
                    call: request.call,
                    start_ns: request.start_ns,
                }));
            }
            _ => {}
        }
    }
    calls
}

fn of_thread(thread: Thread) -> impl Iterator<Item = OpenCall> {
    let frames = (0..).zip(thread.frames);
    let open = frames.filter(|(_, frame)| frame.start_ns != 0);
    open.map(move |(layer, frame)| OpenCall {
        tid: thread.tid,
        call: Call {
            layer,
            op: frame.op,
            ..Call::default()
        },
        start_ns: frame.start_ns,
    })
}
