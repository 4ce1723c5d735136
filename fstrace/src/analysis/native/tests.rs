use serde_json::{Value, json};

use super::*;
use crate::analysis::{By, Report, Reporter};
use crate::fs::{
    ceph::counters::CEPH_DEBUGFS,
    lustre::counters::{JOB_STATS, LLITE},
};
use crate::model::example::*;
use crate::model::*;
use crate::stats::saved;

const INSTANCE: &str = "lustre-ffff0001";

fn report(query: Query, captures: Vec<(&str, Vec<Record>)>, saved: SavedCounters) -> Report {
    let query = Query {
        by: vec![By::Job],
        ..query
    };
    let mut reporter = Reporter::new(query);
    reporter.set_saved(saved);
    for (host, records) in captures {
        reporter.begin(host, &header(host));
        records.into_iter().for_each(|record| reporter.push(record));
        reporter.end(None);
    }
    reporter.report()
}

fn pick(items: &impl Serialize, pointers: &[&str]) -> Value {
    let items = serde_json::to_value(items).unwrap();
    let pick = |item: &Value| Value::from_iter(pointers.iter().map(|p| item.pointer(p).cloned()));
    items.as_array().unwrap().iter().map(pick).collect()
}

fn traced(fs: FileSystem, instance: &str) -> Record {
    Record::Mount(Mount {
        instance: Some(instance.into()),
        ..mount(1, fs, "/mnt")
    })
}

/// A process for each job and Lustre id, which writes so many bytes.
fn client(writers: &[(&str, Option<&str>, u64)]) -> Vec<Record> {
    let mut records = vec![traced(fs::lustre::LUSTRE, INSTANCE)];
    let mut rows = Vec::new();
    for (pid, &(job, id, bytes)) in (1..).zip(writers) {
        records.push(Record::Owner(Owner {
            lustre_job: id.map(Into::into),
            ..process(pid, job)
        }));
        rows.push(Row {
            bytes,
            ..row(pid.into(), "write", &[MILLISECOND])
        });
    }
    records.push(Record::Interval(interval(0, rows)));
    records
}

fn reading(source: &str, at_ns: u64, samples: Vec<Sample>) -> Reading {
    Reading {
        source: source.into(),
        time_ns: START + at_ns,
        length_ns: at_ns.min(SECOND),
        samples,
        ..Reading::default()
    }
}

fn sample(source: &str, target: &str, job: Option<&str>, counters: Vec<Counter>) -> Sample {
    let subject = Subject {
        source: source.into(),
        target: Some(target.into()),
        job: job.map(Into::into),
        ..Subject::default()
    };
    Sample {
        subject,
        counters,
        ..Sample::default()
    }
}

fn counter(name: &str, count: u64, sum: u64) -> Counter {
    Counter {
        count: Some(count),
        sum: Some(sum),
        ..Counter::new(name, Some(Counter::BYTES))
    }
}

/// A server on which each id writes so many bytes in each of two seconds.
fn server(ids: &[(&str, u64)]) -> Vec<Record> {
    let second = |second: u64| {
        let job = |&(id, bytes): &(&str, u64)| {
            sample(
                JOB_STATS,
                "lustre-OST0000",
                Some(id),
                vec![counter("write_bytes", second, bytes * second)],
            )
        };
        Record::Interval(Interval {
            stats: vec![reading(
                "lustre-job-stats",
                second * SECOND,
                ids.iter().map(job).collect(),
            )],
            ..interval(second, Vec::new())
        })
    };
    (0..3).map(second).collect()
}

fn real_job_stats(when: &str) -> crate::counters::Snapshot {
    let folder = format!(
        "{}/../fixtures/counters/lustre/{when}",
        env!("CARGO_MANIFEST_DIR")
    );
    saved::read(&[folder.into()], &fs::formats::parse_settings()).unwrap()
}

const SIDES: [&str; 5] = [
    "/job",
    "/lustre_job",
    "/seen",
    "/client/write_bytes",
    "/servers/write_bytes",
];

