use std::sync::mpsc;

use super::*;
use crate::bounded::Worker;
use crate::fs::{
    ceph::sources::PERF_STATS, lustre::sources::JOB_STATS, lustre::sources::retention,
};
use crate::model::Subject;

const HOUR: Duration = Duration::from_secs(3600);
const MOMENT: Duration = Duration::from_millis(5);

fn data() -> SourceResult {
    Ok(SourceData {
        blocks: vec![Block::new(Subject::default())],
        ..SourceData::default()
    })
}

fn no_data() -> SourceResult {
    Err(SourceFailure::NoData("it is empty".into()))
}

fn worker(
    kind: &'static SourceKind,
    interval: Duration,
    collect: impl FnMut() -> SourceResult + Send + 'static,
) -> (SourceWorker, mpsc::Receiver<SourceUpdate>) {
    let source = SelectedSource {
        kind,
        argument: String::new(),
        is_named: true,
    };
    let (sender, updates) = mpsc::channel();
    let worker = SourceWorker::new(
        &source,
        interval,
        crate::fs::counters::rules(),
        Box::new(collect),
        sender,
        &Arc::default(),
    );
    (worker, updates)
}

/// Runs a worker until its source has been asked `asks` times, and then has it finish.
fn run(
    kind: &'static SourceKind,
    interval: Duration,
    asks: usize,
    answer: fn() -> SourceResult,
) -> Vec<SourceUpdate> {
    let (ask, asked) = mpsc::channel();
    let (worker, updates) = worker(kind, interval, move || {
        ask.send(()).unwrap();
        answer()
    });
    let worker = Worker::start(|| worker);
    drop(worker.ask(SourceWorker::read_and_plan));
    for _ in 0..asks {
        let limit = Duration::from_secs(60);
        asked.recv_timeout(limit).expect("it is asked again");
    }
    worker.finish(SourceWorker::read_last).recv().unwrap();
    updates.try_iter().collect()
}

fn warnings(updates: &[SourceUpdate]) -> Vec<&str> {
    let records = updates.iter().filter_map(|update| match update {
        SourceUpdate::Record(record) => Some(&**record),
        _ => None,
    });
    records
        .filter_map(|record| match record {
            Record::Event(event) => Some(event.text.as_str()),
            _ => None,
        })
        .collect()
}

#[test]
fn reading_takes_at_most_a_hundredth_of_the_time() {
    let seconds = |cost| backed_off(Duration::from_secs(30), Duration::from_millis(cost));
    assert_eq!(
        [0, 300, 2500].map(seconds),
        [30, 30, 250].map(Duration::from_secs)
    );
}

#[test]
fn cephs_query_is_kept_alive_between_readings_that_are_far_apart() {
    let limit = PERF_STATS.longest_silence.unwrap();
    let pause = |period| even_part(Duration::from_secs(period), limit).as_secs();
    assert_eq!([30, 50, 90, 3600].map(pause), [30, 25, 30, 30]);
    static HASTY: SourceKind = SourceKind {
        longest_silence: Some(MOMENT),
        ..PERF_STATS
    };
    let updates = run(&HASTY, HOUR, 5, data);
    let readings = (updates.iter()).filter(|it| matches!(it, SourceUpdate::Reading(_)));
    assert_eq!(readings.count(), 2, "only the first and last count");
}

#[test]
fn a_source_that_loses_its_data_is_soon_asked_again_but_not_for_ever() {
    let mut answers = [data()].into_iter();
    let collect = move || answers.next().unwrap_or_else(no_data);
    let (mut worker, updates) = worker(&PERF_STATS, HOUR, collect);
    let periods = Vec::from_iter((0..=NO_DATA_TRIES).map(|_| {
        worker.read(false);
        worker.period()
    }));
    assert_eq!(
        periods,
        [&[HOUR][..], &[NO_DATA_RETRY; 9], &[HOUR]].concat()
    );
    assert_eq!(warnings(&Vec::from_iter(updates.try_iter())).len(), 1);
}

#[test]
fn a_run_that_ends_without_data_says_so() {
    let collected = run(&PERF_STATS, HOUR, 1, no_data);
    let expected = ["ceph-perf-stats is left without data: it is empty"];
    assert_eq!(warnings(&collected), expected);
}

#[test]
fn reading_job_stats_more_seldom_than_they_are_dropped_is_warned_of() {
    let answer = || {
        Ok(SourceData {
            retention: Some(retention(HOUR / 6)),
            ..SourceData::default()
        })
    };
    let seldom = run(&JOB_STATS, HOUR, 1, answer);
    assert!(warnings(&seldom)[0].contains("job_cleanup_interval, 600s"));
    let often = run(&JOB_STATS, HOUR / 12, 1, answer);
    assert_eq!(warnings(&often), [""; 0]);
}
