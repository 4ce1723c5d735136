//! The scenes of `docs/neighbours.md`, made up. `cargo xtask bench neighbours` plays them for real.

use std::ops::Range;

use serde_json::{Value, json};

use crate::analysis::{Query, Report, Reporter};
use crate::fs::lustre::LUSTRE;
use crate::model::example::*;
use crate::model::*;

const OST: &str = "scratch-OST0001";
const EVENT: Range<u64> = 20..30;
const MIB: u64 = 1 << 20;

/// A job's requests in one second. Its process has its number.
fn requests(job: u64, target: &str, count: usize, size: u64, micros: u64) -> Row {
    Row {
        layer: Layer::Rpc,
        target: Some(target.into()),
        bytes: count as u64 * size,
        ..row(job, "ost_write", &vec![micros * MICROSECOND; count])
    }
}

fn victim(second: u64) -> Row {
    match EVENT.contains(&second) {
        true => requests(71, OST, 100, 65536, 8000),
        false => requests(71, OST, 400, 65536, 1000),
    }
}

fn flood(second: u64, during: Range<u64>, target: &str) -> Option<Row> {
    during
        .contains(&second)
        .then(|| requests(72, target, 500, MIB, 16_000))
}

fn scene(host: &str, each: impl Fn(u64) -> Interval) -> (Header, Vec<Record>) {
    let mount = Mount {
        source: Some(format!("{host}-router@tcp:/scratch").into()),
        ..mount(1, LUSTRE, "/scratch")
    };
    let owners = (71..=73).map(|job| Record::Owner(process(job, &job.to_string())));
    let records = [Record::Mount(mount)].into_iter().chain(owners);
    (
        header(host),
        records
            .chain((0..50).map(each).map(Record::Interval))
            .collect(),
    )
}

fn node(host: &str, rows: impl Fn(u64) -> Vec<Option<Row>>) -> (Header, Vec<Record>) {
    scene(host, |second| {
        interval(second, rows(second).into_iter().flatten().collect())
    })
}

