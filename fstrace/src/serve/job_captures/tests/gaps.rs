//! Whatever a job's capture lacks, its report tells.

use std::time::Instant;

use super::super::folder::CaptureFolder;
use super::super::job_interval::IntervalLimits;
use super::super::queues::WriteQueues;
use super::*;
use crate::analysis::{Period, Query, Report, Reporter};
use crate::model::Span;
use crate::model::{Layer, LossCause, Op, ProbeState, ProbeStatus};

fn report_during(window: Period, files: &[PathBuf]) -> Report {
    let mut reporter = Reporter::new(Query {
        window,
        ..Query::default()
    });
    for file in files {
        let mut reader = Reader::open(file).unwrap();
        reporter.begin("", reader.header());
        reader.by_ref().for_each(|record| reporter.push(record));
        assert_eq!(reader.finish().warnings, [""; 0]);
    }
    reporter.report()
}

fn report(files: &[PathBuf]) -> Report {
    report_during(Period::ALWAYS, files)
}

/// The calls in rows, those not written, and those in missing files.
fn call_counts(report: &Report) -> [u64; 3] {
    [
        report.rows.iter().map(|row| row.figures.count).sum(),
        report.lost.of(&LossCause::NotWritten),
        report.lost.of(&LossCause::MissingFile),
    ]
}

fn minute(calls: usize) -> Interval {
    Interval {
        length_ns: 60 * SECOND,
        ..interval(0, vec![row(1, "read", &vec![5; calls])])
    }
}

/// Process 1's calls in one minute, as the captures would hand them over.
fn request(serial: u64, start_ns: u64, calls: Interval, is_last: bool) -> WriteRequest {
    let mut catalog = Catalog::new("node1".into());
    catalog.learn(&Record::Owner(process(1, "7")));
    let limits = IntervalLimits {
        processes: 1,
        files: 1,
    };
    let mut job_interval = JobInterval::new(&ProbeStates::default(), limits);
    for row in &calls.rows {
        job_interval.add_row(catalog.origin(row.owner, None), row);
    }
    for call in &calls.slow {
        job_interval.add_slow(catalog.origin(call.owner, None), call);
    }
    job_interval.extend(&Interval { start_ns, ..calls }, 0, &[]);
    WriteRequest {
        serial,
        job: serial.to_string().into(),
        reader: None,
        header: Header {
            start_ns,
            session: Some("service".into()),
            ..header("node1")
        },
        interval: job_interval,
        is_last,
        progress: Arc::default(),
    }
}

fn queues(folder: &TempDir, max_bytes: u64) -> WriteQueues {
    WriteQueues::new(
        CaptureFolder::new(folder.path().to_owned(), "node1"),
        max_bytes,
    )
}

/// Puts a file in the folder's place, so that nothing can be written until that is removed.
fn obstruct(folder: &TempDir) {
    fs::remove_dir_all(folder).unwrap();
    fs::write(folder, "").unwrap();
}

#[tokio::test]
async fn what_cannot_be_written_waits_and_nothing_is_lost() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    obstruct(&folder);
    node.start(1, "job");
    node.tick(minute(3), true);
    while node.captures.health().waiting == 0 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    (0..50).for_each(|_| node.tick(minute(2), true));
    node.tick(minute(1), false);
    fs::remove_file(&folder).unwrap();
    // No further request comes, so it must try again by itself.
    while captures(&folder).is_empty() || node.captures.health().waiting > 0 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert_eq!(node.captures.health().dropped, 0);
    node.captures.close().await.unwrap();
    let (_, intervals) = read(&captures(&folder)[0]);
    let shape = |it: &Interval| (it.length_ns / (60 * SECOND), calls(it));
    assert_eq!(
        Vec::from_iter(intervals.iter().map(shape)),
        [(1, 3), (51, 101)]
    );
}

#[test]
fn ended_jobs_wait_only_so_long_and_so_many() {
    let folder = tempfile::tempdir().unwrap();
    obstruct(&folder);
    let (mut queues, now) = (queues(&folder, 1 << 30), Instant::now());
    queues.add(request(0, START, minute(13), false), now);
    for serial in 1..=2050 {
        queues.add(request(serial, START, minute(1), true), now);
    }
    assert_eq!(
        (queues.health().waiting, queues.health().dropped),
        (13 + 2048, 2)
    );
    queues.retry(now + Duration::from_secs(3600), |_| {});
    assert_eq!(
        (queues.health().waiting, queues.health().dropped),
        (13, 2050)
    );
    fs::remove_file(&folder).unwrap();
    queues.close(|_| {});
    assert_eq!(call_counts(&report(&captures(&folder))), [13, 0, 0]);
}