#[test]
fn real_job_stats_stand_beside_the_client_and_say_what_they_cover() {
    let writers = [
        ("1001", Some("1001"), 13_107_200),
        ("1002", None, 3_932_160),
        ("7", Some("7"), 1),
    ];
    let joined = |blocks, is_change| {
        report(
            Query::default(),
            vec![("c", client(&writers))],
            SavedCounters { blocks, is_change },
        )
        .native
        .join
    };
    let whole = joined(real_job_stats("after").blocks, false);
    assert_eq!(
        pick(&whole[..4].to_vec(), &SIDES),
        json!([
            ["1001", ["1001"], "both", 13_107_200, 13_107_200],
            ["1002", ["1002"], "both", 3_932_160, 3_932_160],
            ["7", ["7"], "client", 1, null],
            ["lfs.0", ["lfs.0"], "servers", null, 0],
        ])
    );
    assert_eq!(
        whole[0].servers.as_ref().unwrap().window,
        Some(Covers::WholeLife)
    );
    // `write` and `write_bytes` count the same requests, and so do `rename` and `samedir_rename`.
    let requests = |name| {
        whole[0]
            .ops
            .iter()
            .find(|op| op.op == name)
            .unwrap()
            .servers
            .as_ref()
            .unwrap()
            .requests
    };
    assert_eq!(
        ["write", "mkdir", "rename"].map(requests),
        [20, 1, 10].map(Some)
    );

    let mut change = real_job_stats("after");
    change
        .keep_change_since(real_job_stats("before"), fs::counters::rules())
        .unwrap();
    let since = joined(change.blocks, true);
    assert_eq!(
        since[0].servers.as_ref().unwrap().window,
        Some(Covers::Since)
    );
    assert!(since.iter().all(|row| row.job.as_deref() != Some("rm.0")));
}

#[test]
fn ids_and_jobs_that_cross_count_each_figure_once() {
    let writers = [
        ("a", Some("dd.1"), 20),
        ("a", Some("cp.1"), 200),
        ("a", Some("sh.0"), 2),
        ("b", Some("sh.0"), 4),
    ];
    let ids = [("dd.1", 10), ("cp.1", 100), ("sh.0", 3), ("tar.5", 1000)];
    // Two captures and a file all hold the same target.
    let captures = vec![
        ("c", client(&writers)),
        ("s", server(&ids)),
        ("s2", server(&ids)),
    ];
    let mut blocks = real_job_stats("after").blocks;
    blocks.retain(|block| block.subject.target.as_deref() == Some("lustre-OST0000"));
    let report = report(
        Query::default(),
        captures,
        SavedCounters {
            blocks,
            is_change: false,
        },
    );
    assert_eq!(
        pick(&report.native.join, &SIDES),
        json!([
            ["a", ["cp.1", "dd.1"], "both", 220, 220],
            [null, ["sh.0"], "both", 6, 6],
            ["tar.5", ["tar.5"], "servers", null, 2000],
        ])
    );
    assert_eq!(
        report.native.join[1].shared_by,
        [Some("a".into()), Some("b".into())]
    );
    assert_eq!(
        pick(
            &report.native.join,
            &["/servers/window", "/servers/end_ns", "/servers/total_ns"]
        )[0],
        json!(["capture", START + 2 * SECOND, null])
    );
}

#[test]
fn filters_and_windows_narrow_the_servers_side_too() {
    let captures = || {
        vec![
            ("s", server(&[("dd.1", 10), ("tar.5", 1000)])),
            ("c", client(&[("a", Some("dd.1"), 20)])),
        ]
    };
    let of_job = Query {
        filter: Filter {
            jobs: vec!["a".into()],
            ..Filter::default()
        },
        ..Query::default()
    };
    let native = report(of_job, captures(), SavedCounters::default()).native;
    assert_eq!(
        pick(&native.join, &SIDES),
        json!([["a", ["dd.1"], "both", 20, 20]])
    );
    assert_eq!(pick(&native.stats, &["/job"]), json!([["dd.1"]]));
    let late = Query {
        window: Span::new(START + 2 * SECOND, SECOND).into(),
        ..Query::default()
    };
    let native = report(late, captures(), SavedCounters::default()).native;
    assert_eq!(
        pick(&native.stats, &["/sum", "/per_second"]),
        json!([[10, 1.0], [1000, 1.0]])
    );
}

/// Five seconds. In the one numbered `when`, the probes see 10 calls of `op` and llite `llite`.
fn cross_check(op: &str, name: &str, llite: u64, when: u64) -> Report {
    let probe = ProbeState {
        time_ns: START,
        fs: fs::lustre::LUSTRE,
        layer: Layer::Vfs,
        function: op.into(),
        ops: vec![Op::new(op)],
        status: ProbeStatus::Attached,
        mechanism: None,
        reason: None,
    };
    let second = |second: u64| {
        let count = if second > when { llite } else { 0 };
        let samples = vec![sample(LLITE, INSTANCE, None, vec![counter(name, count, 0)])];
        let rows = (second == when).then(|| row(1, op, &[100; 10]));
        Record::Interval(Interval {
            stats: vec![reading(
                fs::lustre::sources::CLIENT.name,
                second * SECOND + 1,
                samples,
            )],
            ..interval(second, Vec::from_iter(rows))
        })
    };
    let records = [
        traced(fs::lustre::LUSTRE, INSTANCE),
        Record::Owner(process(1, "a")),
        Record::Probe(probe),
    ];
    report(
        Query::default(),
        vec![("c", records.into_iter().chain((0..5).map(second)).collect())],
        SavedCounters::default(),
    )
}