/// A server whose job_stats count `writes` of each job in each second.
fn server(writes: impl Fn(u64) -> Vec<(&'static str, u64)>) -> (Header, Vec<Record>) {
    let sample = |(job, count): (&str, u64)| Sample {
        subject: Subject {
            source: "lustre.job_stats".into(),
            target: Some(OST.into()),
            job: Some(job.into()),
            labels: [("fs", "scratch")].into_iter().collect(),
            ..Subject::default()
        },
        basis: Basis::Zero,
        counters: vec![Counter {
            count: Some(count),
            sum: Some(count * MIB),
            ..Counter::new("write_bytes", Some(Counter::BYTES))
        }],
        ..Sample::default()
    };
    scene("oss1", |second| Interval {
        stats: vec![Reading {
            source: "lustre-job-stats".into(),
            time_ns: START + (second + 1) * SECOND,
            length_ns: SECOND,
            samples: writes(second).into_iter().map(sample).collect(),
            gone: Vec::new(),
        }],
        ..interval(second, Vec::new())
    })
}

fn report(query: Query, captures: Vec<(Header, Vec<Record>)>) -> Report {
    let mut reporter = Reporter::new(query);
    for (header, records) in captures {
        reporter.begin("", &header);
        records.into_iter().for_each(|record| reporter.push(record));
        reporter.end(None);
    }
    reporter.report()
}

fn slowdowns(report: &Report) -> Vec<Value> {
    let findings = report.findings.iter().filter(|it| it.slowdown.is_some());
    findings
        .map(|it| serde_json::to_value(it).unwrap())
        .collect()
}

/// The victim, the cause, the culprit and the confidence of each.
fn verdicts(captures: Vec<(Header, Vec<Record>)>) -> Value {
    let found = slowdowns(&report(Query::default(), captures));
    let short = |it: &Value| json!([it["job"], it["cause"], it["culprit"], it["confidence"]]);
    found.iter().map(short).collect()
}

fn flooded() -> (Header, Vec<Record>) {
    node("node1", |it| vec![Some(victim(it)), flood(it, EVENT, OST)])
}

#[test]
fn a_flood_is_named_with_its_time_its_cost_and_a_remedy() {
    let [found] = &slowdowns(&report(Query::default(), vec![flooded()]))[..] else {
        panic!("not one finding");
    };
    let text = "For 10.0 s from 2026-01-01 00:00:20 UTC, each ost_write of job 71 on scratch-OST0001 \
        took 8.00 ms in place of 1.00 ms, which cost it 6.93 s. The cause is job 72 on node1, with \
        high confidence: just then it went from 0 B to 500 MiB a second there, which is 98% of the \
        work that was captured. To hold it back, run on that server: lctl set_param \
        ost.OSS.ost_io.nrs_policies='tbf jobid' ost.OSS.ost_io.nrs_tbf_rule='start noisy jobid={72} \
        rate=125'";
    let lost_ns = found["lost_ns"].as_u64().unwrap();
    assert_eq!(lost_ns.div_ceil(MILLISECOND) / 10, 693);
    let expected = json!({
        "kind": "interference", "job": "71", "jobs": ["71"], "culprit": "72", "cause": "job",
        "target": OST, "host": null, "confidence": "high", "lost_ns": lost_ns, "text": text,
        "from": "2026-01-01T00:00:20Z", "to": "2026-01-01T00:00:30Z",
    });
    assert_eq!(found, &expected);
}

#[test]
fn requests_under_lustres_fallback_id_are_traced_to_the_job_that_made_the_calls() {
    let calls = |request: Row| Row {
        layer: Layer::Vfs,
        target: None,
        op: row(73, "write", &[1]).op,
        owner: OwnerId(73),
        ..request
    };
    let capture = node("node1", |it| {
        let flood = flood(it, EVENT, OST);
        vec![Some(victim(it)), flood.clone(), flood.map(calls)]
    });
    let found = slowdowns(&report(Query::default(), vec![capture]));
    assert_eq!(
        [&found[0]["culprit"], &found[0]["confidence"]],
        ["73", "medium"]
    );
    assert!(
        found[0]["text"].to_string().contains("jobid={72}"),
        "{}",
        found[0]
    );
}

#[test]
fn a_victim_that_gets_only_one_call_a_second_done_is_found() {
    let brief = 20..25;
    let rows = |second| match brief.contains(&second) {
        true => vec![
            Some(requests(71, OST, 1, 65536, 900_000)),
            flood(second, brief.clone(), OST),
        ],
        false => vec![Some(requests(71, OST, 100, 65536, 9000))],
    };
    assert_eq!(
        verdicts(vec![node("node1", rows)]),
        json!([["71", "job", "72", "high"]])
    );
}

#[test]
fn a_server_that_moves_more_bytes_in_fewer_requests_is_not_sick() {
    let rows = |second| {
        let (count, micros) = if EVENT.contains(&second) {
            (100, 9000)
        } else {
            (2500, 700)
        };
        let flood = EVENT
            .contains(&second)
            .then(|| requests(72, OST, 500, 128 << 10, 16_000));
        vec![Some(requests(71, OST, count, 4096, micros)), flood]
    };
    assert_eq!(
        verdicts(vec![node("node1", rows)]),
        json!([["71", "job", "72", "high"]])
    );
}

#[test]
fn a_filter_hides_no_culprit_but_other_victims() {
    let of_job = |job: &str| {
        let filter = Filter {
            jobs: vec![job.into()],
            ..Filter::default()
        };
        slowdowns(&report(
            Query {
                filter,
                ..Query::default()
            },
            vec![flooded()],
        ))
    };
    assert_eq!(of_job("71")[0]["culprit"], "72");
    assert!(of_job("72").is_empty());
}

#[test]
fn a_larger_steady_job_is_a_fellow_victim() {
    let steady = |second| match EVENT.contains(&second) {
        true => requests(73, OST, 2000, 4096, 4000),
        false => requests(73, OST, 6000, 4096, 1000),
    };
    let scene = node("node1", |it| {
        vec![Some(victim(it)), flood(it, EVENT, OST), Some(steady(it))]
    });
    let expected = json!([["73", "job", "72", "high"], ["71", "job", "72", "high"]]);
    assert_eq!(verdicts(vec![scene]), expected);
}

#[test]
fn another_nodes_flood_is_named_although_its_clock_differs() {
    for start in [16, 20, 24] {
        let here = node("node1", |it| vec![Some(victim(it))]);
        let there = node("node2", |it| vec![flood(it, start..start + 10, OST)]);
        assert_eq!(
            verdicts(vec![here, there]),
            json!([["71", "job", "72", "high"]])
        );
    }
}

#[test]
fn a_capture_that_begins_with_the_slowdown_blames_no_steady_job() {
    let here = node("node1", |it| vec![Some(victim(it))]);
    let (header, mut records) = node("node2", |it| vec![flood(it, 0..50, OST)]);
    let seconds = |it: &Interval| (it.start_ns - START) / SECOND;
    records.retain(|it| !matches!(it, Record::Interval(it) if !EVENT.contains(&seconds(it))));
    assert_eq!(
        verdicts(vec![here, (header, records)]),
        json!([["71", "unknown", null, null]])
    );
}

#[test]
fn the_servers_counters_name_a_job_or_the_server_itself() {
    let here = || node("node1", |it| vec![Some(victim(it))]);
    let own = |second| ("71.app", victim(second).count / 10);
    let crowded = server(|it| vec![own(it), ("99", if EVENT.contains(&it) { 500 } else { 0 })]);
    assert_eq!(
        verdicts(vec![here(), crowded]),
        json!([["71", "job", "99", "high"]])
    );
    let sick = server(|it| vec![own(it), ("99", 5)]);
    assert_eq!(
        verdicts(vec![here(), sick]),
        json!([["71", "server", null, null]])
    );
}

#[test]
fn no_job_is_named_for_work_elsewhere_at_another_time_or_too_small() {
    let small = |second| {
        EVENT
            .contains(&second)
            .then(|| requests(72, OST, 5, 4096, 8000))
    };
    let others: [&dyn Fn(u64) -> Option<Row>; 4] = [
        &|it| flood(it, EVENT, "scratch-OST0002"),
        &|it| flood(it, 5..45, OST),
        &|it| flood(it, 30..40, OST),
        &small,
    ];
    for other in others {
        let scene = node("node1", |it| vec![Some(victim(it)), other(it)]);
        assert_eq!(
            verdicts(vec![scene]),
            json!([["71", "unknown", null, null]])
        );
    }
}

#[test]
fn a_jobs_own_change_is_no_slowdown() {
    let read = |micros| row(71, "read", &[micros * MICROSECOND; 300]);
    let changes = [
        (victim(0), requests(71, OST, 100, 4 * MIB, 8000)),
        (victim(0), requests(71, OST, 1600, 65536, 8000)),
        (read(2), read(2000)),
        (victim(0), victim(0)),
    ];
    for (usual, changed) in changes {
        let own = |second| {
            if EVENT.contains(&second) {
                &changed
            } else {
                &usual
            }
        };
        let scene = node("node1", |it| {
            vec![Some(own(it).clone()), flood(it, EVENT, OST)]
        });
        assert_eq!(verdicts(vec![scene]), json!([]));
    }
}

#[test]
fn a_users_own_capture_tells_of_other_work_without_a_name() {
    let capture = scene("node1", |second| {
        let load = |row: Row| Load {
            mount: row.mount,
            target: row.target,
            count: row.count,
            bytes: row.bytes,
            total_ns: row.total_ns,
        };
        Interval {
            others: Vec::from_iter(flood(second, EVENT, OST).map(load)),
            ..interval(second, vec![victim(second)])
        }
    });
    assert_eq!(
        verdicts(vec![capture]),
        json!([["71", "other_work", null, null]])
    );
}

#[test]
fn an_id_that_a_shell_would_run_gets_no_command() {
    let (header, mut records) = flooded();
    records.insert(4, Record::Owner(process(72, "72'; reboot #")));
    let found = slowdowns(&report(Query::default(), vec![(header, records)]));
    assert_eq!(found[0]["kind"], "interference");
    assert!(!found[0]["text"].as_str().unwrap().contains("lctl"));
}
