use super::*;
use crate::analysis::{Follower, Query, Reporter, Selector};
use crate::model::example::{self, header, in_flight, interval, mount, process, row};
use crate::model::{
    Filter, InFlight, Interval, Layer, Number, Outcome, Owner, Record, Row, SlowCall,
};

const US: u64 = example::MICROSECOND;
const MS: u64 = MILLISECOND;

/// Processes 1 and 2 are jobs `1001` and `1002`.
fn findings_of(filter: Filter, nodes: Vec<Vec<Interval>>) -> Vec<Finding> {
    let mut reporter = Reporter::new(Query {
        filter,
        ..Query::default()
    });
    for (node, intervals) in nodes.into_iter().enumerate() {
        reporter.begin("run.json", &header(&format!("node{node}")));
        reporter.push(Record::Mount(mount(
            1,
            crate::fs::lustre::LUSTRE,
            "/scratch",
        )));
        reporter.push(Record::Owner(process(1, "1001")));
        reporter.push(Record::Owner(process(2, "1002")));
        intervals
            .into_iter()
            .for_each(|interval| reporter.push(Record::Interval(interval)));
    }
    reporter.report().findings
}

/// Ten seconds of a healthy mix, with `more` in each.
fn healthy_and(more: &[Row]) -> Vec<Interval> {
    let mut rows = vec![
        sized(calls(1, "write", 200, 2 * MS), 1 << 20),
        sized(calls(1, "read", 30_000, 2 * US), 4096),
        calls(1, "getattr", 30_000, US),
        calls(1, "fsync", 1, 400 * MS),
        calls(2, "create", 100, 500 * US),
        ending(calls(2, "lookup", 100, 200 * US), "missing"),
        ending(calls(2, "mkdir", 50, 300 * US), "EEXIST"),
        wait(calls(2, "dir_lock", 30, 200 * US)),
        request(
            "fs-OST0000",
            sized(calls(1, "ost_write", 100, 2 * MS), 1 << 20),
        ),
        request(
            "fs-OST0001",
            sized(calls(1, "ost_write", 100, 3 * MS), 1 << 20),
        ),
        request("fs-MDT0000", calls(2, "mds_reint", 100, 400 * US)),
    ];
    rows.extend_from_slice(more);
    let running = |second| Interval {
        in_flight: vec![in_flight(1, "fsync", 300 * MS)],
        ..interval(second, rows.clone())
    };
    (0..10).map(running).collect()
}

fn found_with(more: &[Row]) -> Vec<Finding> {
    findings_of(Filter::default(), vec![healthy_and(more)])
}

#[track_caller]
fn only(findings: Vec<Finding>, kind: FindingKind, job: &str, words: &str) -> Finding {
    let [finding] = &findings[..] else {
        panic!("{findings:#?}")
    };
    assert_eq!((finding.kind, finding.jobs[0].as_str()), (kind, job));
    assert!(finding.text.contains(words), "{}", finding.text);
    finding.clone()
}

fn calls(owner: u64, op: &str, count: u64, each_ns: u64) -> Row {
    let mut row = Row {
        count,
        total_ns: count * each_ns,
        ..row(owner, op, &[each_ns])
    };
    row.buckets[0].count = count;
    row
}

fn sized(row: Row, each: u64) -> Row {
    Row {
        bytes: row.count * each,
        ..row
    }
}

fn ending(row: Row, outcome: &str) -> Row {
    Row {
        outcome: serde_json::from_value::<Outcome>(outcome.into()).unwrap(),
        ..row
    }
}

fn wait(row: Row) -> Row {
    Row {
        layer: Layer::Wait,
        ..row
    }
}

fn request(target: &str, row: Row) -> Row {
    Row {
        layer: Layer::Rpc,
        target: Some(target.into()),
        ..row
    }
}

#[test]
fn a_healthy_mix_raises_none() {
    assert_eq!(found_with(&[]), []);
    assert_eq!(
        findings_of(Filter::default(), vec![healthy_and(&[]); 3]),
        []
    );
}

