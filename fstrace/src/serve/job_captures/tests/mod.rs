mod gaps;

use std::collections::HashSet;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::capture::Reader;
use crate::model::example::*;
use crate::model::{Filter, Mount, MountId, OwnerId, Reading, Row, SlowCall};

struct Node {
    captures: JobCaptures,
    catalog: Catalog,
    second: u64,
}

impl Node {
    async fn new(folder: &TempDir, max_bytes: u64) -> Self {
        Self::with_processes(folder, max_bytes, 3).await
    }

    async fn with_processes(folder: &TempDir, max_bytes: u64, max_processes: usize) -> Self {
        let settings = ServiceSettings {
            filter: Filter::default(),
            job_variables: Vec::new(),
            max_series: 2000,
            expire: Duration::ZERO,
            interval: Duration::from_secs(60),
            is_paced: true,
            history_interval: None,
            max_processes,
            max_files: 2,
        };
        let store = CaptureStore::open(folder.path().to_owned(), max_bytes, Duration::ZERO).await;
        let mut node = Self {
            captures: JobCaptures::new(&header("node1"), &settings, store.unwrap()),
            catalog: Catalog::new("node1".into()),
            second: 0,
        };
        node.catalog.learn(&Record::Mount(Mount {
            aliases: vec!["/secret-alias".into()],
            ..mount(1, crate::fs::ceph::CEPH, "/shared")
        }));
        let private = mount(2, crate::fs::ceph::CEPH, "/secret-mount");
        node.catalog.learn(&Record::Mount(private));
        node
    }

    /// Starts a process of the user who runs the test, as only root can give files away.
    fn start(&mut self, pid: u32, job: &str) {
        self.catalog.learn(&Record::Owner(Owner {
            uid: Some(nix::unistd::getuid().as_raw()),
            ..process(pid, job)
        }));
    }

    fn tick(&mut self, calls: Interval, jobs_stay: bool) {
        let interval = Interval {
            start_ns: START + self.second * SECOND,
            ..calls
        };
        self.second += interval.length_ns / SECOND;
        self.catalog.learn(&Record::Interval(interval.clone()));
        self.captures.add(&self.catalog, &interval, |_| jobs_stay);
    }
}

fn captures(folder: &TempDir) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten();
    let files = files.map(|it| it.unwrap().path());
    let mut files: Vec<_> = files
        .filter(|it| it.to_string_lossy().ends_with(".gz"))
        .collect();
    files.sort();
    files
}

/// Checks that it is closed, and that every id is defined before its use and used only until it
/// has retired.
fn read(path: &Path) -> (Vec<Record>, Vec<Interval>) {
    let mut reader = Reader::open(path).unwrap();
    let records: Vec<_> = reader.by_ref().collect();
    assert_eq!(reader.finish().warnings, [""; 0]);
    let (mut owners, mut mounts, mut intervals) = (HashSet::new(), HashSet::new(), Vec::new());
    for record in &records {
        match record {
            Record::Owner(owner) => _ = owners.insert(owner.id),
            Record::Mount(mount) => _ = mounts.insert(mount.id),
            Record::Interval(interval) => {
                let is_known =
                    |row: &Row| owners.contains(&row.owner) && mounts.contains(&row.mount);
                assert!(interval.rows.iter().all(is_known));
                assert!(
                    interval
                        .slow
                        .iter()
                        .all(|call| owners.contains(&call.owner))
                );
                assert!(interval.retired.iter().all(|id| owners.remove(id)));
                intervals.push(interval.clone());
            }
            _ => {}
        }
    }
    (records, intervals)
}

fn calls(interval: &Interval) -> u64 {
    interval.rows.iter().map(|row| row.count).sum()
}