#[test]
fn a_job_goes_on_in_a_new_file_whatever_befalls_the_open_one() {
    let mishaps: [fn(&Path); 4] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::rename(file, file.with_extension("moved")).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::remove_dir_all(file.parent().unwrap()).unwrap(),
    ];
    for mishap in mishaps {
        let folder = tempfile::tempdir().unwrap();
        let (mut queues, now) = (queues(&folder, 1 << 30), Instant::now());
        queues.add(request(1, START, minute(11), false), now);
        mishap(&captures(&folder)[0]);
        queues.add(request(1, START + 60 * SECOND, minute(17), true), now);
        assert_eq!(call_counts(&report(&captures(&folder))), [17, 0, 11]);
        assert_eq!((queues.health().bytes, queues.health().dropped), (4096, 0));
    }
}

/// Files of one minute each, which hold 2, 3, 5 and 7 calls.
fn four_files(folder: &TempDir, start_ns: impl Fn(u64) -> u64) -> Vec<PathBuf> {
    let mut queues = queues(folder, 1 << 30);
    let write = |(at, calls)| {
        queues.add(
            request(1, start_ns(at), minute(calls), false),
            Instant::now(),
        );
        let moved = folder.path().join(at.to_string());
        fs::rename(&captures(folder)[0], &moved).unwrap();
        moved
    };
    let files = (0..).zip([2, 3, 5, 7]).map(write).collect();
    queues.close(|_| {});
    files
}

#[test]
fn the_calls_of_missing_files_are_lost_unless_their_time_is_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let files = four_files(&folder, |at| START + at * 60 * SECOND);
    let counts_of = |given: &[usize], window: Span| {
        let given = Vec::from_iter(given.iter().map(|at| files[*at].clone()));
        call_counts(&report_during(window.into(), &given))
    };
    assert_eq!(counts_of(&[3, 1, 2, 0, 1], Span::ALWAYS), [17, 0, 0]);
    assert_eq!(counts_of(&[2, 3], Span::ALWAYS), [12, 0, 5]);
    assert_eq!(counts_of(&[0, 3], Span::ALWAYS), [9, 0, 8]);
    assert_eq!(counts_of(&[1, 3], Span::ALWAYS), [10, 0, 7]);
    let minute = |at: u64| Span::new(START + at * 60 * SECOND, 60 * SECOND);
    assert_eq!(counts_of(&[0, 3], minute(0)), [2, 0, 0]);
    assert_eq!(counts_of(&[0, 3], minute(3)), [7, 0, 0]);
}

#[test]
fn a_job_whose_last_file_is_missing_is_not_taken_to_have_ended() {
    let folder = tempfile::tempdir().unwrap();
    let (mut queues, now) = (queues(&folder, 1 << 30), Instant::now());
    queues.add(request(1, START, minute(2), false), now);
    let renamed = WriteRequest {
        job: "better".into(),
        ..request(1, START + 60 * SECOND, minute(3), true)
    };
    queues.add(renamed, now);
    let files = captures(&folder);
    let whole = report(&files);
    assert_eq!((whole.warnings, whole.events), (vec![], vec![]));
    assert!(report(&files[..1]).warnings[0].contains("a job went on after"));
    let own_time = Span::new(START, 60 * SECOND).into();
    assert_eq!(report_during(own_time, &files[..1]).warnings, [""; 0]);
}

#[test]
fn files_whose_times_overlap_after_a_step_of_the_clock_all_count() {
    let folder = tempfile::tempdir().unwrap();
    let files = four_files(&folder, |at| START + at % 2 * 60 * SECOND);
    let whole = report(&files);
    assert_eq!(
        (call_counts(&whole), whole.duration_ns),
        ([17, 0, 0], 240 * SECOND)
    );
    let third_minute = Period {
        steady: Span::new(START + 120 * SECOND, 60 * SECOND),
        ..Period::ALWAYS
    };
    assert_eq!(call_counts(&report_during(third_minute, &files)), [5, 0, 0]);
}

