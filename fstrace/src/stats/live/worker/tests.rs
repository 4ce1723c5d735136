use std::{sync::mpsc, thread};

use super::*;
use crate::counters::Block;
use crate::model::Subject;
use crate::stats::Collected;

const HOUR: Duration = Duration::from_secs(3600);
const MOMENT: Duration = Duration::from_millis(5);

fn data() -> Result<Found, Failure> {
    Ok(Found {
        blocks: vec![Block::new(Subject::default())],
        ..Found::default()
    })
}

fn no_data() -> Result<Found, Failure> {
    Err(Failure::NoData("it is empty".into()))
}

/// Runs a worker until its source has been asked `asks` times, and then has it finish.
fn run(
    kind: Kind,
    adjust: impl FnOnce(&mut Worker),
    asks: usize,
    answer: fn() -> Result<Found, Failure>,
) -> Collected {
    let (board, argument) = (Arc::new(Board::default()), String::new());
    let ((ask, asked), (requests, inbox)) = (mpsc::channel(), mpsc::channel());
    let collect = Box::new(move || {
        ask.send(()).unwrap();
        answer()
    });
    let source = Source { kind, argument };
    let mut worker = Worker::new(&source, true, HOUR, collect, Arc::clone(&board));
    adjust(&mut worker);
    let thread = thread::spawn(move || worker.run(Some(&inbox)));
    for _ in 0..asks {
        let limit = Duration::from_secs(60);
        asked.recv_timeout(limit).expect("it is asked again");
    }
    requests.send(Request::Finish).unwrap();
    thread.join().unwrap();
    std::mem::take(&mut board.lock().collected)
}

fn warnings(collected: &Collected) -> Vec<&str> {
    let records = collected.records.iter();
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
    let limit = Kind::CephPerfStats.longest_silence().unwrap();
    let pause = |period| even_part(Duration::from_secs(period), limit).as_secs();
    assert_eq!([30, 50, 90, 3600].map(pause), [30, 25, 30, 30]);
    let hasten = |worker: &mut Worker| worker.longest_silence = Some(MOMENT);
    let collected = run(Kind::CephPerfStats, hasten, 5, data);
    assert_eq!(collected.readings.len(), 2, "only the first and last count");
}

#[test]
fn a_source_that_loses_its_data_is_soon_asked_again_but_not_for_ever() {
    let source = Source {
        kind: Kind::CephPerfStats,
        argument: String::new(),
    };
    let mut answers = [data()].into_iter();
    let collect = Box::new(move || answers.next().unwrap_or_else(no_data));
    let mut worker = Worker::new(&source, true, HOUR, collect, Arc::default());
    let periods = Vec::from_iter((0..=NO_DATA_TRIES).map(|_| {
        worker.read(Instant::now(), false);
        worker.period()
    }));
    assert_eq!(
        periods,
        [&[HOUR][..], &[NO_DATA_RETRY; 9], &[HOUR]].concat()
    );
    assert_eq!(warnings(&worker.board.lock().collected).len(), 1);
}

#[test]
fn a_run_that_ends_without_data_says_so() {
    let collected = run(Kind::CephPerfStats, |_| {}, 1, no_data);
    let expected = ["ceph-perf-stats is left without data: it is empty"];
    assert_eq!(warnings(&collected), expected);
}

#[test]
fn reading_job_stats_more_seldom_than_they_are_dropped_is_warned_of() {
    let answer = || {
        Ok(Found {
            retention: Some(HOUR / 6),
            ..Found::default()
        })
    };
    let seldom = run(Kind::LustreJobs, |_| {}, 1, answer);
    assert!(warnings(&seldom)[0].contains("job_cleanup_interval, 600s"));
    let often = run(Kind::LustreJobs, |it| it.interval = HOUR / 12, 1, answer);
    assert_eq!(warnings(&often), [""; 0]);
}