#[tokio::test]
async fn a_capture_holds_its_own_job_in_long_intervals_and_nothing_of_another() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    node.start(1, "mine");
    node.start(2, "secret");
    for _ in 0..130 {
        let theirs = Row {
            mount: MountId(2),
            ..row(2, "write", &[9])
        };
        let counters = Reading {
            source: "secret-counters".into(),
            ..Reading::default()
        };
        node.captures.learn(&Record::Event(Event {
            time_ns: START,
            kind: EventKind::Mounted,
            mount: Some(MountId(2)),
            text: "/secret-mount was mounted".into(),
        }));
        let interval = Interval {
            slow: vec![slow_call(2, "write", "/shared/secret", SECOND)],
            stats: vec![counters],
            ..interval(0, vec![row(1, "read", &[5, 700]), theirs])
        };
        node.tick(interval, true);
    }
    node.captures.close().await.unwrap();
    let [mine, _] = &captures(&folder)[..] else {
        panic!("each job has one capture");
    };
    let (records, intervals) = read(mine);
    assert!(!format!("{records:?}").contains("secret"));
    let shape = |it: &Interval| (it.start_ns - START, it.length_ns, calls(it));
    let expected = [(0, 60, 120), (60, 60, 120), (120, 10, 20)];
    assert_eq!(
        intervals.iter().map(shape).collect::<Vec<_>>(),
        expected.map(|(start, length, calls)| (start * SECOND, length * SECOND, calls))
    );
    assert_eq!(intervals[2].rows, [row(1, "read", &[5, 700].repeat(10))]);
}

#[tokio::test]
async fn a_storm_of_processes_is_folded_and_stays_exact() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    for second in 0..100 {
        let pids = second * 50 + 1..=second * 50 + 50;
        pids.clone().for_each(|pid| node.start(pid, "storm"));
        let slow = |pid: u32| -> SlowCall { slow_call(pid, "read", "/shared/f", pid.into()) };
        let rows = pids
            .clone()
            .map(|pid| row(pid.into(), "read", &[pid.into()]));
        let interval = Interval {
            slow: pids.clone().map(slow).collect(),
            retired: pids.map(|pid| OwnerId(pid.into())).collect(),
            ..interval(0, rows.collect())
        };
        node.tick(interval, true);
    }
    node.captures.close().await.unwrap();
    let (records, intervals) = read(&captures(&folder)[0]);
    assert!(records.len() < 420, "{} records", records.len());
    for (interval, count) in intervals.iter().zip([3000, 2000]) {
        assert_eq!((calls(interval), interval.rows.len()), (count, 4));
        assert_eq!(interval.slow.len() as u64 + interval.slow_omitted, count);
    }
}

#[tokio::test]
async fn the_oldest_captures_make_room_and_other_files_are_left() {
    const MAX_BYTES: u64 = 65536;
    let folder = tempfile::tempdir().unwrap();
    let foreign = ["notes.json.gz", "1.another-node.20260101T000000Z.json.gz"];
    let foreign = foreign.map(|name| folder.path().join(name));
    foreign.iter().for_each(|it| fs::write(it, "x").unwrap());
    for run in 0..2 {
        let mut node = Node::new(&folder, MAX_BYTES).await;
        for job in 100 + run * 20..120 + run * 20 {
            node.start(job, &job.to_string());
            node.tick(interval(0, vec![row(job.into(), "read", &[5])]), false);
        }
        node.captures.close().await.unwrap();
    }
    let mut kept = captures(&folder);
    assert_eq!(kept.extract_if(.., |it| foreign.contains(it)).count(), 2);
    let job = |path: &PathBuf| path.file_name().unwrap().to_string_lossy()[..3].parse();
    let jobs: Result<Vec<u32>, _> = kept.iter().map(job).collect();
    assert_eq!(jobs.unwrap(), (124..140).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_job_larger_than_the_folder_keeps_its_latest_part() {
    const MAX_BYTES: u64 = 65536;
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, MAX_BYTES).await;
    node.start(1, "long");
    for minute in 0..400 {
        let durations: Vec<_> = (1..200).map(|it| it * it * (minute + 7)).collect();
        let interval = Interval {
            length_ns: 60 * SECOND,
            ..interval(0, vec![row(1, "read", &durations)])
        };
        node.tick(interval, true);
    }
    node.captures.close().await.unwrap();
    let kept = captures(&folder);
    assert!(
        kept.iter()
            .map(|it| it.metadata().unwrap().len())
            .sum::<u64>()
            <= MAX_BYTES
    );
    let intervals = kept
        .iter()
        .flat_map(|path| read(path).1)
        .filter(|it| calls(it) > 0);
    let minutes: Vec<_> = intervals
        .map(|it| (it.start_ns - START) / (60 * SECOND))
        .collect();
    assert!(minutes[0] > 0);
    assert_eq!(minutes, (minutes[0]..400).collect::<Vec<_>>());
}

#[tokio::test]
async fn one_user_cannot_make_up_jobs_without_end() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    let pids = 1..=MOST_CLAIMED_BY_ONE_USER as u32 + 5;
    pids.clone()
        .for_each(|pid| node.start(pid, &pid.to_string()));
    node.catalog.learn(&Record::Owner(Owner {
        job_source: Some(JobSource::Cgroup),
        ..process(9000, "real")
    }));
    let rows = pids.chain([9000]).map(|pid| row(pid.into(), "read", &[5]));
    node.tick(interval(0, rows.collect()), true);
    let health = node.captures.health();
    assert_eq!(
        (health.jobs, health.dropped),
        (MOST_CLAIMED_BY_ONE_USER + 1, 5)
    );
}

