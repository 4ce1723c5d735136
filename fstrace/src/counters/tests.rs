//! The way from whole readings to changes.

use proptest::prelude::*;

use super::*;
use crate::fs::ceph::counters::CEPH_PERF_STATS;
use crate::fs::counters::rules;
use crate::fs::gluster::counters::GLUSTER_PROFILE;
use crate::fs::lustre::counters::{JOB_STATS, LLITE};
use crate::model::example::{SECOND, START, repeatable_cases};
use crate::model::{Counter, Reading, Subject, Window};

/// What happens to a job between two readings.
#[derive(Clone, Copy, Debug)]
enum Step {
    Write(u64),
    Expire,
    /// It expires and comes back.
    Restart(u64),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (0..50u64).prop_map(Step::Write),
        1 => Just(Step::Expire),
        1 => (1..50u64).prop_map(Step::Restart),
    ]
}

fn counted(subject: Subject, count: u64) -> Block {
    Block {
        counters: vec![Counter {
            count: Some(count),
            sum: Some(count * 4096),
            min: Some(4096),
            ..Counter::new("write_bytes", Some(Counter::BYTES))
        }],
        ..Block::new(subject)
    }
}

fn subject(source: &str, job: Option<usize>) -> Subject {
    Subject {
        source: source.into(),
        job: job.map(|job| job.to_string().into()),
        ..Subject::default()
    }
}

fn writes(changes: &[CounterChange]) -> u64 {
    let counters = changes
        .iter()
        .flat_map(|c| &c.blocks)
        .flat_map(|b| &b.counters);
    counters.map(|counter| counter.count.unwrap()).sum()
}

/// The change that a capture of a server with three jobs gives, whole and by interval, and the truth.
fn observe(rounds: &[[Step; 3]], tells_starts: bool) -> [u64; 3] {
    let mut changes = ReadingEncoder::with_rules("server".into(), true, rules());
    let (mut whole, mut by_interval) = (Accumulator::default(), Accumulator::default());
    let mut jobs = [Some((START - SECOND, 1000)); 3];
    let (mut truth, mut sum) = (0, 0);
    for (round, steps) in (0..).zip([[Step::Write(0); 3]].iter().chain(rounds)) {
        let now_ns = START + round * SECOND;
        for (job, step) in jobs.iter_mut().zip(steps) {
            let (start, new) = match *step {
                Step::Write(new) => (*job, new),
                Step::Restart(new) => (None, new),
                Step::Expire => (None, 0),
            };
            let (started_ns, count) = start.unwrap_or((now_ns - SECOND / 2, 0));
            *job = (count + new > 0).then_some((started_ns, count + new));
            truth += new;
        }
        let entries = jobs.iter().enumerate().filter_map(|(id, job)| {
            job.map(|(started_ns, count)| Block {
                started_ns: tells_starts.then_some(started_ns),
                ..counted(subject(JOB_STATS, Some(id)), count)
            })
        });
        let table = Block::new(subject(JOB_STATS, None));
        let reading = changes.next(entries.chain([table]).collect(), now_ns, SECOND);
        let reading: Reading =
            serde_json::from_value(serde_json::to_value(reading).unwrap()).unwrap();
        whole.add(&reading);
        sum += writes(&by_interval.advance(&[reading]));
    }
    [writes(&whole.changes()), sum, truth]
}

proptest! {
    #![proptest_config(repeatable_cases())]

    #[test]
    fn changes_are_exact_with_start_times_and_never_inflated_without(
        rounds in prop::collection::vec([step(), step(), step()], 0..12),
    ) {
        let [whole, by_interval, truth] = observe(&rounds, true);
        prop_assert_eq!((whole, by_interval), (truth, truth));
        let [whole, by_interval, truth] = observe(&rounds, false);
        prop_assert!(whole == by_interval && whole <= truth);
    }
}

/// The readings of a command whose one subject has these counts, or is not listed.
fn readings(subject: &Subject, counts: &[Option<u64>]) -> Vec<Reading> {
    let mut changes = ReadingEncoder::with_rules("command".into(), false, rules());
    let read = |(second, count): (u64, &Option<u64>)| {
        let blocks = count.map(|count| counted(subject.clone(), count));
        changes.next(
            Vec::from_iter(blocks),
            START + second * SECOND,
            second.min(1) * SECOND,
        )
    };
    (0..).zip(counts).map(read).collect()
}

fn change(subject: &Subject, counts: &[Option<u64>]) -> Block {
    let mut accumulator = Accumulator::default();
    readings(subject, counts)
        .iter()
        .for_each(|reading| accumulator.add(reading));
    accumulator.changes().remove(0).blocks.remove(0)
}

#[test]
fn a_reading_holds_only_what_changed() {
    let readings = readings(&subject(LLITE, None), &[Some(5), Some(5), Some(6), None]);
    let sizes = readings.iter().map(|r| (r.samples.len(), r.gone.len()));
    assert_eq!(Vec::from_iter(sizes), [(1, 0), (0, 0), (1, 0), (0, 1)]);
}

#[test]
fn a_late_client_counts_from_when_it_was_first_seen() {
    let client = subject(CEPH_PERF_STATS, None);
    let block = change(&client, &[None, None, Some(9000), Some(9010)]);
    assert_eq!(block.rows().next().unwrap().per_second, Some(10.0));
}

#[test]
fn cephs_dip_to_zero_is_no_reset() {
    let client = subject(CEPH_PERF_STATS, None);
    assert_eq!(
        change(&client, &[Some(223), Some(0), Some(230)]).counters[0].count,
        Some(7)
    );
}

#[test]
fn only_a_source_that_resets_knows_the_extremes() {
    for (window, count, min) in [
        (Window::Interval, 1030, Some(4096)),
        (Window::Cumulative, 20, None),
    ] {
        let brick = Subject {
            window: Some(window),
            ..subject(GLUSTER_PROFILE, None)
        };
        let counter = change(&brick, &[Some(500), Some(510), Some(520)])
            .counters
            .remove(0);
        assert_eq!((counter.count, counter.min), (Some(count), min));
    }
}

#[test]
fn a_source_without_rules_restarts_when_it_falls() {
    let mount = subject("other.mounts", None);
    let block = change(&mount, &[Some(223), Some(0), Some(230)]);
    assert_eq!(block.counters[0].count, Some(230));
}

#[test]
fn each_source_has_one_set_of_rules_under_its_file_systems_name() {
    let mut seen = std::collections::HashSet::new();
    for fs in crate::fs::ALL {
        for source in fs.counters.sources.iter().map(|rules| rules.source) {
            assert!(source.starts_with(&format!("{}.", fs.id)), "{source}");
            assert!(seen.insert(source), "{source}");
        }
    }
}

#[test]
fn readings_go_on_from_the_latest_values_of_those_left_out() {
    let mount = subject(LLITE, None);
    let mut skipped = readings(&mount, &[Some(5), Some(9), Some(9), Some(12)]);
    let last = skipped.pop().unwrap();
    let mut values = LatestValues::default();
    skipped.into_iter().for_each(|reading| values.add(reading));
    let part = Vec::from_iter(values.into_readings().chain([last]));
    assert_eq!(writes(&Accumulator::default().advance(&part)), 3);
}