#[test]
fn an_interval_that_can_never_fit_leaves_its_count() {
    let folder = tempfile::tempdir().unwrap();
    let (mut queues, now) = (queues(&folder, 65536), Instant::now());
    let noise = |call: u64| {
        let hashes = (0..100).map(|it| (call * 100 + it).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        String::from_iter(hashes.map(|it| format!("{it:x}")))
    };
    let large = Interval {
        slow: Vec::from_iter((0..200).map(|it| slow_call(1, "read", &noise(it), 5))),
        ..minute(200)
    };
    queues.add(request(1, START, minute(3), false), now);
    queues.add(request(1, START + 60 * SECOND, large, false), now);
    queues.add(request(1, START + 120 * SECOND, minute(5), true), now);
    assert_eq!((queues.health().waiting, queues.health().dropped), (0, 200));
    assert_eq!(call_counts(&report(&captures(&folder))), [8, 200, 0]);
}

#[tokio::test]
async fn a_job_that_had_to_wait_for_a_capture_counts_its_first_calls() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    let pids = 2..=MOST_CLAIMED_BY_ONE_USER as u32 + 1;
    pids.clone()
        .for_each(|pid| node.start(pid, &pid.to_string()));
    let rows = pids.map(|pid| row(pid.into(), "read", &[5]));
    node.tick(interval(0, rows.collect()), true);
    node.start(1, "late");
    let late = JobKey::of(node.catalog.origin(OwnerId(1), None).owner);
    let first = interval(1, minute(19).rows);
    (node.captures).add(&node.catalog, &first, |job| Some(job) == late.as_ref());
    node.tick(interval(0, minute(23).rows), true);
    node.captures.close().await.unwrap();
    let mut files = captures(&folder);
    files.retain(|it| it.to_string_lossy().contains("/late."));
    assert_eq!(call_counts(&report(&files)), [23, 19, 0]);
}

#[tokio::test]
async fn each_job_counts_its_own_unlisted_slow_calls() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    node.start(1, "a");
    node.start(2, "b");
    let slow = |pid, count| vec![slow_call(pid, "read", "/shared/f", SECOND); count];
    for _ in 0..10 {
        let rows = vec![
            row(1, "read", &[SECOND; 300]),
            row(1, "write", &[MILLISECOND; 50]),
            row(2, "read", &[SECOND; 11]),
        ];
        let flood = Interval {
            slow: [slow(1, 64), slow(2, 8)].concat(),
            slow_omitted: 236 + 3,
            ..interval(0, rows)
        };
        node.tick(flood, true);
    }
    node.captures.close().await.unwrap();
    let counts = |files: &[PathBuf]| {
        let report = report(files);
        assert_eq!(report.slow_omitted_at_least, report.slow_omitted);
        (report.slow.len(), report.slow_omitted)
    };
    let files = captures(&folder);
    assert_eq!(counts(&files[..1]), (200, 2800));
    assert_eq!(counts(&files[1..]), (80, 30));
    assert_eq!(counts(&files), (280, 2830));
}

#[tokio::test]
async fn a_job_that_begins_after_the_clock_stepped_back_knows_what_is_not_traced() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    node.captures.learn(&Record::Probe(ProbeState {
        time_ns: START + 3600 * SECOND,
        fs: crate::fs::ceph::CEPH,
        layer: Layer::Vfs,
        function: "ceph_mkdir".into(),
        ops: vec![Op::new("mkdir")],
        status: ProbeStatus::Unavailable,
        mechanism: None,
        reason: None,
    }));
    node.tick(interval(0, Vec::new()), true);
    node.start(1, "job");
    node.tick(minute(1), false);
    node.captures.close().await.unwrap();
    let gaps = report(&captures(&folder)).not_traced;
    assert_eq!(
        Vec::from_iter(gaps.iter().map(|it| it.end_ns - it.start_ns)),
        [60 * SECOND]
    );
}

#[tokio::test]
async fn a_service_that_has_run_for_400_days_cuts_intervals_as_on_its_first() {
    const DAYS_400: u64 = 400 * 86_400;
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::with_processes(&folder, 1 << 30, usize::MAX).await;
    node.start(u32::MAX, "job");
    let calls = |length_ns, count| Interval {
        length_ns,
        ..interval(
            0,
            vec![Row {
                count,
                ..row(u32::MAX.into(), "read", &[5])
            }],
        )
    };
    node.tick(calls(DAYS_400 * SECOND, u64::from(u32::MAX) + 7), true);
    (0..120).for_each(|_| node.tick(calls(SECOND, 1), true));
    node.captures.close().await.unwrap();
    let files = captures(&folder);
    let lengths = read(&files[0])
        .1
        .into_iter()
        .map(|it| it.length_ns / SECOND);
    assert_eq!(Vec::from_iter(lengths), [DAYS_400, 60, 60]);
    assert_eq!(
        call_counts(&report(&files)),
        [u64::from(u32::MAX) + 127, 0, 0]
    );
}