#[tokio::test]
async fn a_stop_just_after_an_interval_adds_no_empty_interval() {
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    node.start(1, "job");
    for _ in 0..60 {
        node.tick(interval(0, vec![row(1, "read", &[5])]), true);
    }
    node.captures.close().await.unwrap();
    let (_, intervals) = read(&captures(&folder)[0]);
    let starts: Vec<_> = intervals.iter().map(|it| it.start_ns).collect();
    assert_eq!(starts, [START]);
}

#[tokio::test]
async fn a_job_under_a_sluid_is_named_by_its_number_once_that_is_known() {
    const SLUID: &str = "s5K1KKYAYG5D00";
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::new(&folder, 1 << 30).await;
    for (pid, job) in [(1, SLUID), (2, "4112")] {
        node.catalog.learn(&Record::Owner(Owner {
            sluid: Some(SLUID.into()),
            job_source: Some(JobSource::Cgroup),
            uid: Some(0),
            ..process(pid, job)
        }));
        node.tick(interval(0, vec![row(pid.into(), "read", &[5])]), true);
    }
    node.captures.close().await.unwrap();
    let [capture] = &captures(&folder)[..] else {
        panic!("the job has one capture");
    };
    assert!(capture.to_string_lossy().contains("/4112."));
    assert_eq!(calls(&read(capture).1[0]), 2);
}

#[test]
fn a_flux_cgroup_is_only_its_users_claim() {
    let key = |scheduler: &str, uid| {
        JobKey::of(&Owner {
            job_source: Some(JobSource::Cgroup),
            scheduler: Some(scheduler.into()),
            uid: Some(uid),
            ..process(1, "f2Vv9u")
        })
    };
    assert_ne!(key("flux", 1000), key("flux", 1001));
    assert_eq!(key("slurm", 1000), key("slurm", 1001));
}

#[tokio::test]
async fn a_day_of_a_busy_job_takes_under_5_mb_and_has_every_call() {
    const OPS: [&str; 8] = [
        "read", "write", "open", "close", "stat", "mkdir", "rmdir", "fsync",
    ];
    const PROCESSES: u32 = 7;
    const CALLS: u64 = 40;
    let folder = tempfile::tempdir().unwrap();
    let mut node = Node::with_processes(&folder, 1 << 30, PROCESSES as usize).await;
    (1..=PROCESSES).for_each(|pid| node.start(pid, "busy"));
    // Durations without a pattern, which compression cannot shorten.
    let mut durations = (0_u64..).map(|it| {
        let noise = BuildHasherDefault::<DefaultHasher>::default().hash_one(it);
        1000 + (noise >> (34 + noise % 20))
    });
    for _ in 0..1440 {
        let rows = itertools::iproduct!(1..=PROCESSES, OPS).map(|(pid, op)| {
            let durations = Vec::from_iter(durations.by_ref().take(CALLS as usize));
            row(pid.into(), op, &durations)
        });
        let interval = Interval {
            length_ns: 60 * SECOND,
            ..interval(0, rows.collect())
        };
        node.tick(interval, true);
        node.captures.store.settle().await;
    }
    node.captures.close().await.unwrap();
    let kept = captures(&folder);
    let bytes = sum(kept.iter().map(|it| it.metadata().unwrap().len()));
    let intervals = Vec::from_iter(kept.iter().flat_map(|path| read(path).1));
    assert!(bytes < 5_000_000, "{bytes}");
    assert!(intervals.len() < 1300, "the job was not busy enough");
    let made = 1440 * u64::from(PROCESSES) * OPS.len() as u64 * CALLS;
    assert_eq!(sum(intervals.iter().map(calls)), made);
}
