use crate::analysis::findings::FindingKind::{self, *};
use crate::analysis::{Explanation, IoVerdict, Query, Reporter};
use crate::fs::lustre::LUSTRE;
use crate::model::example::{MILLISECOND as MS, SECOND, START, header, interval, mount, process};
use crate::model::{
    Accesses, FileCalls, Interval, Layer, Life, Op, Outcome, OwnerId, Place, ProbeState,
    ProbeStatus, Record, Row, SizeBucket, example,
};

const MIB: u64 = 1 << 20;

fn file(path: &str) -> Place {
    Place::File(path.into())
}

fn dir(path: &str) -> Place {
    Place::Dir(path.into())
}

/// Calls of process 1 that take `total_ms` together, and move `each_bytes` each.
fn calls(op: &str, place: Place, count: u64, each_bytes: u64, total_ms: u64) -> Row {
    let (bytes, total_ns) = (count * each_bytes, total_ms * MS);
    let size = each_bytes.checked_ilog2().map(|power| SizeBucket {
        low_bytes: 1 << power,
        count,
        bytes,
        total_ns,
    });
    let mut row = example::row(1, op, &vec![total_ns / count; count as usize]);
    (row.bytes, row.total_ns) = (bytes, total_ns);
    row.files.push(FileCalls {
        place: Some(place),
        count,
        bytes,
        total_ns,
        max_ns: row.max_ns,
        accesses: Accesses {
            sizes: Vec::from_iter(size),
            ..Accesses::default()
        },
    });
    row
}

fn by(pid: u64, row: Row) -> Row {
    let owner = OwnerId(pid);
    Row { owner, ..row }
}

fn missing(place: Place, count: u64, total_ms: u64) -> Row {
    Row {
        outcome: Outcome::Missing,
        ..calls("lookup", place, count, 0, total_ms)
    }
}

/// One second on each node, with the start and end of each process of job 7 in milliseconds.
fn explain(nodes: &[Vec<Row>], lives_ms: &[[u64; 2]]) -> Explanation {
    let mut reporter = Reporter::new(Query {
        explains: true,
        ..Query::default()
    });
    for (node, rows) in nodes.iter().enumerate() {
        reporter.begin("run.json", &header(&format!("node{node}")));
        reporter.push(Record::Mount(mount(1, LUSTRE, "/s")));
        reporter.push(Record::Probe(ProbeState {
            time_ns: START,
            fs: LUSTRE,
            layer: Layer::Vfs,
            function: "ll_fsync".into(),
            ops: vec![Op::new("fsync")],
            status: ProbeStatus::Attached,
            mechanism: None,
            reason: None,
        }));
        let lives = (1..).zip(lives_ms).map(|(pid, [start, end])| {
            reporter.push(Record::Owner(process(pid, "7")));
            Life {
                owner: OwnerId(pid.into()),
                start_ns: START + start * MS,
                length_ns: (end - start) * MS,
            }
        });
        let lives = lives.collect();
        reporter.push(Record::Interval(Interval {
            lives,
            ..interval(0, rows.clone())
        }));
    }
    reporter.report().explanations.remove(0)
}

const WHOLE: [u64; 2] = [0, 1000];

fn alone(rows: Vec<Row>) -> Explanation {
    explain(&[rows], &[WHOLE])
}

#[track_caller]
fn assert_causes(explanation: &Explanation, expected: &[(FindingKind, &str, u64)]) {
    let found = explanation.causes.iter().map(|it| {
        let path = it.file.as_ref().or(it.dir.as_ref());
        (it.kind, path.map_or("", |it| it.as_str()), it.time_ns / MS)
    });
    assert_eq!(Vec::from_iter(found), expected, "{explanation:#?}");
}

fn synced_log(total_ms: u64) -> Vec<Row> {
    vec![
        calls("write", file("/s/log"), 20, 80, total_ms / 10),
        calls("fsync", file("/s/log"), 20, 0, total_ms - total_ms / 10),
    ]
}

#[test]
fn a_habit_is_named_by_its_cost_and_not_by_its_count() {
    assert_causes(&alone(synced_log(400)), &[(SyncedWrites, "/s/log", 400)]);
    assert_causes(&alone(synced_log(90)), &[]);
    let cheap = calls("write", file("/s/out"), 100_000, 80, 50);
    assert_causes(&alone(vec![cheap]), &[]);
    let short_job = explain(&[synced_log(20)], &[[500, 530]]);
    assert_causes(&short_job, &[(SyncedWrites, "/s/log", 20)]);
}

#[test]
fn causes_come_costliest_first_and_share_no_time() {
    let mut rows = synced_log(200);
    rows.push(missing(dir("/s/lib"), 600, 300));
    rows.push(calls("getattr", file("/s/flag"), 900, 0, 150));
    rows.push(calls("write", file("/s/big"), 50, 4 * MIB, 340));
    let expected = [
        (LookupStorm, "/s/lib", 300),
        (SyncedWrites, "/s/log", 200),
        (StatPolling, "/s/flag", 150),
    ];
    assert_causes(&alone(rows), &expected);
}