#[test]
fn stuck_counts_a_call_once_and_names_its_server() {
    let found = |at: usize, op| {
        let mut intervals = healthy_and(&[]);
        let call = InFlight {
            path: Some("/scratch/d".into()),
            ..in_flight(2, op, 4 * SECOND)
        };
        let request = InFlight {
            layer: Layer::Rpc,
            target: Some("fs-MDT0000".into()),
            ..call.clone()
        };
        intervals[at].in_flight.extend([request, call]);
        findings_of(Filter::default(), vec![intervals])
    };
    let words =
        "1 call (mkdir) of job 1002 is still blocked on node0, the oldest for 4.00 s on /scratch/d";
    assert_eq!(
        only(found(9, "mkdir"), FindingKind::Stuck, "1002", words)
            .target
            .unwrap(),
        "fs-MDT0000"
    );
    only(
        found(5, "mkdir"),
        FindingKind::Stuck,
        "1002",
        "was blocked for a time",
    );
    assert_eq!(found(9, "lock"), []);
}

#[test]
fn a_hang_within_one_interval_is_stuck_and_its_server_is_blamed_only_for_its_own_calls() {
    let found = |slow: &[(u32, &str, Option<&str>)]| {
        let call = |&(owner, op, target): &(u32, &str, Option<&str>)| SlowCall {
            target: target.map(Into::into),
            ..example::slow_call(owner, op, "/scratch/d", 17 * SECOND)
        };
        let mut intervals = healthy_and(&[]);
        intervals[5].slow.extend(slow.iter().map(call));
        findings_of(Filter::default(), vec![intervals])
    };
    let lookup = (2, "lookup", Some("fs-MDT0000"));
    let words = "for at least 17.0 s on /scratch/d. Look at fs-MDT0000, which had not answered.";
    let finding = only(found(&[lookup]), FindingKind::Stuck, "1002", words);
    assert_eq!(finding.target.unwrap(), "fs-MDT0000");
    let words = "had not answered job 1002; what the others waited for is not known";
    only(
        found(&[(1, "read", None), lookup]),
        FindingKind::Stuck,
        "1001",
        words,
    );
    assert_eq!(found(&[(2, "lock", None)]), []);
}

#[test]
fn a_slow_server_holds_up_only_the_jobs_that_are_slower_there() {
    let victims = |there_ns, elsewhere_ns: Option<u64>| {
        let write = |target, owner, count, each_ns| {
            request(
                target,
                sized(calls(owner, "ost_write", count, each_ns), 1 << 20),
            )
        };
        let mut rows = vec![
            write("fs-OST0002", 1, 40, 90 * MS),
            write("fs-OST0002", 2, 3, there_ns),
        ];
        rows.extend(elsewhere_ns.map(|each_ns| write("fs-OST0000", 2, 3, each_ns)));
        only(
            found_with(&rows),
            FindingKind::SlowTarget,
            "1001",
            "It holds up job 1001",
        )
        .jobs
    };
    assert_eq!(victims(MS, None), ["1001"]);
    assert_eq!(victims(30 * MS, Some(40 * MS)), ["1001"]);
    assert_eq!(victims(30 * MS, Some(2 * MS)), ["1001", "1002"]);
    assert_eq!(victims(30 * MS, None), ["1001", "1002"]);
}

#[test]
fn slow_target_compares_like_with_like() {
    let write = |target, count, each_ns, size| {
        request(target, sized(calls(1, "ost_write", count, each_ns), size))
    };
    let found = found_with(&[write("fs-OST0002", 40, 22 * MS, 1 << 20)]);
    let finding = only(
        found,
        FindingKind::SlowTarget,
        "1001",
        "400 ost_write requests took 22.0 ms, against 3.00 ms on 2 peers",
    );
    assert_eq!(finding.target.unwrap(), "fs-OST0002");

    assert_eq!(
        found_with(&[write("other-OST0002", 40, 22 * MS, 1 << 20)]),
        []
    );
    assert_eq!(
        found_with(&[write("fs-OST0002", 40, 22 * MS, 16 << 20)]),
        []
    );
    assert_eq!(
        found_with(&[request("fs-OST0002", calls(1, "ost_sync", 40, 90 * MS))]),
        []
    );
    assert_eq!(
        found_with(&[request("fs-MDT0001", calls(2, "mds_reint", 40, 4 * MS))]),
        []
    );
    assert_eq!(found_with(&[write("fs-OST0001", 1, 900 * MS, 1 << 20)]), []);
}

