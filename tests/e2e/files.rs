//! Each call counts for its file or directory, within bounds and exactly in total.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use fstrace_tests::{
    Act, Capture, Check, Counts, Feature, Fs, Lab, PlaceRow, Promise, Recording, Session, Tally,
    Task, Test, Workload, act, check,
};

use crate::sessions::{DEFAULT, FENTRY, KPROBE, TRACEPOINT, UPROBE};
use crate::support::{GLUSTER, IN_KERNEL, anonymous_kib, direct, local_gluster, text};

pub fn tests() -> Vec<Test> {
    let exact = |session: &'static Session| {
        Test::during(session, format!("ledger::{}", session.name), ledger)
    };
    vec![
        exact(&DEFAULT).proves(Promise::ExactCounts),
        exact(&KPROBE).on(IN_KERNEL),
        exact(&FENTRY).on(IN_KERNEL).needs(Feature::Fentry),
        exact(&UPROBE).on(GLUSTER),
        exact(&TRACEPOINT).on(GLUSTER).needs(Feature::ExactSyscalls),
        Test::before(&DEFAULT, "are_named_however_they_were_reached", names),
        Test::during(&DEFAULT, "rows_add_up", |_, _| {
            check(|seen| assert_adds_up(&seen.capture))
        }),
        Test::new("a_slow_one_is_found_among_many", |lab| {
            // A sync is slow enough on emulated servers.
            let slow_writes = if lab.fs == Fs::Lustre { 101 } else { 401 };
            many(lab, &lab.mount, 2_500, slow_writes)
        }),
        Test::new("a_storm_of_them_stays_within_bounds", storm).on(GLUSTER),
        Test::new("can_be_kept_out_of_a_capture", kept_out).on_newest_and_oldest(),
    ]
}

/// The one row of an operation at a file or directory.
pub fn row_at<'a>(rows: &'a [PlaceRow], path: &Path, op: &str) -> Result<&'a PlaceRow> {
    let is_there = |row: &&PlaceRow| row.file.as_deref().or(row.dir.as_deref()) == Some(path);
    let found = rows.iter().filter(is_there);
    match Vec::from_iter(found.filter(|row| row.op.as_deref() == Some(op)))[..] {
        [row] => Ok(row),
        _ => bail!("no single {op} at {}: {rows:#?}", path.display()),
    }
}

fn ledger(lab: &Lab, _: &Recording) -> Result<Check> {
    let dir = lab.dir("files")?;
    let mut ledgers = Vec::new();
    for (name, writes, reads) in [("a", 13, 7), ("b c", 29, 23), ("é", 5, 3)] {
        let file = dir.join(name);
        ledgers.push((direct(&file, writes, reads).job("9101").run()?, file));
    }
    let tree = dir.join("tree");
    let mixed = Workload::new(Task::Mixed {
        dir: tree.clone(),
        counts: Counts::SMALL,
        direct_only: true,
    });
    let mixed = mixed.job("9101").run()?;
    ledgers.push((mixed.clone(), tree.join("direct")));
    check(move |seen| {
        let files = seen.capture.places(&["--job=9101", "--by=file,op"])?;
        for (ledger, file) in &ledgers {
            for op in ["read", "write"] {
                assert_eq!(row_at(&files, file, op)?.tally, ledger.tally(op), "{op}");
            }
        }
        let dirs = seen.capture.places(&["--job=9101", "--by=dir,op"])?;
        for op in ["create", "unlink", "rmdir", "rename", "fsync"] {
            assert_eq!(row_at(&dirs, &tree, op)?.tally, mixed.tally(op), "{op}");
        }
        let below = seen
            .capture
            .places(&["--path", text(&tree), "--by=dir,op", "--depth=1"])?;
        assert_eq!(row_at(&below, &dir, "write")?.tally, mixed.tally("write"));
        Ok(())
    })
}

/// The first three are opened before the recording starts.
fn names(lab: &Lab) -> Result<Act> {
    let dir = lab.dir("names")?;
    let [early, old, new, deleted] = ["early", "old", "new", "deleted"].map(|it| dir.join(it));
    let opened = |file: &PathBuf, writes| direct(file, writes, 0).job("9102").prepare();
    let waiting = [opened(&early, 3)?, opened(&old, 5)?, opened(&deleted, 7)?];
    let inside = lab.local_dir("container")?;
    act(move |_, _| {
        fs::rename(old, &new)?;
        fs::remove_file(&deleted)?;
        for workload in waiting {
            workload.finish()?;
        }
        let script = r#"mount --bind "$0" "$1"; shift; exec "$@""#;
        let container = [
            "unshare",
            "-m",
            "sh",
            "-ec",
            script,
            text(&dir),
            text(&inside),
        ];
        let contained = direct(&inside.join("contained"), 11, 0).job("9102");
        contained.under(container).run()?;
        check(move |seen| {
            let rows = seen.capture.places(&["--job=9102", "--by=file,op"])?;
            for (file, writes) in [
                (early, 3),
                (new, 5),
                (deleted, 7),
                (dir.join("contained"), 11),
            ] {
                assert_eq!(row_at(&rows, &file, "write")?.tally.count, writes);
            }
            Ok(())
        })
    })
}

