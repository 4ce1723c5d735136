//! `--from` and `--to` where the wall clock steps.

use super::*;

const HOUR: i64 = 3600;

/// Thirty seconds, in each of which one read moves as many bytes as seconds have passed. After
/// the thirteenth, the clock steps.
fn stepping(seconds: i64) -> Vec<Record> {
    let wall_ns = |second: u64| {
        let step = if second >= 13 { seconds } else { 0 };
        (START + second * SECOND).saturating_add_signed(step * SECOND as i64)
    };
    let event = |second, kind| {
        Record::Event(Event {
            time_ns: wall_ns(second),
            kind,
            mount: None,
            text: second.to_string(),
        })
    };
    let mut records = vec![probe(0, Layer::Vfs, "mkdir", ProbeStatus::Unavailable)];
    for second in 0..30 {
        records.extend((second == 12).then(|| event(13, EventKind::ClockStepped)));
        records.extend(
            [5, 17, 25]
                .contains(&second)
                .then(|| event(second, EventKind::Connection)),
        );
        let read = Row {
            bytes: second,
            ..row(1, "read", &[5])
        };
        records.push(Record::Interval(Interval {
            start_ns: wall_ns(second),
            ..interval(0, vec![read])
        }));
    }
    capture(records)
}

fn into_capture(from: u64, to: u64) -> Query {
    Query {
        window: Period {
            steady: Span::new(START + from * SECOND, (to - from) * SECOND),
            ..Period::ALWAYS
        },
        ..by(&[])
    }
}

fn extracted(query: &Query, records: Vec<Record>) -> (Header, Vec<Record>) {
    let mut extract = Extract::new(&header("n1"), &query.filter, query.window);
    let records = records.into_iter().flat_map(|it| extract.apply(it));
    let records = records.collect();
    (extract.header(), records)
}

#[test]
fn a_time_into_the_capture_is_the_time_that_passed() {
    for step in [-HOUR, -2, 0, 2, HOUR, 400 * 24 * HOUR] {
        let query = into_capture(10, 20);
        let whole = || (header("n1"), stepping(step));
        let part = extracted(&query, stepping(step));
        for report in [merge(&query, [whole()]), merge(&by(&[]), [part])] {
            let sums = pick(&report.rows, &["count", "bytes"]);
            assert_eq!(sums, json!([[10, 145]]), "{step}");
            let time = (report.start_ns, report.duration_ns);
            assert_eq!(time, (Some(START + 10 * SECOND), 10 * SECOND), "{step}");
            let events = BTreeSet::from_iter(report.events.iter().map(|it| it.text.as_str()));
            assert_eq!(events, ["13", "17"].into(), "{step}");
        }
        let series = RowSeries::new(&query, [(header("n1"), stepping(step).into_iter())]);
        let seconds = Vec::from_iter(series.map(|frame| frame.lines[0].figures.bytes));
        assert_eq!(seconds, Vec::from_iter(10..20), "{step}");
    }
}

#[test]
fn a_part_after_the_step_has_its_own_start_and_the_gaps_from_before() {
    for step in [-HOUR, HOUR] {
        let start_ns = (START + 20 * SECOND).saturating_add_signed(step * SECOND as i64);
        let by_the_wall = Query {
            window: Span::new(start_ns, 5 * SECOND).into(),
            ..by(&[])
        };
        for query in [into_capture(20, 25), by_the_wall] {
            let part = extracted(&query, stepping(step));
            assert_eq!(part.0.start_ns, start_ns, "{step}");
            let whole = (header("n1"), stepping(step));
            for report in [
                merge(&query, [whole.clone()]),
                merge(&by(&[]), [part.clone()]),
            ] {
                assert_eq!(pick(&report.rows, &["bytes"]), json!([[110]]));
                assert_eq!(
                    pick(&report.not_traced, &["op", "start_ns", "end_ns"]),
                    json!([["mkdir", start_ns, start_ns + 5 * SECOND]])
                );
            }
            assert_eq!(merge(&by(&[]), [part, whole]).rows[0].figures.count, 30);
        }
    }
}

#[test]
fn the_time_of_a_damaged_record_is_no_step() {
    let mut records = reads(0..5);
    records.extend(reads(15..30));
    let report = merge(&into_capture(10, 20), [(header("n1"), records)]);
    let time = (report.start_ns, report.duration_ns);
    assert_eq!(time, (Some(START + 15 * SECOND), 5 * SECOND));
}
