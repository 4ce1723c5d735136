//! The table in docs/operations.md says what is counted for each call. This holds it to its word.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fstrace_tests::{
    Act, Check, Feature, Fs, Lab, Recording, Report, Row, Task, Test, Workload, act, check,
};

use crate::sessions::{FENTRY, KPROBE, TRACEPOINT, UPROBE};
use crate::support::{CEPH, GLUSTER, IN_KERNEL, local_gluster, now_ns, rows_of, volume};

const PAGE: &str = include_str!("../../docs/operations.md");
const TIMES: u32 = 7;
/// They come with every path walk, which the table leaves out.
const EVERYWHERE: [&str; 2] = ["permission", "revalidate"];

pub fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for session in [&UPROBE, &TRACEPOINT] {
        tests.push(Test::before(session, session.name, by_daemon).on(GLUSTER));
    }
    for (session, feature) in [(&KPROBE, Feature::Guest), (&FENTRY, Feature::Fentry)] {
        let on_gluster = format!("{}_on_gluster", session.name);
        let group = [
            Test::during(session, session.name, in_kernel).on(IN_KERNEL),
            Test::before(session, on_gluster, in_guest).on(CEPH),
        ];
        tests.extend(group.map(|test| test.needs(feature)));
    }
    let faults = Test::before(
        &KPROBE,
        "a_fault_is_no_retry_of_the_last_files",
        faults_in_turn,
    );
    tests.push(faults.on(CEPH));
    tests
}

/// The first attempt at each fault asks for another, which finds the page mapped. The kernel gives
/// each file the address of one that was just closed.
fn faults_in_turn(lab: &Lab) -> Result<Act> {
    const FILES: u32 = 97;
    let (mount, mounted) = local_gluster(lab)?;
    act(move |_, _| {
        let task = Task::Call {
            dir: mount.join("faults"),
            name: "open, load and close".into(),
            times: FILES,
        };
        let pid = Workload::new(task).run()?.pid;
        check(move |seen| {
            let faults = seen.layers.in_layer("vfs").of_pid(pid, "fault");
            assert_eq!(faults.count, u64::from(FILES));
            mounted.undo()
        })
    })
}

fn in_kernel(lab: &Lab, _: &Recording) -> Result<Check> {
    let column = if lab.fs == Fs::Ceph {
        "CephFS"
    } else {
        "Lustre"
    };
    run(lab, &lab.mount, column, "vfs")
}

fn by_daemon(lab: &Lab) -> Result<Act> {
    let name = format!("operations{}", now_ns()?);
    // The table is of names that are cached, however slowly a busy machine prepares the calls.
    let options = ["--write-behind", "off", "--cache-seconds", "600"];
    let (mount, mounted) = volume(lab, &name, &options)?;
    act(move |lab, _| {
        Recording::warm_up(&mount)?;
        let table = run(lab, &mount, "Gluster `fop`", "fop")?;
        check(move |seen| table(seen).and(mounted.undo()))
    })
}

fn in_guest(lab: &Lab) -> Result<Act> {
    let (mount, mounted) = local_gluster(lab)?;
    act(move |lab, _| {
        let table = run(lab, &mount, "Gluster `vfs`", "vfs")?;
        check(move |seen| table(seen).and(mounted.undo()))
    })
}

fn run(lab: &Lab, mount: &Path, column: &str, layer: &'static str) -> Result<Check> {
    let mut made = Vec::new();
    for (call, cell) in cells(column)? {
        if call.starts_with("io_uring") && !lab.has(Feature::IoUring) {
            println!("skipped the row {call:?}: this kernel has no io_uring");
            continue;
        }
        let task = Task::Call {
            dir: mount.join(format!("call-{}", now_ns()?)),
            name: call.into(),
            times: TIMES,
        };
        made.push((call, cell, Workload::new(task).run()));
    }
    check(move |seen| {
        let report = seen.layers.in_layer(layer);
        let mut faults = Vec::new();
        for (call, cell, ledger) in made {
            if let ("stat", "vfs", Ok(ledger)) = (call, layer, &ledger) {
                for op in EVERYWHERE {
                    let count = report.of_pid(ledger.pid, op).count;
                    ensure!(count >= TIMES.into(), "{TIMES} paths gave {count} {op}");
                }
            }
            if let Err(fault) = ledger.and_then(|ledger| compare(&report, ledger.pid, cell)) {
                faults.push(format!("{call}: {fault:#}"));
            }
        }
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(())
    })
}