#[test]
fn slow_host_needs_two_peers() {
    let node = |each_ns| healthy_and(&[calls(1, "unlink", 20, each_ns)]);
    let found = findings_of(Filter::default(), vec![node(MS), node(30 * MS), node(MS)]);
    let finding = only(
        found,
        FindingKind::SlowHost,
        "1001",
        "took 30.0 ms, against 1.00 ms on 2 other nodes",
    );
    assert_eq!(finding.host.unwrap(), "node1");
    assert_eq!(
        findings_of(Filter::default(), vec![node(MS), node(30 * MS)]),
        []
    );
}

#[test]
fn noisy_job_is_found_in_a_burst_or_over_many_nodes_but_not_by_a_filter() {
    let storm = healthy_and(&[calls(1, "setattr", 9_000, 200 * US)]);
    let quiet = (10..600).map(|second| interval(second, vec![]));
    let burst = vec![storm.into_iter().chain(quiet).collect::<Vec<_>>()];
    only(
        findings_of(Filter::default(), burst.clone()),
        FindingKind::NoisyJob,
        "1001",
        "9,000 calls a second for 10.0 s, setattr",
    );
    assert_eq!(
        findings_of(
            Filter {
                jobs: vec!["1001".into()],
                ..Filter::default()
            },
            burst
        ),
        []
    );

    let mild = (0..10).map(|second| interval(second, vec![calls(2, "open", 300, MS)]));
    only(
        findings_of(Filter::default(), vec![mild.collect(); 50]),
        FindingKind::NoisyJob,
        "1002",
        "15,000 calls a second",
    );
}

#[test]
fn lock_contention_names_the_lock() {
    let found = found_with(&[wait(calls(2, "dir_lock", 20, 900 * MS))]);
    only(
        found,
        FindingKind::LockContention,
        "1002",
        "500 waits for the kernel's lock of a directory took 180 s",
    );
}

#[test]
fn small_io_needs_calls_that_cost_time() {
    let found = found_with(&[sized(calls(2, "write", 1500, 600 * US), 512)]);
    only(
        found,
        FindingKind::SmallIo,
        "1002",
        "15,000 writes of only 512 B",
    );
    assert_eq!(
        found_with(&[sized(calls(2, "write", 4_000, 2 * US), 512)]),
        []
    );
}

#[test]
fn lookup_storm_leaves_out_the_lookups_before_creates() {
    let found = found_with(&[ending(calls(1, "lookup", 1000, 300 * US), "missing")]);
    only(found, FindingKind::LookupStorm, "1001", "10,000 lookups");
}

#[test]
fn errors_must_be_real_and_close_together() {
    let failure = ending(calls(1, "write", 2, MS), "EDQUOT");
    only(
        found_with(std::slice::from_ref(&failure)),
        FindingKind::Errors,
        "1001",
        "20 calls (write) of job 1001 failed with EDQUOT",
    );
    let hourly = (0..24).map(|hour| interval(hour * 3600, vec![failure.clone()]));
    assert_eq!(findings_of(Filter::default(), vec![hourly.collect()]), []);
}

/// `count` requests of `each_ns`, over ten seconds.
fn counter(
    source: &str,
    target: &str,
    job: Option<&str>,
    name: &str,
    count: u64,
    each_ns: u64,
) -> CounterRow {
    CounterRow {
        source: source.into(),
        target: Some(target.into()),
        job: job.map(Text::from),
        name: name.into(),
        unit: Some("ns".into()),
        count: Some(count),
        sum: Some(count * each_ns),
        length_ns: Some(10 * SECOND),
        per_second: Some(count as f64 / 10.0),
        ..CounterRow::default()
    }
}

