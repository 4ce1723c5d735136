//! The report of one capture.

use super::*;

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
        ..mount(2, crate::fs::gluster::GLUSTER, "/gv")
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
    assert_eq!(report.start_ns, Some(START + 100 * SECOND));
}

#[test]
fn a_time_past_64_bits_leaves_means_and_shares_right_and_is_told() {
    let waiting = |owner| Row {
        count: 1 << 33,
        total_ns: 1 << 63,
        ..row(owner, "read", &[1 << 30])
    };
    let rows = vec![waiting(1), waiting(1), waiting(2), waiting(3)];
    let report = report(&by(&[By::Job]), [Record::Interval(interval(0, rows))]);
    assert_eq!(
        pick(
            &report.rows,
            &["count", "mean_ns", "time_share", "total_ns"]
        ),
        json!([
            [3_u64 << 33, 1 << 30, 0.75, u64::MAX],
            [1_u64 << 33, 1 << 30, 0.25, 1_u64 << 63]
        ])
    );
    assert!(report.warnings[0].contains("pass 2^64"));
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
    let others = report(&by(&[]), records.clone()).not_traced_other_layers;
    assert_eq!(pick(&others, &["layer", "op"]), json!([["rpc", null]]));
    assert_eq!(
        gaps(by(&[])),
        json!([["mkdir", end], ["read", START + 2 * SECOND]])
    );
    assert_eq!(
        gaps(Query {
            window: Span::new(START + 3 * SECOND, SECOND * 9).into(),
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
fn file_systems_come_in_the_order_in_which_they_are_listed() {
    let known = [
        crate::fs::ceph::CEPH,
        crate::fs::gluster::GLUSTER,
        crate::fs::lustre::LUSTRE,
    ];
    let mut records = Vec::new();
    let mut rows = Vec::new();
    for (id, fs) in (1..).zip(known) {
        records.push(Record::Mount(mount(id, fs, "/mnt")));
        rows.push(Row {
            mount: MountId(id),
            ..row(1, "read", &[100])
        });
        for (op, status) in [
            ("read", ProbeStatus::Attached),
            ("write", ProbeStatus::Unavailable),
        ] {
            let mut record = probe(0, Layer::Vfs, op, status);
            if let Record::Probe(state) = &mut record {
                state.fs = fs;
            }
            records.push(record);
        }
    }
    records.push(Record::Interval(interval(0, rows)));
    let report = report(&by(&[By::Fs]), records);
    let expected = json!([["lustre"], ["ceph"], ["gluster"]]);
    assert_eq!(pick(&report.rows, &["fs"]), expected);
    assert_eq!(pick(&report.not_traced, &["fs"]), expected);
    assert_eq!(pick(&report.captures[0].traced, &["fs"]), expected);
}
