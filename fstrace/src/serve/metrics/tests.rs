use proptest::prelude::*;

use super::*;
use crate::model::example::*;
use crate::model::{
    Basis, Counter, InFlight, MountId, Operation, Reading, Sample, Subject, Window,
};

const EXPIRE: u64 = 300;

struct Node {
    metrics: Metrics,
    catalog: Catalog,
    jobs: Vec<String>,
}

impl Node {
    /// Process N is in job N.
    fn new(max_series: usize, mounts: u32, jobs: u32) -> Self {
        let mut node = Self {
            metrics: Metrics::new(&header("node1"), max_series, Duration::from_secs(EXPIRE)),
            catalog: Catalog::new("node1".into()),
            jobs: (1..=jobs).map(|job| job.to_string()).collect(),
        };
        for id in 1..=mounts {
            node.learn(Record::Mount(mount_at(id)));
        }
        for job in 1..=jobs {
            node.learn(Record::Owner(process(job, &job.to_string())));
        }
        node
    }

    fn learn(&mut self, record: Record) {
        self.catalog.learn(&record);
        self.metrics.learn(&record);
    }

    fn add(&mut self, interval: Interval) -> Scrape {
        let jobs = self.jobs.iter().map(String::as_str).collect();
        self.metrics.add(&self.catalog, &interval, &jobs);
        let text = self.metrics.render().unwrap();
        let mut series = BTreeMap::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (name, value) = line.rsplit_once(' ').unwrap();
            assert_eq!(series.insert(name.to_owned(), value.parse().unwrap()), None);
        }
        Scrape(series)
    }

    fn pass(&mut self, seconds: u64, rows: Vec<Row>) -> Scrape {
        self.add(Interval {
            length_ns: seconds * SECOND,
            ..interval(0, rows)
        })
    }
}

fn mount_at(id: u32) -> Mount {
    mount(id, crate::fs::lustre::LUSTRE, &format!("/m{id}"))
}

struct Scrape(BTreeMap<String, f64>);

impl Scrape {
    /// The sum of the series whose names and labels hold all of `parts`.
    fn sum(&self, parts: &[&str]) -> Option<f64> {
        let all = self.0.iter();
        let matching = all.filter(|(name, _)| parts.iter().all(|part| name.contains(part)));
        matching.map(|(_, value)| *value).reduce(|a, b| a + b)
    }
}

fn reading(basis: Basis, samples: Vec<(Subject, Vec<Counter>)>) -> Reading {
    let sample = |(subject, counters)| Sample {
        subject,
        basis,
        counters,
        ..Sample::default()
    };
    Reading {
        source: "lustre".into(),
        samples: samples.into_iter().map(sample).collect(),
        ..Reading::default()
    }
}

fn counters(target: &str, job: Option<&str>, count: u64) -> (Subject, Vec<Counter>) {
    let subject = Subject {
        target: Some(target.into()),
        job: job.map(Text::from),
        ..Subject::default()
    };
    let timed = |index| Counter {
        count: Some(count),
        sum: Some(count * MILLISECOND),
        ..Counter::new(&format!("counter{index}"), Some(Counter::NS))
    };
    let gauge = Counter::gauge("dirty", Some(Counter::BYTES), 7);
    (subject, (0..30).map(timed).chain([gauge]).collect())
}