fn found_in(rows: Vec<Row>, stats: &[CounterRow]) -> Vec<Finding> {
    let query = Query::default();
    let selector = Selector::new(query.filter_of_all_layers(), u64::MAX);
    let mut stream = Follower::new(&header("node0"), selector, query.window);
    let catalog = &mut stream.catalog;
    catalog.learn(&Record::Mount(mount(
        1,
        crate::fs::lustre::LUSTRE,
        "/scratch",
    )));
    catalog.learn(&Record::Owner(Owner {
        lustre_job: Some("1001.app".into()),
        ..process(1, "1001")
    }));
    let mut evidence = FindingEvidence::default();
    evidence.add(&query, &stream, &interval(0, rows), &[]);
    find(&FindingInputs {
        evidence: &evidence,
        profiles: &[],
        in_flight: &[],
        stats,
        slowdowns: &[],
        zone: &TimeZone::UTC,
        duration_ns: 10 * SECOND,
        is_narrowed: false,
    })
}

#[test]
fn a_wait_that_may_be_in_the_clients_queue_blames_no_server() {
    let osc = |target, each_ns| counter("lustre.osc", target, None, "req_waittime", 50, each_ns);
    let stats = [
        osc("fs-OST0000-osc-ffff", 2 * MS),
        osc("fs-OST0001-osc-ffff", 90 * MS),
    ];
    assert_eq!(found_in(vec![], &stats), []);
}

#[test]
fn slow_target_falls_back_on_counters_only_without_rpc_rows() {
    let osc = |target, each_ns| counter("lustre.osc", target, None, "ost_write", 50, each_ns);
    let job =
        |job, target, each_ns| counter("lustre.job_stats", target, Some(job), "write", 50, each_ns);
    let mut stats = [
        osc("fs-OST0000-osc-ffff", 2 * MS),
        osc("fs-OST0001-osc-ffff", 90 * MS),
        job("1001", "fs-OST0000", MS),
        job("1001", "fs-OST0001", 40 * MS),
        job("1002", "fs-OST0001", MS),
    ];
    let finding = only(
        found_in(vec![], &stats),
        FindingKind::SlowTarget,
        "1001",
        "90.0 ms, against 2.00 ms on 1 peer",
    );
    assert_eq!(finding.target.unwrap(), "fs-OST0001");
    assert_eq!(finding.jobs, ["1001"]);
    assert_eq!(
        found_in(
            vec![request("fs-OST0001", calls(1, "ost_write", 50, MS))],
            &stats
        ),
        []
    );

    stats[1].max = Some(Number::Whole(4_400 * MS));
    assert_eq!(found_in(vec![], &stats), []);
}

#[test]
fn noisy_job_needs_only_job_stats() {
    let job = |job, count| {
        counter(
            "lustre.job_stats",
            "fs-MDT0000",
            Some(job),
            "getattr",
            count,
            US,
        )
    };
    only(
        found_in(vec![], &[job("7", 90_000), job("8", 10_000)]),
        FindingKind::NoisyJob,
        "7",
        "90% of",
    );
    assert_eq!(found_in(vec![], &[job("7", 90_000), job("8", 80_000)]), []);
    assert_eq!(found_in(vec![], &[job("7", 900), job("8", 10)]), []);
}

#[test]
fn client_side_needs_servers_that_report_far_less() {
    let server = |each_ns| {
        [counter(
            "lustre.job_stats",
            "fs-MDT0000",
            Some("1001.app"),
            "mkdir",
            11,
            each_ns,
        )]
    };
    let client = |each_ns| vec![calls(1, "mkdir", 11, each_ns)];
    only(
        found_in(client(530 * MS), &server(3 * MS)),
        FindingKind::ClientSide,
        "1001",
        "530 ms on the client, but the servers report 3.00 ms",
    );
    assert_eq!(found_in(client(530 * MS), &server(500 * MS)), []);
    assert_eq!(found_in(client(20 * MS), &server(MS)), []);
}
