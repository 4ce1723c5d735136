use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::example::*;
use crate::model::*;

fn by(keys: &[By]) -> Query {
    Query {
        by: keys.to_vec(),
        ..Query::default()
    }
}

fn layers(layers: Choice<Layer>) -> Query {
    Query {
        filter: Filter {
            layers,
            ..Filter::default()
        },
        ..by(&[By::Op])
    }
}

/// Mount 1, and processes 1 and 2 of job `a` and 3 of job `b`, then `records`.
fn capture(records: impl IntoIterator<Item = Record>) -> Vec<Record> {
    let owners = [(1, "a"), (2, "a"), (3, "b")].map(|(pid, job)| Record::Owner(process(pid, job)));
    let mount = Record::Mount(mount(1, FileSystem::Ceph, "/mnt"));
    [mount].into_iter().chain(owners).chain(records).collect()
}

fn reads(seconds: std::ops::Range<u64>) -> Vec<Record> {
    capture(
        seconds.map(|second| Record::Interval(interval(second, vec![row(1, "read", &[100, 200])]))),
    )
}

fn merge(query: &Query, captures: impl IntoIterator<Item = (Header, Vec<Record>)>) -> Report {
    let mut reporter = Reporter::new(query.clone());
    for (header, records) in captures {
        reporter.begin(&format!("{}.json", header.host), &header);
        records.into_iter().for_each(|record| reporter.push(record));
        reporter.end(None);
    }
    reporter.report()
}

fn report(query: &Query, records: impl IntoIterator<Item = Record>) -> Report {
    merge(query, [(header("node1"), capture(records))])
}

/// The given fields of each item.
fn pick(items: &impl serde::Serialize, fields: &[&str]) -> Value {
    let items = serde_json::to_value(items).unwrap();
    let pick = |item: &Value| {
        fields
            .iter()
            .map(|field| item[field].clone())
            .collect::<Value>()
    };
    items.as_array().unwrap().iter().map(pick).collect()
}

fn probe(second: u64, layer: Layer, op: &str, status: ProbeStatus) -> Record {
    Record::Probe(ProbeState {
        time_ns: START + second * SECOND,
        fs: FileSystem::Ceph,
        layer,
        function: op.into(),
        ops: vec![Op::new(op)],
        status,
        mechanism: None,
        reason: None,
    })
}

#[test]
fn a_row_has_exact_sums_and_the_documented_fields() {
    let failed = Row {
        outcome: Outcome::Error("EDQUOT".into()),
        ..row(2, "write", &[30])
    };
    let missing = Row {
        outcome: Outcome::Missing,
        ..row(3, "lookup", &[20])
    };
    let written = Row {
        bytes: 8192,
        ..row(1, "write", &[10, 20])
    };
    let intervals = [
        interval(0, vec![written, missing]),
        interval(1, vec![failed]),
    ];
    let query = Query {
        histogram: true,
        ..by(&[By::Job, By::Op])
    };
    let report = report(&query, intervals.map(Record::Interval));
    let expected = json!({
        "layer": "vfs", "job": "a", "op": "write", "count": 3, "errors": 1, "errnos": {"EDQUOT": 1},
        "missing": 0, "bytes": 8192, "per_second": 1.5, "bytes_per_second": 4096.0,
        "time_share": 0.75, "total_ns": 60, "min_ns": 10, "mean_ns": 20, "p50_ns": 20,
        "p90_ns": 30, "p99_ns": 30, "p999_ns": 30, "max_ns": 30,
        "buckets": [[10, 10, 1], [20, 20, 1], [30, 30, 1]],
    });
    assert_eq!(json!(report.rows[0]), expected);
    assert_eq!(
        pick(&report.rows, &["errors", "missing"]),
        json!([[1, 0], [0, 1]])
    );
    assert_eq!(json!(report)["lost"], json!({"total": 0}));
}

#[test]
fn reused_pids_stay_apart_and_late_user_names_do_not() {
    let born = |id, born_ns, user: Option<&str>| {
        let user = user.map(Text::from);
        Record::Owner(Owner {
            id: OwnerId(id),
            born_ns: Some(born_ns),
            user,
            ..process(7, "a")
        })
    };
    let rows = vec![row(8, "read", &[9]), row(9, "read", &[5])];
    let records = [
        born(8, 1, None),
        born(9, 2, Some("user1")),
        Record::Interval(interval(0, rows)),
    ];
    let rows = report(&by(&[By::Pid]), records.clone()).rows;
    assert_eq!(
        pick(&rows, &["pid", "comm", "uid", "count"]),
        json!([[7, "app", 1000, 1], [7, "app", 1000, 1]])
    );
    let rows = report(&by(&[By::User]), records).rows;
    assert_eq!(pick(&rows, &["user", "count"]), json!([["user1", 2]]));
}