#[test]
fn a_node_with_50_jobs_and_500_targets_stays_under_the_limit_and_sums_the_rest() {
    let (mut rows, mut calls, mut samples) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..2500 {
        let (job, mount) = (index % 50 + 1, MountId(index / 50 % 20 + 1));
        let op = Operation::ON_FILES[index as usize % Operation::ON_FILES.len()].name;
        let target = Text::from(format!("OST{:04}", index % 500));
        for layer in [Layer::Vfs, Layer::Rpc, Layer::Wait] {
            let target = Some(target.clone()).filter(|_| layer == Layer::Rpc);
            rows.push(Row {
                mount,
                layer,
                target: target.clone(),
                bytes: 1,
                outcome: Outcome::Error(format!("E{}", index % 7).into()),
                ..row(job.into(), op, &[u64::from(index) * MICROSECOND])
            });
            calls.push(InFlight {
                mount: Some(mount),
                layer,
                target,
                ..in_flight(job, op, SECOND)
            });
        }
        if index < 500 {
            samples.push(counters(&target, None, 1));
            samples.push(counters(&target, Some(&job.to_string()), 1));
        }
    }
    for limit in [1000, 2000, 10_000] {
        let series = Node::new(limit, 20, 50).add(Interval {
            in_flight: calls.clone(),
            stats: vec![reading(Basis::Zero, samples.clone())],
            ..interval(0, rows.clone())
        });
        // The rest is for the states of probes and sources, which this node has none of.
        assert!(series.0.len() + 50 < limit, "{} of {limit}", series.0.len());
        for parts in [
            &["fstrace_operations_total", "vfs"][..],
            &["fstrace_operation_duration_seconds_bucket", "rpc", "+Inf"],
            &["fstrace_errors_total", "wait"],
            &["fstrace_job_operations_total"],
            &["fstrace_target_operations_total"],
            &["fstrace_job_target_operations_total"],
            &["fstrace_blocked_operations", "vfs"],
            &["fstrace_job_blocked_operations", "vfs"],
            &["fstrace_target_blocked_operations"],
        ] {
            assert_eq!(series.sum(parts), Some(2500.0), "{parts:?}");
        }
        // Of these waits only `revalidate` lies outside a call.
        let outside = series.sum(&["fstrace_job_blocked_operations", "wait"]);
        assert_eq!(outside, Some(65.0));
        assert_eq!(series.sum(&["native_events_total"]), Some(15_000.0));
        assert_eq!(series.sum(&["native_job_events_total"]), Some(15_000.0));
        assert!(
            series
                .sum(&["target_operations_total", "OST0499"])
                .is_some()
        );
        // No other metric has both labels.
        assert_eq!(
            series.sum(&["jobid=", "target="]),
            series.sum(&["fstrace_job_target_"])
        );
    }
}

#[test]
fn a_histogram_has_16_buckets_whose_bounds_split_none_of_the_probes() {
    let edge = 1 << 24;
    let rows = vec![row(1, "read", &[edge - 1, edge, 3600 * SECOND])];
    let series = Node::new(2000, 1, 1).pass(1, rows);
    assert_eq!(
        series.0.keys().filter(|it| it.contains("_bucket")).count(),
        16
    );
    let below = [
        "0.008388608",
        "0.016777216",
        "0.033554432",
        "34.359738368",
        "+Inf",
    ];
    let below = below.map(|bound| series.sum(&[&format!("le=\"{bound}\"")]));
    assert_eq!(below, [0.0, 1.0, 2.0, 2.0, 3.0].map(Some));
}

#[test]
fn a_job_expires_only_after_it_has_left() {
    let mut node = Node::new(2000, 1, 2);
    node.pass(1, vec![row(1, "read", &[5]), row(2, "read", &[5])]);
    node.jobs.pop();
    node.pass(1, vec![]);
    assert!(
        node.pass(EXPIRE - 1, vec![])
            .sum(&["jobid=\"2\""])
            .is_some()
    );
    let series = node.pass(1, vec![]);
    assert_eq!(series.sum(&["jobid=\"2\""]), None);
    assert_eq!(
        series.sum(&["job_operations_total", "jobid=\"1\""]),
        Some(1.0)
    );
    assert_eq!(series.sum(&["fstrace_operations_total"]), Some(2.0));
}

#[test]
fn a_job_that_becomes_the_busiest_gets_a_series() {
    let mut node = Node::new(2000, 1, 100);
    let steady = || (1..100).map(|job| row(job, "read", &[MILLISECOND]));
    node.pass(1, steady().collect());
    let rounds = (0..4).map(|_| {
        let series = node.pass(30, steady().chain([row(100, "read", &[SECOND])]).collect());
        series.sum(&["job_operations_total", "jobid=\"100\""])
    });
    assert!(rounds.last().flatten() >= Some(1.0));
}