/// Each call's name and cell, but for the calls that the table marks as not run.
fn cells(column: &str) -> Result<Vec<(&'static str, &'static str)>> {
    let split = |line: &'static str| line.split('|').map(str::trim).collect::<Vec<_>>();
    let table = PAGE
        .lines()
        .skip_while(|line| !line.starts_with("| Call |"));
    let mut lines = table.take_while(|line| line.starts_with('|')).map(split);
    let heading = lines.next().context("the page has no table of calls")?;
    let index = heading.iter().position(|title| *title == column);
    let index = index.with_context(|| format!("the table has no column {column}"))?;
    let cells = lines.skip(1).map(|line| (line[1], line[index]));
    let cells: Vec<_> = cells.filter(|(_, cell)| *cell != "not run").collect();
    ensure!(cells.len() > 30, "the table has lost its rows");
    Ok(cells)
}

/// One entry of a cell: `op`, `op`×2, `op`≤1, `op`+ or `op`?, with `(4 KiB)`, `(missing)`, `(fails)`
/// or an errno after it.
struct Entry<'a> {
    op: &'a str,
    least: u64,
    most: u64,
    note: Option<&'a str>,
}

impl<'a> Entry<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let parts = text.strip_prefix('`').and_then(|text| text.split_once('`'));
        let (op, rest) = parts.with_context(|| format!("cannot read the entry {text}"))?;
        let (how_often, note) = match rest.split_once(" (") {
            Some((how_often, note)) => (how_often, note.strip_suffix(')')),
            None => (rest, None),
        };
        let times = u64::from(TIMES);
        let (least, most) = match how_often {
            "" => (times, times),
            "+" => (times, u64::MAX),
            "≤1" => (0, times),
            "?" => (0, u64::MAX),
            factor => {
                let count = times * factor.trim_start_matches('×').parse::<u64>()?;
                (count, count)
            }
        };
        Ok(Self {
            op,
            least,
            most,
            note,
        })
    }

    fn allows(&self, row: Option<&Row>) -> bool {
        let Some(row) = row else {
            return self.least == 0;
        };
        let all_bytes = row.bytes == 4096 * u64::from(TIMES);
        let failed_with = |errno| row.errnos.get(errno).copied().unwrap_or_default();
        let (note_holds, errors) = match self.note {
            Some("4 KiB") => (all_bytes, 0),
            Some("missing") => (row.missing == row.count, 0),
            Some("fails") => (true, row.count),
            Some(errno) => (failed_with(errno) == row.count, row.count),
            None => (true, 0),
        };
        note_holds && row.errors == errors && (self.least..=self.most).contains(&row.count)
    }
}

fn compare(report: &Report, pid: u32, cell: &str) -> Result<()> {
    let entries = cell.split(", ").filter(|entry| *entry != "nothing");
    let entries = entries.map(Entry::parse).collect::<Result<Vec<_>>>()?;
    let mut rows = rows_of(report, pid);
    rows.retain(|row| !EVERYWHERE.iter().any(|op| row.is(op)));
    let row_of = |entry: &Entry| rows.iter().copied().find(|row| row.is(entry.op));
    let all_listed = rows.iter().all(|row| entries.iter().any(|e| row.is(e.op)));
    let all_seen = entries.iter().all(|entry| entry.allows(row_of(entry)));
    let seen: Vec<_> = rows.iter().map(|row| describe(row)).collect();
    ensure!(
        all_listed && all_seen,
        "the table says {cell}, but {TIMES} calls gave {}",
        seen.join(", ")
    );
    Ok(())
}

fn describe(row: &Row) -> String {
    let mut text = format!("{} {}", row.count, row.op.as_deref().unwrap_or_default());
    let errnos = row.errnos.iter().map(|(name, count)| (&**name, *count));
    for (name, count) in errnos.chain([("bytes", row.bytes), ("missing", row.missing)]) {
        if count > 0 {
            text += &format!(" ({count} {name})");
        }
    }
    text
}
