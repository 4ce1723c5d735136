//! The real probes count a large node's requests. No lab has 500 servers, so the requests are put
//! straight into the probes' table, and the program that ends them runs when this test seeks.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, SeekFrom};

use bytemuck::Zeroable;
use fstrace_common::count::{Call, Cell, DEFAULT_CELLS, layer};
use fstrace_common::identity::owner;
use fstrace_common::request::{Request, RequestKey};
use fstrace_common::settings::Settings;

use super::{JobCells, Occasion};
use crate::kernel::{Hook, Link, Maps, ProbeLoader, ProgramName, ProgramSpec, Words};
use crate::kernel::{access, monotonic_ns};
use crate::model::Owner;

const RANKS: u32 = 128;
const SERVERS: u32 = 500;
const KINDS: u16 = 4;
/// Each in another doubling, and so far from its end that a busy machine does not reach the next.
const DURATIONS_NS: [u64; 4] = [1 << 31, 1 << 32, 1 << 33, 1 << 34];

struct TestNode {
    maps: Maps,
    jobs: JobCells,
    file: File,
    _link: Link,
}

impl TestNode {
    /// `None` where this process may not trace.
    fn new() -> Option<Self> {
        if let Err(reason) = access::check() {
            eprintln!("skipped: {reason}");
            return None;
        }
        let settings = Settings {
            slow_ns: u64::MAX,
            ..Settings::default()
        };
        let loader = ProbeLoader::new(&settings, DEFAULT_CELLS).unwrap();
        // The tracepoint's second argument is the system call's result.
        let spec = ProgramSpec::of_words(Words {
            subject: Some(1),
            ..Words::default()
        });
        let program = loader.load(ProgramName::RpcFree, Hook::RawTracepoint, &spec);
        let maps = loader.maps().unwrap();
        maps.control.set_generation(1);
        Some(Self {
            maps,
            jobs: JobCells::default(),
            file: tempfile::tempfile().unwrap(),
            _link: Link::raw_tracepoint(&program.unwrap(), c"sys_exit").unwrap(),
        })
    }

    fn add(&mut self, rank: u32, job: &str, occasion: Occasion) {
        let described = Owner {
            pid: Some(rank),
            job: Some(job.into()),
            ..Owner::default()
        };
        (self.jobs).add(id_of(rank), &described, occasion, &mut self.maps.jobs);
    }

    fn request(&mut self, rank: u32, target: u32, op: u16, duration_ns: u64) {
        /// No other program's system call gives this result.
        const ID: u64 = 0x7f_5ace_7e57;
        let request = Request {
            call: Call {
                owner: id_of(rank),
                target,
                op,
                layer: layer::FIRST_PROTOCOL,
                ..Call::default()
            },
            start_ns: monotonic_ns().saturating_sub(duration_ns),
            ..Request::zeroed()
        };
        let key = RequestKey { space: 0, id: ID };
        self.maps.requests.set(key, request).unwrap();
        while self.maps.requests.get(&key).is_some() {
            self.file.seek(SeekFrom::Start(ID)).unwrap();
        }
    }

    fn use_every_server(&mut self, rank: u32) {
        for target in 1..=SERVERS {
            for op in 0..KINDS {
                for duration_ns in DURATIONS_NS {
                    self.request(rank, target, op, duration_ns);
                }
            }
        }
    }
}

fn id_of(rank: u32) -> u64 {
    owner::new(0, rank)
}

fn calls(cell: &Cell) -> u32 {
    cell.buckets.iter().sum()
}

#[test]
fn ranks_that_use_every_server_keep_their_job_and_server() {
    let Some(mut node) = TestNode::new() else {
        return;
    };
    let job_of = |rank: u32| ["71", "72"][rank as usize % 2];
    for rank in 1..=RANKS {
        node.add(rank, job_of(rank), Occasion::Announced);
        node.use_every_server(rank);
    }
    assert_eq!(node.maps.overflow.entries().len(), 0);
    let cells = node.maps.cells.entries();
    assert!(cells.len() < DEFAULT_CELLS as usize / 2, "{}", cells.len());
    let mut counts = HashMap::<_, u32>::new();
    for (call, cell) in &cells {
        let job = match owner::pid(call.owner) {
            Some(rank) => job_of(rank),
            None => node.jobs.job(call.owner).unwrap().job.as_deref().unwrap(),
        };
        *counts.entry((job, call.target, call.op)).or_default() += calls(cell);
    }
    assert_eq!(counts.len(), 2 * SERVERS as usize * usize::from(KINDS));
    let each = RANKS / 2 * DURATIONS_NS.len() as u32;
    assert!(counts.values().all(|count| *count == each));

    // The next generation has its quota anew, and a process without a job's id is never merged.
    node.use_every_server(RANKS + 1);
    node.maps.control.set_generation(2);
    node.request(1, 1, 0, 1);
    let cells = node.maps.cells.entries();
    let total = |wanted: &dyn Fn(&Call) -> bool| -> u32 {
        let cells = cells.iter().filter(|(call, _)| wanted(call));
        cells.map(|(_, cell)| calls(cell)).sum()
    };
    assert_eq!(total(&|it| it.generation == 2 && it.owner == id_of(1)), 1);
    assert_eq!(
        total(&|it| it.owner == id_of(RANKS + 1)),
        SERVERS * u32::from(KINDS) * DURATIONS_NS.len() as u32
    );
}

#[test]
fn a_storm_leaves_room_and_a_job_outlasts_its_processes_by_a_sweep() {
    let Some(mut node) = TestNode::new() else {
        return;
    };
    let capacity = node.maps.jobs.capacity();
    for rank in 2..2 + capacity as u32 {
        node.add(rank, "storm", Occasion::Announced);
    }
    node.add(1, "lasting", Occasion::MadeRequests);
    assert_eq!(node.maps.jobs.entries().len(), capacity / 2 + 1);

    let [lasting, storm] = [1, 2].map(|rank| node.maps.jobs.get(&id_of(rank)).unwrap());
    for is_storm_known in [true, false] {
        (node.jobs).sweep(|process| process == id_of(1), &mut node.maps.jobs);
        assert_eq!(node.maps.jobs.entries(), [(id_of(1), lasting)]);
        assert_eq!(node.jobs.job(storm).is_some(), is_storm_known);
        assert_eq!(node.jobs.job(lasting).unwrap().pid, None);
    }
}
