//! Properties of the readers, and of the way from whole readings to changes.

use std::{fs, path::Path, sync::LazyLock};

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::counters::changes::Changes;
use crate::counters::*;
use crate::{
    fuzzing,
    model::{
        Counter, Reading, Subject, Window,
        example::{SECOND, START},
    },
};

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 512,
        ..ProptestConfig::default()
    }
}

static TEXTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/counters");
    let folders = ["lustre", "ceph", "gluster", "gpfs"].map(|name| fixtures.join(name));
    let entries = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let texts = paths.iter().filter_map(|path| fs::read(path).ok());
    texts
        .map(|text| text[..text.len().min(8000)].into())
        .collect()
});

fn splinter() -> impl Strategy<Value = Vec<u8>> {
    let odd = [
        "",
        "\n",
        "-",
        "0",
        "18446744073709551615",
        "1e308",
        "nan",
        "{",
        "}",
        "\"",
        "<",
        ": ",
        " null ",
    ];
    prop_oneof![
        prop::sample::select(odd.to_vec()).prop_map(Vec::from),
        prop::collection::vec(any::<u8>(), 1..6),
    ]
}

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

fn writes(changes: &[Change]) -> u64 {
    let counters = changes
        .iter()
        .flat_map(|c| &c.blocks)
        .flat_map(|b| &b.counters);
    counters.map(|counter| counter.count.unwrap()).sum()
}

/// The change that a capture of a server with three jobs gives, whole and by interval, and the truth.
fn observe(rounds: &[[Step; 3]], tells_starts: bool) -> [u64; 3] {
    let mut changes = Changes::new("server".into(), true);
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
                ..counted(subject(source::JOB_STATS, Some(id)), count)
            })
        });
        let table = Block::new(subject(source::JOB_STATS, None));
        let reading = changes.next(entries.chain([table]).collect(), now_ns, SECOND);
        let reading: Reading =
            serde_json::from_value(serde_json::to_value(reading).unwrap()).unwrap();
        whole.add(&reading);
        by_interval.add(&reading);
        sum += writes(&by_interval.take());
    }
    [writes(&whole.changes()), sum, truth]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_damage_makes_a_reader_panic(
        file: Index,
        edits in prop::collection::vec((any::<Index>(), 0..12usize, splinter()), 1..8),
    ) {
        let mut text = file.get(&TEXTS).clone();
        for (at, length, splinter) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + length), splinter);
        }
        let readers = [fuzzing::saved, fuzzing::lustre, fuzzing::ceph, fuzzing::gluster, fuzzing::gpfs, fuzzing::capture];
        readers[0](&text);
        readers[text.len() % readers.len()](&text);
    }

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
    let mut changes = Changes::new("command".into(), false);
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
    let readings = readings(
        &subject(source::LLITE, None),
        &[Some(5), Some(5), Some(6), None],
    );
    let sizes = readings.iter().map(|r| (r.samples.len(), r.gone.len()));
    assert_eq!(Vec::from_iter(sizes), [(1, 0), (0, 0), (1, 0), (0, 1)]);
}

#[test]
fn a_late_client_counts_from_when_it_was_first_seen() {
    let client = subject(source::CEPH_PERF_STATS, None);
    let block = change(&client, &[None, None, Some(9000), Some(9010)]);
    assert_eq!(block.rows().next().unwrap().per_second, Some(10.0));
}

#[test]
fn cephs_dip_to_zero_is_no_reset() {
    let client = subject(source::CEPH_PERF_STATS, None);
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
            ..subject(source::GLUSTER_PROFILE, None)
        };
        let counter = change(&brick, &[Some(500), Some(510), Some(520)])
            .counters
            .remove(0);
        assert_eq!((counter.count, counter.min), (Some(count), min));
    }
}