#[test]
fn rows_without_a_job_say_why_and_overflow_is_told() {
    let rows = vec![row(8, "read", &[9, 9]), row(99, "read", &[5])];
    let records = [
        Record::Owner(nobody(8, Unattributed::Overflow)),
        Record::Interval(interval(0, rows)),
    ];
    let report = report(&by(&[By::Job]), records);
    assert_eq!(
        pick(&report.rows, &["job", "unattributed"]),
        json!([[null, "overflow"], [null, "unknown"]])
    );
    assert!(report.warnings[0].contains("2 calls were merged into the overflow"));
}

#[test]
fn each_mount_shows_its_top_layer_and_layers_are_never_added() {
    let daemon_only = Mount {
        top_layer: Layer::Fop,
        ..mount(2, FileSystem::Gluster, "/gv")
    };
    let call = |mount, layer, ns| Row {
        mount: MountId(mount),
        layer,
        ..row(1, "read", &[ns])
    };
    let rows = vec![
        call(1, Layer::Vfs, 9),
        call(1, Layer::Fop, 8),
        call(1, Layer::Rpc, 7),
        call(2, Layer::Fop, 6),
    ];
    let records = [
        Record::Mount(daemon_only),
        Record::Interval(interval(0, rows)),
    ];
    let shown = |query| {
        pick(
            &report(&query, records.clone()).rows,
            &["layer", "total_ns", "time_share"],
        )
    };
    assert_eq!(
        shown(layers(Choice::Default)),
        json!([["vfs", 9, 1.0], ["fop", 6, 1.0]])
    );
    assert_eq!(
        shown(layers(Choice::All)),
        json!([["vfs", 9, 1.0], ["fop", 14, 1.0], ["rpc", 7, 1.0]])
    );
    assert_eq!(shown(by(&[By::Target])), json!([["rpc", 7, 1.0]]));
}

#[test]
fn top_cuts_after_sorting_and_leaves_shares_alone() {
    let rows = vec![row(1, "read", &[1, 1]), row(1, "write", &[6])];
    let query = Query {
        sort: Sort::Count,
        top: Some(1),
        ..by(&[By::Op])
    };
    let report = report(&query, [Record::Interval(interval(0, rows))]);
    assert_eq!(
        pick(&report.rows, &["op", "time_share"]),
        json!([["read", 0.25]])
    );
    assert_eq!(report.rows_omitted, 1);
}

#[test]
fn rates_follow_the_monotonic_clock_when_the_wall_clock_steps() {
    let step = |second| Record::Interval(interval(second, vec![row(1, "read", &[5; 3])]));
    let report = report(&by(&[]), [100, 101, 3, 4, 900].map(step));
    assert_eq!(report.rows[0].figures.per_second, Some(3.0));
}

#[test]
fn gaps_in_the_probes_are_listed_with_their_time() {
    use ProbeStatus::*;
    let mut records = vec![
        probe(0, Layer::Vfs, "mkdir", Unavailable),
        probe(0, Layer::Vfs, "read", Unavailable),
        probe(0, Layer::Vfs, "seek", Off),
        probe(0, Layer::Wait, "caps", Off),
        probe(0, Layer::Rpc, "getattr", Unavailable),
        probe(2, Layer::Vfs, "read", Attached),
    ];
    records.extend((0..5).map(|second| Record::Interval(interval(second, vec![]))));
    let gaps = |query: Query| {
        pick(
            &report(&query, records.clone()).not_traced,
            &["op", "end_ns"],
        )
    };
    let end = START + 5 * SECOND;
    assert_eq!(
        gaps(by(&[])),
        json!([["mkdir", end], ["read", START + 2 * SECOND]])
    );
    assert_eq!(
        gaps(Query {
            window: Span::new(START + 3 * SECOND, SECOND * 9),
            ..by(&[])
        }),
        json!([["mkdir", end]])
    );
    let ops = Choice::Named(vec![Op::new("seek")]);
    assert_eq!(
        gaps(Query {
            filter: Filter {
                ops,
                ..Filter::default()
            },
            ..by(&[])
        }),
        json!([["seek", end]])
    );
    assert_eq!(
        gaps(layers(Choice::Named(vec![Layer::Wait]))),
        json!([["caps", end]])
    );
}

#[test]
fn calls_in_flight_are_those_of_the_last_interval() {
    let blocked = |second, pid| Interval {
        in_flight: vec![in_flight(pid, "mkdir", SECOND)],
        retired: vec![OwnerId(pid.into())],
        ..interval(second, vec![])
    };
    let report = report(
        &by(&[]),
        [blocked(0, 1), blocked(1, 3)].map(Record::Interval),
    );
    assert_eq!(
        pick(&report.in_flight, &["pid", "job", "op", "age_ns"]),
        json!([[3, "b", "mkdir", SECOND]])
    );
}

