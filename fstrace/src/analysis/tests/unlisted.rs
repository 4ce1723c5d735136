//! The number of slow calls that are not listed follows the filters.

use super::*;

/// Job `a` makes 100 slow reads, each with a request, and 40 slow writes. Job `b` makes 30 slow
/// reads and 500 quick ones. One read of each is listed.
fn flood() -> Interval {
    let requests = Row {
        layer: Layer::Rpc,
        ..row(1, "read", &[SECOND; 100])
    };
    let rows = vec![
        row(1, "read", &[SECOND; 100]),
        requests,
        row(2, "write", &[SECOND; 40]),
        row(3, "read", &[[SECOND; 30].as_slice(), &[5; 500]].concat()),
    ];
    Interval {
        slow: [1, 3]
            .map(|pid| slow_call(pid, "read", "/f", SECOND))
            .into(),
        slow_omitted: 268,
        ..interval(0, rows)
    }
}

fn only(jobs: &[&str], ops: &[&str]) -> Query {
    let ops = Vec::from_iter(ops.iter().map(|op| Op::new(op)));
    let filter = Filter {
        jobs: jobs.iter().map(|job| Text::from(*job)).collect(),
        ops: if ops.is_empty() {
            Choice::Default
        } else {
            Choice::Named(ops)
        },
        ..Filter::default()
    };
    Query { filter, ..by(&[]) }
}

fn unlisted(report: Report) -> [u64; 2] {
    [report.slow_omitted_at_least, report.slow_omitted]
}

#[test]
fn a_report_and_an_extract_count_only_the_calls_that_pass() {
    for (query, expected) in [
        (layers(Choice::All), 268),
        (layers(Choice::Named(vec![Layer::Rpc])), 100),
        (only(&[], &[]), 168),
        (only(&["a"], &[]), 139),
        (only(&["b"], &[]), 29),
        (only(&["a"], &["write"]), 40),
        (only(&["b"], &["write"]), 0),
    ] {
        let records = capture([Record::Interval(flood())]);
        let mut extract = Extract::new(&header("n1"), &query.filter, Period::ALWAYS);
        let part = records.iter().flat_map(|it| extract.apply(it.clone()));
        let part = Vec::from_iter(part);
        for capture in [(header("n1"), records), (extract.header(), part)] {
            assert_eq!(
                unlisted(merge(&query, [capture])),
                [expected; 2],
                "{query:?}"
            );
        }
    }
}

#[test]
fn calls_at_the_threshold_give_a_range_only_where_two_jobs_have_some() {
    let near = [[9_990 * MICROSECOND; 6], [10_010 * MICROSECOND; 6]].concat();
    let of_a = |others: &[u64], slow_omitted| {
        let interval = Interval {
            slow_omitted,
            ..interval(0, vec![row(1, "read", &near), row(3, "read", others)])
        };
        unlisted(report(&only(&["a"], &[]), [Record::Interval(interval)]))
    };
    assert_eq!(of_a(&[SECOND; 3], 9), [6, 6]);
    assert_eq!(of_a(&near[5..7], 7), [5, 7]);
}

#[test]
fn the_filtered_captures_of_release_0_1_are_set_right_by_their_rows() {
    // It gave a job's capture too few, and a filtered recording those of the whole node.
    for (session, stated) in [
        (Some("service".into()), 0),
        (Some("service".into()), 4),
        (None, 268),
    ] {
        let header = Header {
            session,
            filters: vec!["--job=b".into()],
            ..header("n1")
        };
        let mut own = flood();
        own.rows.drain(..3);
        own.slow.remove(0);
        own.slow_omitted = stated;
        let report = merge(&by(&[]), [(header, capture([Record::Interval(own)]))]);
        assert_eq!(unlisted(report), [29, 29]);
    }
}
