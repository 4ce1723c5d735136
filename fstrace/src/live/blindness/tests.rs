//! When a layer is taken for blind, and when it must not be.

use super::*;
use crate::fs::{ceph::CEPH, gluster::GLUSTER, lustre::LUSTRE};
use crate::model::{FileSystem, InFlight, LossCause, Op, OwnerId, Reading, Row, Sample, Subject};

const SECOND: u64 = 1_000_000_000;
const MOUNT: MountId = MountId(1);

/// A session on one mount, with intervals of a second.
struct WatchedNode {
    watch: BlindnessWatch,
    fs: FileSystem,
    now_ns: u64,
    counter: Counter,
    added: Vec<Record>,
}

impl WatchedNode {
    fn new(fs: FileSystem, layers: &[Layer]) -> Self {
        let mut node = Self {
            watch: BlindnessWatch::default(),
            fs,
            now_ns: 100 * SECOND,
            counter: Counter::default(),
            added: Vec::new(),
        };
        node.learn(Record::Mount(Mount {
            id: MOUNT,
            fs,
            path: Some("/mnt".into()),
            source: None,
            aliases: Vec::new(),
            instance: Some("fs-ff01".into()),
            top_layer: Layer::Vfs,
        }));
        for layer in layers {
            node.probe(*layer, "function", ProbeStatus::Attached);
        }
        node
    }

    fn learn(&mut self, record: Record) {
        self.watch.annotate(&mut vec![record], &[]);
    }

    fn probe(&mut self, layer: Layer, function: &str, status: ProbeStatus) {
        self.learn(Record::Probe(ProbeState {
            time_ns: self.now_ns,
            fs: self.fs,
            layer,
            function: function.into(),
            ops: Vec::new(),
            status,
            mechanism: None,
            reason: None,
        }));
    }

    fn pass(&mut self, interval: Interval, requests: u64) {
        let mut records = vec![Record::Interval(Interval {
            start_ns: self.now_ns,
            length_ns: SECOND,
            ..interval
        })];
        self.now_ns += SECOND;
        let reads = DaemonReads {
            mount: MOUNT,
            requests,
        };
        self.watch.annotate(&mut records, &[reads]);
        assert!(matches!(records.pop(), Some(Record::Interval(_))));
        self.added.extend(records);
    }

    /// For ten intervals, the daemon reads 50 requests in each.
    fn serve(&mut self, interval: &Interval) {
        (0..10).for_each(|_| self.pass(interval.clone(), 50));
    }

    /// An interval in which a counter rises by 50 calls, each of `each_ns`.
    fn count(&mut self, source: &str, target: &str, name: &str, each_ns: u64) {
        let (count, sum) = (
            self.counter.count.unwrap_or(0),
            self.counter.sum.unwrap_or(0),
        );
        self.counter = Counter::summed(
            name,
            Counter::NS,
            Some(count + 50),
            Some(sum + 50 * each_ns),
        );
        let sample = Sample {
            subject: Subject {
                target: Some(target.into()),
                ..Subject::default()
            },
            counters: vec![self.counter.clone()],
            ..Sample::default()
        };
        let stats = vec![Reading {
            source: source.into(),
            time_ns: self.now_ns + SECOND,
            length_ns: SECOND,
            samples: vec![sample],
            gone: Vec::new(),
        }];
        self.pass(
            Interval {
                stats,
                ..Interval::default()
            },
            0,
        );
    }

    fn gaps(&self) -> Vec<(Layer, ProbeStatus)> {
        let gap = |record: &Record| match record {
            Record::Probe(state) => Some((state.layer, state.status)),
            _ => None,
        };
        self.added.iter().filter_map(gap).collect()
    }
}

fn with_row(layer: Layer, op: &str) -> Interval {
    let row = Row {
        mount: MOUNT,
        layer,
        op: Op::new(op),
        count: 50,
        ..Row::default()
    };
    Interval {
        rows: vec![row],
        ..Interval::default()
    }
}