#[test]
fn a_native_counter_that_is_reset_goes_on_growing() {
    let mut node = Node::new(2000, 1, 0);
    let steps = [
        (Basis::Baseline, 100),
        (Basis::Continued, 110),
        (Basis::Zero, 3),
    ];
    let totals = steps.map(|(basis, count)| {
        let series = node.add(Interval {
            stats: vec![reading(basis, vec![counters("OST0", None, count)])],
            ..interval(0, vec![])
        });
        assert_eq!(series.sum(&["native_value", "unit=\"bytes\""]), Some(7.0));
        ["native_events_total", "native_seconds_total"].map(|it| series.sum(&[it, "\"counter1\""]))
    });
    assert_eq!(
        totals[1..],
        [[10.0, 0.01], [13.0, 0.013]].map(|it| it.map(Some))
    );
}

#[test]
fn glusters_two_windows_count_once() {
    let sample = |window| {
        let mut sample = counters("brick", None, 5);
        sample.0.window = Some(window);
        sample
    };
    let events = |windows: &[Window]| {
        let samples = windows.iter().copied().map(sample).collect();
        let series = Node::new(2000, 1, 0).add(Interval {
            stats: vec![reading(Basis::Zero, samples)],
            ..interval(0, vec![])
        });
        series.sum(&["native_events_total", "\"counter1\""])
    };
    assert_eq!(events(&[Window::Cumulative]), Some(5.0));
    assert_eq!(events(&[Window::Cumulative, Window::Interval]), Some(5.0));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn every_call_is_counted_once_and_no_counter_falls(
        intervals in prop::collection::vec(
            (1..90u64, prop::collection::vec((1..60u64, 1..5u32, 0..34u32), 0..60)),
            1..20,
        ),
    ) {
        let mut node = Node::new(1000, 4, 60);
        let (mut highest, mut calls) = (Scrape(BTreeMap::new()), 0.0);
        for (seconds, rows) in intervals {
            calls += rows.len() as f64;
            let rows = rows.into_iter().map(|(job, mount, power)| Row {
                mount: MountId(mount),
                ..row(job, Operation::ON_FILES[job as usize % 30].name, &[1 << power])
            });
            for (name, value) in node.pass(seconds, rows.collect()).0 {
                let is_gauge = name.contains("timestamp");
                let before = highest.0.insert(name, value);
                prop_assert!(is_gauge || before <= Some(value));
            }
            for name in ["fstrace_operations_total", "fstrace_job_operations_total"] {
                prop_assert_eq!(highest.sum(&[name]).unwrap_or(0.0), calls);
            }
        }
    }
}

#[test]
fn after_400_days_of_a_thousand_waiting_threads_the_times_still_grow() {
    const DAY: u64 = 86_400;
    let mut node = Node::new(2000, 1, 1);
    let mut series = node.pass(1, Vec::new());
    for _ in 0..400 {
        let waited_ns = 1000 * DAY * SECOND;
        let subject = Subject {
            source: "lustre.stats".into(),
            ..Subject::default()
        };
        let served = Counter {
            count: Some(1 << 32),
            sum: Some(waited_ns),
            ..Counter::new("write", Some(Counter::NS))
        };
        let waiting = Row {
            count: 1 << 32,
            total_ns: waited_ns,
            ..row(1, "write", &[SECOND])
        };
        series = node.add(Interval {
            length_ns: DAY * SECOND,
            stats: vec![reading(Basis::Zero, vec![(subject, vec![served])])],
            ..interval(0, vec![waiting])
        });
    }
    for metric in ["job_operation_seconds_total", "native_seconds_total"] {
        assert_eq!(
            series.sum(&[metric]),
            Some((400 * 1000 * DAY) as f64),
            "{metric}"
        );
    }
    assert_eq!(
        series.sum(&["job_operations_total"]),
        Some((400_u64 << 32) as f64)
    );
}