#[test]
fn slow_calls_are_bounded_but_all_are_summed() {
    let call = |ns| slow_call(1, "fsync", ["/mnt/d/x", "/mnt/d/y"][ns as usize % 2], ns);
    let slow = (1..=25_000).map(call).collect();
    let report = report(
        &by(&[]),
        [Record::Interval(Interval {
            slow,
            slow_omitted: 7,
            ..interval(0, vec![])
        })],
    );
    assert_eq!((report.slow.len(), report.slow_omitted), (10_000, 15_007));
    assert_eq!(
        (report.slow[0].duration_ns, report.slow[9_999].duration_ns),
        (25_000, 15_001)
    );
    assert_eq!(
        pick(&report.slow_files, &["path", "count"]),
        json!([["/mnt/d/x", 12_500], ["/mnt/d/y", 12_500]])
    );
    assert_eq!(
        pick(&report.slow_directories, &["path", "total_ns"]),
        json!([["/mnt/d", 312_512_500]])
    );
}

#[test]
fn a_capture_given_twice_counts_once_even_if_one_copy_is_shorter() {
    for (first, second) in [(4, 4), (2, 4), (4, 2)] {
        let report = merge(
            &by(&[]),
            [
                (header("n1"), reads(0..first)),
                (header("n1"), reads(0..second)),
            ],
        );
        assert_eq!(
            pick(&report.rows, &["count", "per_second"]),
            json!([[8, 2.0]])
        );
        assert_eq!(
            report.warnings.len(),
            usize::from(second <= first),
            "{:?}",
            report.warnings
        );
    }
}

#[test]
fn rates_add_over_nodes_and_average_over_time() {
    let together = [(header("n1"), reads(0..4)), (header("n2"), reads(2..4))];
    let report = merge(&by(&[]), together.clone());
    assert_eq!(report.rows[0].figures.per_second, Some(3.0));
    assert_eq!(report.warnings, [""; 0]);
    let rows = merge(&by(&[By::Host]), together).rows;
    assert_eq!(
        pick(&rows, &["host", "per_second"]),
        json!([["n1", 2.0], ["n2", 2.0]])
    );

    let report = merge(
        &by(&[]),
        [(header("n1"), reads(0..4)), (header("n2"), reads(60..64))],
    );
    assert_eq!(report.rows[0].figures.per_second, Some(2.0));
    assert!(report.warnings[0].contains("n1.json ends before n2.json begins"));
}

#[test]
fn unlike_probes_and_two_sessions_on_one_node_get_a_warning() {
    let mut probed = reads(0..1);
    probed.push(probe(0, Layer::Vfs, "read", ProbeStatus::Attached));
    let report = merge(
        &by(&[]),
        [(header("n1"), reads(0..1)), (header("n2"), probed)],
    );
    assert!(report.warnings[0].contains("unlike probes: n2.json traced ceph vfs"));

    let again = Header {
        id: "other".into(),
        ..header("n1")
    };
    let report = merge(
        &by(&[]),
        [(header("n1"), reads(0..1)), (again, reads(0..1))],
    );
    assert!(report.warnings[0].contains("count twice"));
}

proptest! {
    #[test]
    fn a_workload_split_over_nodes_merges_to_the_whole(
        calls in prop::collection::vec((0..3_usize, 0..4_u64, 1..4_u64, any::<bool>(), 0..24_u32, 1..1000_u64), 1..300),
        max_processes in 0..4_usize,
    ) {
        let records_of = |node: Option<usize>| {
            let intervals = (0..4).map(|second| {
                let here = calls.iter().filter(|call| call.1 == second && node.is_none_or(|node| call.0 == node));
                let rows = here.map(|&(_, _, owner, is_read, shift, ns)| Row {
                    bytes: ns,
                    ..row(owner, if is_read { "read" } else { "write" }, &[ns << shift])
                });
                Record::Interval(interval(second, rows.collect()))
            });
            capture(intervals)
        };
        let folded = |node| {
            let mut folder = Folder::new(max_processes);
            let records = records_of(Some(node)).into_iter().flat_map(|record| folder.apply(record));
            (header(&format!("n{node}")), records.collect())
        };
        let query = Query { histogram: true, ..by(&[By::Job, By::Op]) };
        let whole = merge(&query, [(header("all"), records_of(None))]);
        prop_assert_eq!(merge(&query, (0..3).map(folded)).rows, whole.rows);
    }
}