fn assert_adds_up(capture: &Capture) -> Result<()> {
    let by_op = |keys| {
        let mut sums = BTreeMap::<_, (Tally, u64)>::new();
        for row in capture.places(&["--by", keys])? {
            let (tally, total_ns) = sums.entry(row.op).or_default();
            tally.add(&row.tally);
            *total_ns += row.total_ns;
        }
        anyhow::Ok(sums)
    };
    let whole = by_op("op")?;
    assert!(!whole.is_empty());
    assert_eq!(by_op("file,op")?, whole);
    assert_eq!(by_op("dir,op")?, whole);
    Ok(())
}

/// A mount without servers makes files fast enough to fill the probes' tables.
fn storm(lab: &Lab) -> Result<()> {
    let (mount, _mounted) = local_gluster(lab)?;
    let count = if lab.has(Feature::Guest) {
        2_500
    } else {
        20_000
    };
    many(lab, &mount, count * lab.scale, 2_003)
}

/// The slow file's synced writes must outlast any pause that a busy machine gives another file.
fn many(lab: &Lab, mount: &Path, count: u32, slow_writes: u32) -> Result<()> {
    const MOST_FILES: u64 = 1000;
    const MOST_KIB: u64 = 64 << 10;
    let dir = mount.join(format!("many-{}", std::process::id()));
    fs::create_dir(&dir)?;
    let name = format!("files-{count}");
    let recording = Recording::start(lab, &name, &["--mount", text(mount)])?;
    Recording::warm_up(mount)?;
    let workload = Workload::new(Task::ManyFiles {
        dir: dir.clone(),
        count,
        slow_writes,
    });
    let ledger = workload
        .job("9103")
        .prepare()?
        .finish_within(fstrace_tests::PATIENCE * (2 + count / 20_000))?;
    let kib = anonymous_kib(recording.process.pid())?;
    let capture = recording.stop()?;

    let files = capture.places(&["--job=9103", "--by=file"])?;
    let seconds = capture.document()?.all("interval").count() as u64;
    let bytes = fs::metadata(&capture.path)?.len();
    print!(
        "({count} files in {seconds} s: {} rows, {bytes} bytes, {kib} KiB) ",
        files.len()
    );
    assert!(kib <= MOST_KIB);
    // Files and directories have an allowance each, and 50 in a second may be costly.
    let most_names = 2 * (MOST_FILES + seconds * MOST_FILES / 60 + seconds * 50);
    assert!(files.len() as u64 <= most_names);
    assert_adds_up(&capture)?;
    assert_eq!(
        capture.report(&[])?.of_job("9103", "create"),
        ledger.tally("create")
    );

    // The other files lie one directory further down.
    let is_file = |path: &&PathBuf| path.ends_with("slow") || path.ancestors().nth(2) == Some(&dir);
    let costliest = files.iter().flat_map(|row| &row.file).find(is_file);
    assert_eq!(costliest, Some(&dir.join("slow")), "{:#?}", &files[..9]);
    Ok(())
}

fn kept_out(lab: &Lab) -> Result<()> {
    let start = |name, flag| Recording::start(lab, name, &["--slow=1us", flag]);
    let recordings = [
        start("with-files", "--max-files=100")?,
        start("no-files", "--no-files")?,
        start("no-paths", "--no-paths")?,
    ];
    let file = lab.dir("secret")?.join("hidden");
    let ledger = direct(&file, 17, 0).job("9104").run()?;
    let [with_files, no_files, no_paths] = recordings.map(Recording::stop);
    let (with_files, no_files, no_paths) = (with_files?, no_files?, no_paths?);

    let slow = with_files.report(&["--job=9104", "--op=write"])?.slow;
    assert_eq!(slow.len(), 17);
    assert!(
        slow.iter()
            .all(|it| it.path.as_deref() == Some(text(&file))),
        "{slow:#?}"
    );
    for capture in [&no_files, &no_paths] {
        let rows = capture.places(&["--job=9104", "--op=write", "--by=file"])?;
        assert!(
            matches!(&rows[..], [it] if it.file.is_none() && it.tally == ledger.tally("write")),
            "{rows:#?}"
        );
    }
    let redacted = with_files.text(&["--format=capture", "--redact"])?;
    assert!(redacted.contains(r#""files":"#));
    for written in [fs::read_to_string(no_paths.path)?, redacted] {
        assert!(!written.contains("secret") && !written.contains("hidden"));
    }
    Ok(())
}