#[test]
fn streaming_and_checkpoints_are_no_habit() {
    let explanation = alone(vec![
        calls("write", file("/s/out"), 200, 4 * MIB, 400),
        calls("fsync", file("/s/out"), 20, 0, 300),
        calls("read", file("/s/in"), 200, MIB, 250),
    ]);
    assert_causes(&explanation, &[]);
    assert_eq!(explanation.verdict, IoVerdict::IoBound);
    assert_eq!(explanation.files[0].file, "/s/out");
}

#[test]
fn small_reads_are_random_only_if_they_jump() {
    let mut reads = calls("read", file("/s/db"), 500, 4096, 500);
    assert_causes(&alone(vec![reads.clone()]), &[(SmallIo, "/s/db", 500)]);
    reads.files[0].accesses.jumps = 480;
    assert_causes(&alone(vec![reads]), &[(RandomReads, "/s/db", 500)]);
}

#[test]
fn unpacking_is_small_files_and_its_lookups_are_no_storm() {
    let mut rows = vec![
        missing(dir("/s/src/a"), 100, 200),
        calls("create", dir("/s/src/a"), 100, 0, 300),
    ];
    let write = |index| calls("write", file(&format!("/s/src/a/{index}")), 1, 900, 2);
    rows.extend((0..100).map(write));
    assert_causes(&alone(rows), &[(SmallFiles, "/s/src/a", 700)]);
}

#[test]
fn the_directory_that_is_searched_most_is_named_before_one_with_a_slow_answer() {
    let rows = vec![
        missing(dir("/s/once"), 1, 300),
        missing(dir("/s/lib"), 99, 200),
    ];
    assert_causes(&alone(rows), &[(LookupStorm, "/s/lib", 500)]);
}

#[test]
fn a_file_that_is_renamed_is_still_one_file() {
    let mut rows = vec![
        missing(dir("/s/out"), 200, 200),
        calls("create", dir("/s/out"), 100, 0, 300),
        calls("rename", dir("/s/out"), 100, 0, 300),
    ];
    for name in 0..100 {
        rows.push(calls(
            "write",
            file(&format!("/s/out/{name}.part")),
            1,
            9,
            1,
        ));
        rows.push(calls("read", file(&format!("/s/out/{name}")), 1, 9, 1));
    }
    let explanation = alone(rows);
    assert_causes(&explanation, &[(SmallFiles, "/s/out", 1000)]);
    assert!(explanation.causes[0].text.starts_with("Work on 100 files"));
}

#[test]
fn one_process_reopens_a_file_but_ranks_that_open_it_once_do_not() {
    let opens = |count, total_ms| calls("open", file("/s/conf"), count, 0, total_ms);
    let reopened = alone(vec![opens(64, 500)]);
    assert_causes(&reopened, &[(Reopening, "/s/conf", 500)]);
    let rows = (1..=64).map(|pid| by(pid, opens(1, 500))).collect();
    assert_causes(&explain(&[rows], &[WHOLE; 64]), &[]);
}

#[test]
fn a_file_is_shared_among_nodes_and_blamed_only_if_they_write_it() {
    let nodes = |op| vec![vec![calls(op, file("/s/all"), 9, 2 * MIB, 600)]; 3];
    let written = explain(&nodes("write"), &[WHOLE]);
    assert_causes(&written, &[(SharedFile, "/s/all", 1800)]);
    let read = explain(&nodes("read"), &[WHOLE]);
    assert_causes(&read, &[]);
    let shared = &read.shared_files[0];
    assert_eq!((shared.nodes, shared.writers), (3, 0));
}

#[test]
fn one_rank_is_blamed_only_if_the_others_do_little() {
    let ranks = |others_ms| {
        let write = |pid, ms| by(pid, calls("write", file(&format!("/s/{pid}")), 9, MIB, ms));
        let rows = (1..=4).map(|pid| write(pid, if pid == 3 { 800 } else { others_ms }));
        explain(&[rows.collect()], &[WHOLE; 4])
    };
    let uneven = ranks(0);
    assert_causes(&uneven, &[(OneRank, "", 600)]);
    let spread = uneven.ranks.unwrap();
    assert_eq!((spread.count, spread.pid), (4, Some(3)));
    assert_causes(&ranks(700), &[]);
}

#[test]
fn waiting_adds_up_in_a_row_but_not_side_by_side_or_over_nodes() {
    let write = |pid, ms| by(pid, calls("write", file("/s/f"), 1, MIB, ms));
    let rows = vec![write(1, 150), write(2, 100)];
    let share = |nodes: usize, lives_ms: &[[u64; 2]]| {
        let explanation = explain(&vec![rows.clone(); nodes], lives_ms);
        assert_eq!(explanation.wall_ns, SECOND);
        (explanation.waiting_share, explanation.verdict)
    };
    assert_eq!(share(1, &[WHOLE; 2]), (0.15, IoVerdict::NotIoBound));
    assert_eq!(share(5, &[WHOLE; 2]), (0.15, IoVerdict::NotIoBound));
    let in_a_row = [[0, 400], [400, 1000]];
    assert_eq!(share(1, &in_a_row), (0.25, IoVerdict::IoBound));
    assert_eq!(alone(vec![write(1, 2900)]).waiting_share, 1.0);
}