/// Two mounts of a server count 6 and `second` lookups, while the probes see 10 requests to it.
fn requests_checked(second: u64) -> Report {
    use fs::nfs::{NFS, counters::MOUNTSTATS, sources::CLIENT};
    let probe = ProbeState {
        time_ns: START,
        fs: NFS,
        layer: Layer::Rpc,
        function: "rpc_stats_latency".into(),
        ops: Vec::new(),
        status: ProbeStatus::Attached,
        mechanism: None,
        reason: None,
    };
    let tick = |at: u64| {
        let samples = [("/a", 6), ("/b", second)].map(|(path, count)| {
            let lookups = counter("lookup", if at > 2 { count } else { 0 }, 0);
            let mut sample = sample(MOUNTSTATS, "192.0.2.20", None, vec![lookups]);
            sample.subject.labels.set("mount", path);
            sample
        });
        let rows = [(Layer::Rpc, Some("192.0.2.20")), (Layer::Vfs, None)].map(|(layer, to)| Row {
            layer,
            target: to.map(Into::into),
            ..row(1, "lookup", &[100; 10])
        });
        Record::Interval(Interval {
            stats: vec![reading(CLIENT.name, at * SECOND + 1, samples.into())],
            ..interval(at, if at == 2 { rows.into() } else { Vec::new() })
        })
    };
    let records = [
        Record::Mount(mount(1, NFS, "/a")),
        Record::Owner(process(1, "a")),
        Record::Probe(probe),
    ];
    let records = records.into_iter().chain((0..5).map(tick)).collect();
    report(
        Query::default(),
        vec![("c", records)],
        SavedCounters::default(),
    )
}

#[test]
fn a_servers_requests_are_checked_against_the_sum_of_its_mounts() {
    for (second, agreement) in [(4, "equal"), (3, "explained"), (5, "differs")] {
        let native = requests_checked(second).native;
        let fields = ["/target", "/op", "/probes", "/mountstats", "/agreement"];
        assert_eq!(
            pick(&native.cross_check, &fields),
            json!([["192.0.2.20", "lookup", 10, 6 + second, agreement]])
        );
        assert_eq!(native.counters_not_shown_elsewhere().len(), 1);
    }
}

#[test]
fn the_cross_check_warns_only_of_differences_that_nothing_explains() {
    let cases = [
        ("mkdir", "mkdir", 10, 2, Agreement::Equal),
        ("read", "read_bytes", 7, 2, Agreement::Explained),
        ("lock", "flock", 20, 2, Agreement::Explained),
        ("mkdir", "mkdir", 7, 0, Agreement::Unclear),
        ("mkdir", "mkdir", 7, 2, Agreement::Differs),
        ("mkdir", "mkdir", 11, 2, Agreement::Differs),
        ("read", "read_bytes", 11, 2, Agreement::Differs),
    ];
    for (op, name, llite, when, agreement) in cases {
        let report = cross_check(op, name, llite, when);
        assert_eq!(
            report.native.cross_check[0].agreement, agreement,
            "{op} {llite} {when}"
        );
        let warns = report
            .warnings
            .iter()
            .any(|warning| warning.contains("llite"));
        assert_eq!(warns, agreement == Agreement::Differs);
    }
}

#[test]
fn a_ceph_client_leads_to_its_mount_and_jobs() {
    let samples = vec![sample(
        CEPH_DEBUGFS,
        "client.4137",
        None,
        vec![counter("read_io_sizes", 1, 9)],
    )];
    let rows = vec![row(1, "read", &[100]), row(2, "mkdir", &[SECOND])];
    let records = vec![
        traced(fs::ceph::CEPH, "client.4137"),
        Record::Owner(process(1, "a")),
        Record::Owner(process(2, "b")),
        Record::Interval(Interval {
            stats: vec![reading("ceph-client", 1, samples)],
            ..interval(0, rows)
        }),
    ];
    let native = report(
        Query::default(),
        vec![("c", records)],
        SavedCounters::default(),
    )
    .native;
    assert_eq!(
        pick(
            &native.ceph_clients,
            &["/client", "/host", "/mount", "/jobs/0/job", "/jobs/1/job"]
        ),
        json!([["client.4137", "c", "/mnt", "b", "a"]])
    );
    assert_eq!(
        pick(&native.stats, &["/labels/mount_point"]),
        json!([["/mnt"]])
    );
}