#[test]
fn a_blind_layer_is_told_of_once_and_its_gap_ends_when_it_counts() {
    let mut node = WatchedNode::new(GLUSTER, &[Layer::Fop]);
    node.serve(&with_row(Layer::Fop, "read"));
    assert_eq!(node.added, []);
    node.serve(&Interval::default());
    let [Record::Probe(gap), Record::Event(warning)] = &node.added[..] else {
        panic!("{:?}", node.added);
    };
    assert_eq!((gap.time_ns / SECOND, gap.mount()), (110, Some(MOUNT)));
    assert!(
        warning
            .text
            .starts_with("the fop layer of gluster mount 1 is blind")
    );
    node.serve(&with_row(Layer::Fop, "read"));
    let statuses = [ProbeStatus::Unavailable, ProbeStatus::Detached];
    assert_eq!(node.gaps(), statuses.map(|it| (Layer::Fop, it)));
}

#[test]
fn calls_that_are_running_lost_or_older_than_the_probes_are_no_blindness() {
    let running = |layer, at_least, count| Interval {
        in_flight: vec![
            InFlight {
                owner: OwnerId(1),
                mount: Some(MOUNT),
                layer,
                op: Op::new("read"),
                tid: None,
                age_ns: 1,
                at_least,
                target: None,
                path: None,
                path_shortened: false,
            };
            count
        ],
        ..Interval::default()
    };
    let mut losing = Interval::default();
    losing.lost.add(LossCause::NoRoom, 1);
    for (interval, gaps) in [
        (running(Layer::Fop, false, 500), 0),
        (running(Layer::Fop, false, 1), 1),
        (running(Layer::Vfs, true, 1), 0),
        (losing, 0),
        (running(Layer::Vfs, false, 500), 1),
    ] {
        let mut node = WatchedNode::new(GLUSTER, &[Layer::Fop]);
        node.serve(&interval);
        assert_eq!(node.gaps().len(), gaps, "{interval:?}");
    }
}

#[test]
fn only_a_layer_that_is_probed_on_this_very_mount_can_be_blind() {
    for (function, status, gaps) in [
        ("glusterfs of mount 1", ProbeStatus::Attached, 1),
        ("glusterfs of mount 2", ProbeStatus::Attached, 0),
        ("glusterfs of mount 1", ProbeStatus::Off, 0),
        ("glusterfs of mount 1", ProbeStatus::Unavailable, 0),
    ] {
        let mut node = WatchedNode::new(GLUSTER, &[]);
        node.probe(Layer::Fop, function, status);
        node.serve(&Interval::default());
        assert_eq!(node.gaps().len(), gaps, "{function} {status:?}");
    }
}

#[test]
fn a_layer_is_held_only_to_calls_that_no_cache_answers() {
    for (op, gaps) in [("read", 0), ("getattr", 0), ("mkdir", 1)] {
        let mut node = WatchedNode::new(CEPH, &[Layer::Vfs, Layer::Rpc]);
        node.serve(&with_row(Layer::Vfs, op));
        assert_eq!(node.gaps().len(), gaps, "{op}");
    }
}

#[test]
fn pings_and_other_mounts_requests_prove_nothing() {
    for (device, name, gaps) in [
        ("fs-OST0000-osc-ff01", "obd_ping", 0),
        ("fs-OST0000-osc-ff02", "ost_write", 0),
        ("fs-OST0000-osc-ff01", "ost_write", 1),
    ] {
        let mut node = WatchedNode::new(LUSTRE, &[Layer::Vfs, Layer::Rpc]);
        (0..10).for_each(|_| node.count("lustre-targets", device, name, 1000));
        assert_eq!(node.gaps().len(), gaps, "{device} {name}");
    }
}

#[test]
fn a_backlog_from_before_the_start_proves_nothing_however_long_it_lasts() {
    let mut node = WatchedNode::new(CEPH, &[Layer::Vfs, Layer::Rpc]);
    for second in 1..200 {
        node.count("ceph-client", "fs-ff01", "write_latency", second * SECOND);
    }
    assert_eq!(node.gaps(), []);
    (0..3).for_each(|_| node.count("ceph-client", "fs-ff01", "write_latency", 1000));
    let blind = [Layer::Vfs, Layer::Rpc].map(|it| (it, ProbeStatus::Unavailable));
    assert_eq!(node.gaps(), blind);
}
