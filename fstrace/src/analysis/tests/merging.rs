//! The report of many captures.

use proptest::prelude::*;

use super::*;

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
fn a_part_that_comes_before_its_whole_changes_no_rate() {
    let report = merge(
        &by(&[]),
        [(header("n1"), reads(2..4)), (header("n1"), reads(0..6))],
    );
    assert_eq!(
        pick(&report.rows, &["count", "per_second"]),
        json!([[12, 2.0]])
    );
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn the_nodes_losses_count_once_however_many_jobs_tell_of_them() {
    let of_job = |job: &str, session: &str, from: u64, seconds: u64, lost: u64| {
        let header = Header {
            id: job.into(),
            session: Some(session.into()),
            interval_ns: 60 * SECOND,
            filters: vec![format!("--job={job}")],
            ..header(session)
        };
        let mut interval = Interval {
            length_ns: seconds * SECOND,
            undecided: lost,
            ..interval(from, vec![])
        };
        interval.lost.add(LossCause::MissedReturn, lost);
        (header, capture([Record::Interval(interval)]))
    };
    let mut captures = vec![
        of_job("early", "n1", 0, 20, 3),
        of_job("late", "n1", 30, 30, 2),
        of_job("whole", "n1", 0, 60, 6),
        of_job("elsewhere", "n2", 0, 60, 10),
    ];
    for _ in 0..captures.len() {
        captures.rotate_left(1);
        let report = merge(&by(&[]), captures.clone());
        assert_eq!(report.lost.total(), 16);
        let left_out = |it: &String| it.starts_with("16 calls are left out");
        assert!(report.warnings.iter().any(left_out));
    }
    let astride = [
        of_job("long", "n1", 1, 60, 9),
        of_job("new", "n1", 60, 1, 9),
    ];
    assert_eq!(merge(&by(&[]), astride).lost.total(), 9);
}

#[test]
fn what_the_captures_of_a_nodes_jobs_share_is_told_once() {
    let of_job = |job: &str, pid, seconds: std::ops::Range<u64>, read_ns| {
        let header = Header {
            id: job.into(),
            session: Some("service".into()),
            filters: vec![format!("--job={job}")],
            ..header("n1")
        };
        let mut records = vec![
            Record::Mount(Mount {
                instance: Some("client.4137".into()),
                ..mount(1, crate::fs::ceph::CEPH, "/mnt")
            }),
            probe(0, Layer::Vfs, "mkdir", ProbeStatus::Unavailable),
        ];
        records.extend((0..600).map(|it| {
            Record::Event(Event {
                time_ns: START + 2 * SECOND + it,
                kind: EventKind::Connection,
                mount: None,
                text: String::new(),
            })
        }));
        records.extend(seconds.map(|second| {
            let mut interval = interval(second, vec![row(pid, "read", &[read_ns])]);
            interval.lost.add(LossCause::NotWritten, 1);
            Record::Interval(interval)
        }));
        (header, capture(records))
    };
    let report = merge(
        &by(&[]),
        [of_job("a", 1, 0..3, 10), of_job("b", 3, 1..5, 30)],
    );
    let jobs = json!([
        {"job": "b", "calls": 4, "total_ns": 120},
        {"job": "a", "calls": 3, "total_ns": 30},
    ]);
    assert_eq!(
        json!(report.native.ceph_clients),
        json!([{"client": "client.4137", "host": "n1", "mount": "/mnt", "jobs": jobs}])
    );
    assert_eq!(
        pick(&report.not_traced, &["start_ns", "end_ns"]),
        json!([[START, START + 5 * SECOND]])
    );
    assert_eq!((report.events.len(), &report.warnings), (600, &Vec::new()));
    // These are each job's own.
    assert_eq!(report.lost.total(), 7);
}

#[test]
fn a_page_takes_a_processs_rate_over_its_own_nodes_time() {
    let query = by(&[By::Job, By::Pid]);
    let (mut reporter, mut overview) = (
        Reporter::new(query.clone()),
        Overview::new(&query, &SavedCounters::default()),
    );
    for (header, records) in [(header("n1"), reads(0..8)), (header("n2"), reads(0..2))] {
        reporter.begin("", &header);
        for record in records {
            reporter.push_watched(record, |stream, interval, is_counted| {
                overview.add(stream, interval, is_counted);
            });
        }
    }
    let lines = overview.lines(&query.by, &reporter.report());
    assert_eq!(
        pick(&lines, &["host", "per_second"]),
        json!([["n1", 2.0], ["n2", 2.0]])
    );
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

#[test]
fn captures_whose_filters_let_the_same_calls_through_get_a_warning() {
    let warns = |filters: [&str; 2]| {
        let capture = |flags: &str| {
            let filters = flags.split(' ').map(str::to_owned).collect();
            (
                Header {
                    filters,
                    session: Some("service".into()),
                    ..header("n1")
                },
                reads(0..1),
            )
        };
        let warnings = merge(&by(&[]), filters.map(capture)).warnings;
        warnings.iter().any(|it| it.contains("count twice"))
    };
    assert!(warns(["--fs=ceph", "--fs=ceph --job=a"]));
    assert!(warns(["--job=a --job=b", "--job=b --job=c"]));
    assert!(warns(["--job=a", "--op=read"]));
    assert!(!warns(["--fs=ceph --job=a", "--fs=ceph --job=b"]));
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
            let mut folder = ProcessLimiter::new(max_processes);
            let records = records_of(Some(node)).into_iter().flat_map(|record| folder.apply(record));
            (header(&format!("n{node}")), records.collect())
        };
        let query = Query { histogram: true, ..by(&[By::Job, By::Op]) };
        let whole = merge(&query, [(header("all"), records_of(None))]);
        prop_assert_eq!(merge(&query, (0..3).map(folded)).rows, whole.rows);
    }
}