/// A second of reads by jobs `a` and `b`, whose writes the servers have counted `count` of so far.
fn counted(second: u64, basis: Basis, count: u64) -> Record {
    let sample = |job: &str| Sample {
        subject: Subject {
            source: "lustre.job_stats".into(),
            host: Some("secret-oss".into()),
            target: Some("secret-OST0001".into()),
            job: Some(job.into()),
            window: None,
            labels: [("fs", "secret")].into_iter().collect(),
        },
        basis,
        details: [("hostname", "secret")].into_iter().collect(),
        counters: vec![
            Counter {
                count: Some(count),
                ..Counter::new("write", None)
            },
            Counter::gauge(
                "jobid_name",
                None,
                crate::model::Value::Text("secret".into()),
            ),
        ],
        ..Sample::default()
    };
    let samples = vec![sample("a.dd"), sample("ab"), sample("b")];
    let reading = Reading {
        source: "lustre:/secret".into(),
        time_ns: START + second * SECOND,
        length_ns: SECOND,
        samples,
        gone: vec![],
    };
    let rows = vec![row(1, "read", &[5]), row(3, "read", &[7])];
    Record::Interval(Interval {
        stats: vec![reading],
        ..interval(second, rows)
    })
}

#[test]
fn an_extract_holds_one_jobs_calls_and_counters_of_its_window() {
    let filter = Filter {
        jobs: vec!["a".into()],
        ..Filter::default()
    };
    let mut extract = Extract::new(&filter, Span::new(START + 2 * SECOND, SECOND));
    let whole = capture([
        counted(0, Basis::Baseline, 100),
        counted(1, Basis::Continued, 110),
        counted(2, Basis::Continued, 117),
        counted(3, Basis::Continued, 200),
    ]);
    let part: Vec<_> = whole
        .into_iter()
        .flat_map(|record| extract.apply(record))
        .collect();
    let [
        Record::Mount(_),
        Record::Owner(owner),
        Record::Interval(interval),
    ] = &part[..]
    else {
        panic!("{part:#?}")
    };
    assert_eq!((owner.pid, interval.rows.len()), (Some(1), 1));
    assert_eq!(extract.header(&header("n1")).filters, ["--job=a"]);

    let mut accumulator = crate::stats::Accumulator::default();
    interval
        .stats
        .iter()
        .for_each(|reading| accumulator.add(reading));
    let blocks = accumulator.changes().remove(0).blocks;
    let writes = |block: &crate::stats::Block| {
        (
            block.subject.job.clone(),
            block.counter("write").unwrap().count,
        )
    };
    assert_eq!(
        blocks.iter().map(writes).collect::<Vec<_>>(),
        [(Some("a.dd".into()), Some(7))]
    );
}

#[test]
fn redaction_leaves_no_name_and_changes_no_figure() {
    let secret = || Some(Text::from("secret"));
    let request = |target: &str| Row {
        layer: Layer::Rpc,
        target: Some(target.into()),
        ..row(4, "write", &[9])
    };
    let records = capture([
        Record::Mount(Mount {
            source: secret(),
            instance: secret(),
            aliases: vec!["/secret".into()],
            ..mount(1, FileSystem::Lustre, "/secret")
        }),
        Record::Owner(Owner {
            comm: secret(),
            user: secret(),
            sluid: secret(),
            lustre_job: secret(),
            scheduler: secret(),
            step: secret(),
            ..process(4, "secret")
        }),
        Record::Event(Event {
            time_ns: START,
            kind: EventKind::Warning,
            mount: None,
            text: "secret".into(),
        }),
        Record::Source(SourceState {
            time_ns: START,
            source: "gluster:secret".into(),
            status: SourceStatus::Unavailable,
            reason: Some("secret".into()),
        }),
        counted(0, Basis::Baseline, 5),
        Record::Interval(Interval {
            slow: vec![slow_call(4, "fsync", "/secret/…/secret.txt", 9)],
            in_flight: vec![InFlight {
                path: Some("/secret".into()),
                target: secret(),
                ..in_flight(4, "read", 9)
            }],
            ..interval(
                1,
                ["osd.1", "secret-OST000a", "secret:/brick"]
                    .map(request)
                    .into(),
            )
        }),
    ]);
    let plain = Header {
        id: "1".into(),
        filters: vec!["--user=secret".into()],
        ..header("secret")
    };
    let mut redactor = Redactor::default();
    let redacted: (_, Vec<_>) = (
        redactor.header(plain.clone()),
        records
            .iter()
            .map(|record| redactor.apply(record.clone()))
            .collect(),
    );
    let text = json!(redacted).to_string();
    assert!(
        !text.contains("secret") && !text.contains(r#""uid":1000"#),
        "{text}"
    );
    for kept in ["osd.1", "fs1-OST000a", "/name2/…/name3"] {
        assert!(text.contains(kept), "{kept} in {text}");
    }
    let query = Query {
        by: vec![By::Job, By::Target],
        ..layers(Choice::All)
    };
    let figures = |capture| {
        merge(&query, [capture])
            .rows
            .into_iter()
            .map(|line| line.figures)
            .collect::<Vec<_>>()
    };
    assert_eq!(figures(redacted), figures((plain, records)));
}
