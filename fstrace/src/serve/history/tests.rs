use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::analysis::{Catalog, Tally};
use crate::capture::{HISTORY_FOLDER, Reader};
use crate::counters::Accumulator;
use crate::model::example::*;
use crate::model::*;

const DAY: u64 = 86_400;

struct Node {
    keep: TempDir,
    builder: HistoryBuilder,
    catalog: Catalog,
    files: HistoryFiles,
}

impl Node {
    fn new(max_bytes: u64, days: u64) -> Self {
        let keep = TempDir::new().unwrap();
        let mut node = Self {
            files: HistoryFiles::new(
                keep.path(),
                "node1",
                max_bytes,
                Duration::from_secs(days * DAY),
            ),
            builder: HistoryBuilder::new(&header("node1"), 10 * SECOND),
            catalog: Catalog::new("node1".into()),
            keep,
        };
        node.push(Record::Mount(mount(1, crate::fs::ceph::CEPH, "/shared")));
        (1..=4)
            .for_each(|pid| node.push(Record::Owner(process(pid, ["a", "b"][pid as usize % 2]))));
        node
    }

    fn push(&mut self, record: Record) {
        self.catalog.learn(&record);
        for interval in self
            .builder
            .push(&self.catalog, &record, !self.files.is_stalled())
        {
            self.files.add(interval);
        }
    }

    /// Each process makes one call of each of `ops` in every ten seconds.
    fn pass(&mut self, seconds: std::ops::Range<u64>, ops: &[&str]) {
        for second in seconds.step_by(10) {
            let noise = |pid: u64| (second + pid).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            let rows =
                (1..=4).flat_map(|pid| ops.iter().map(move |op| row(pid, op, &[noise(pid)])));
            self.push(Record::Interval(Interval {
                length_ns: 10 * SECOND,
                ..interval(second, rows.collect())
            }));
        }
    }

    fn folder(&self) -> PathBuf {
        self.keep.path().join(HISTORY_FOLDER)
    }

    fn paths(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder()).unwrap();
        let mut paths = Vec::from_iter(entries.map(|it| it.unwrap().path()));
        paths.sort();
        paths
    }

    fn intervals(&self) -> Vec<Interval> {
        self.paths()
            .iter()
            .flat_map(|it| intervals(Reader::open(it).unwrap()))
            .collect()
    }
}

fn intervals(mut reader: Reader) -> Vec<Interval> {
    let intervals = reader.by_ref().filter_map(|record| match record {
        Record::Interval(interval) => Some(interval),
        _ => None,
    });
    let intervals = intervals.collect();
    assert_eq!(reader.finish().warnings, [""; 0]);
    intervals
}

fn calls(intervals: &[Interval]) -> u64 {
    intervals
        .iter()
        .flat_map(|it| &it.rows)
        .map(|row| row.count)
        .sum()
}

#[test]
fn processes_are_summed_by_job_in_private_files_of_ten_minutes() {
    let mut node = Node::new(1 << 30, 14);
    node.pass(0..1500, &["read"]);
    let names = node
        .paths()
        .into_iter()
        .map(|it| it.file_name().unwrap().to_owned());
    let expected = ["000000", "001000", "002000"]
        .map(|it| format!("node1.20260101T{it}Z.id-of-no-1.history.gz"));
    assert!(names.eq(expected.iter().map(String::as_str)));
    let intervals = node.intervals();
    assert_eq!((intervals.len(), calls(&intervals)), (150, 600));
    assert!(intervals.iter().all(|it| it.rows.len() == 2));
    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        (mode(&node.folder()), mode(&node.paths()[0])),
        (0o700, 0o600)
    );
}

#[test]
fn sums_are_exact_and_quantiles_within_13_percent() {
    let mut node = Node::new(1 << 30, 14);
    let medians = (0..200).map(|step| 1000 + step * step * 137);
    let rows = Vec::from_iter(medians.map(|ns| Row {
        bytes: ns,
        ..row(1, "read", &[40, ns, 9 * SECOND])
    }));
    for (at, row) in (0..).zip(&rows) {
        node.push(Record::Interval(Interval {
            length_ns: 10 * SECOND,
            ..interval(10 * at, vec![row.clone()])
        }));
    }
    for (kept, row) in node.intervals().iter().zip(&rows) {
        let figures = |it: &Row| (it.count, it.bytes, it.total_ns, it.min_ns, it.max_ns);
        assert_eq!(figures(&kept.rows[0]), figures(row));
        assert_eq!((kept.slow_omitted, kept.slow_unsure), (1, 0));
        let mut tally = Tally::default();
        tally.add(&kept.rows[0]);
        assert!(
            tally.median_ns().abs_diff(row.bytes) * 100 <= row.bytes * 13,
            "{}",
            row.bytes
        );
    }
}

#[test]
fn a_file_that_is_cut_at_any_byte_has_every_whole_interval() {
    let mut node = Node::new(1 << 30, 14);
    let ends = Vec::from_iter((0..5).map(|at| {
        node.pass(10 * at..10 * at + 10, &["read", "write"]);
        node.paths()[0].metadata().unwrap().len() as usize
    }));
    let bytes = fs::read(&node.paths()[0]).unwrap();
    for length in ends[0]..=bytes.len() {
        let reader = Reader::new("cut", std::io::Cursor::new(bytes[..length].to_vec()));
        let (read, whole) = (
            intervals(reader.unwrap()),
            ends.partition_point(|end| *end <= length),
        );
        assert!((whole..=whole + 1).contains(&read.len()), "{length}");
        assert_eq!(calls(&read), 8 * read.len() as u64);
    }
}

#[test]
fn all_is_made_coarser_before_any_is_dropped() {
    const OPS: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
    let mut node = Node::new(2 * (96 << 10), 14);
    let mut lengths = std::collections::BTreeSet::new();
    for file in 0..40 {
        node.pass(600 * file..600 * (file + 1), &OPS);
        let intervals = node.intervals();
        let on_disk = node
            .paths()
            .into_iter()
            .map(|it| it.metadata().unwrap().len());
        assert!(on_disk.sum::<u64>() <= 96 << 10);
        lengths.extend(intervals.iter().map(|it| it.length_ns / SECOND));
        let first = (intervals[0].start_ns - START) / SECOND / 600;
        assert_eq!(calls(&intervals), (file + 1 - first) * 60 * 48);
        assert!(first == 0 || intervals[0].length_ns == 600 * SECOND);
    }
    assert_eq!(Vec::from_iter(lengths), [10, 60, 600]);
    assert!(node.intervals()[0].start_ns > START);
}

#[test]
fn old_days_go_but_not_when_the_clock_leaps() {
    let mut node = Node::new(1 << 30, 1);
    node.pass(0..1200, &["read"]);
    node.pass(400 * DAY..400 * DAY + 10, &["read"]);
    assert_eq!(calls(&node.intervals()), 4 * 121);
    let mut node = Node::new(1 << 30, 1);
    for file in 0..200 {
        node.push(Record::Interval(Interval {
            length_ns: 600 * SECOND,
            ..interval(600 * file, Vec::new())
        }));
    }
    assert!((144..=146).contains(&node.paths().len()));
}

#[test]
fn a_step_of_the_clock_begins_a_new_run_and_loses_nothing() {
    let mut node = Node::new(1 << 30, 14);
    for second in (100..105).chain(50..60) {
        node.push(Record::Interval(interval(
            second,
            vec![row(1, "read", &[100])],
        )));
    }
    let spans = node
        .intervals()
        .into_iter()
        .map(|it| ((it.start_ns - START) / SECOND, it.rows[0].count));
    assert_eq!(Vec::from_iter(spans), [(100, 5), (50, 10)]);
    assert_eq!(node.paths().len(), 2);
}

#[test]
fn what_cannot_be_written_waits() {
    let mut node = Node::new(1 << 30, 14);
    node.pass(0..20, &["read"]);
    let moved = node.keep.path().join("moved");
    fs::rename(node.folder(), &moved).unwrap();
    fs::write(node.folder(), "in the way").unwrap();
    node.pass(20..60, &["read"]);
    assert!(node.files.is_stalled());
    fs::remove_file(node.folder()).unwrap();
    fs::rename(&moved, node.folder()).unwrap();
    node.files.retry();
    node.pass(60..70, &["read"]);
    assert_eq!(calls(&node.intervals()), 4 * 7);
}

#[test]
fn a_servers_busiest_jobs_are_kept_and_the_rest_are_summed() {
    let mut node = Node::new(1 << 30, 14);
    for turn in 0..3 {
        let sample = |job: u64| Sample {
            subject: Subject {
                source: "lustre.job_stats".into(),
                target: Some("scratch-MDT0000".into()),
                job: Some(job.to_string().into()),
                ..Subject::default()
            },
            basis: if turn == 0 {
                Basis::Baseline
            } else {
                Basis::Continued
            },
            counters: vec![Counter {
                count: Some(1000 + job * turn),
                ..Counter::new("open", None)
            }],
            ..Sample::default()
        };
        let stats = vec![Reading {
            source: "lustre-job-stats".into(),
            time_ns: START + (turn + 1) * 10 * SECOND,
            length_ns: turn.min(1) * 10 * SECOND,
            samples: (1..=100).map(sample).collect(),
            gone: Vec::new(),
        }];
        node.push(Record::Interval(Interval {
            stats,
            length_ns: 10 * SECOND,
            ..interval(10 * turn, Vec::new())
        }));
    }
    // The last interval is read without the others.
    let changes = Accumulator::default().advance(&node.intervals()[2].stats);
    let opens = changes[0]
        .blocks
        .iter()
        .map(|it| it.counters[0].count.unwrap());
    let mut opens = Vec::from_iter(opens);
    opens.sort_unstable();
    assert_eq!(opens, Vec::from_iter((91..=100).chain([4095])));
    assert_eq!(changes[0].length_ns, 10 * SECOND);
}
