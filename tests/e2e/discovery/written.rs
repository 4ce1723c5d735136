//! Where there is a written table, discovery must count what that counts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use anyhow::Result;
use fstrace_tests::{Capture, Lab, Recording, Report, Seen, Shared, Test};

use super::{call, has_gap};
use crate::any_fs::OverlayReader;
use crate::counts::{EXACT, Jobs};
use crate::support::{CEPH, IN_KERNEL, now_ns};

/// Beside those of the jobs. Both file systems' test servers support them.
const CALLS: [&str; 14] = [
    "open and close",
    "open a missing name",
    "stat",
    "list a directory",
    "fchmod",
    "fstatfs",
    "link",
    "flock",
    "fcntl lock",
    "unknown ioctl",
    "sendfile",
    "setxattr",
    "listxattr",
    "mmap, store and sync_file_range",
];

static BOTH: Shared<Both> = Shared::new(Both::run);

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("gives_the_rows_of_the_written_tables", same_rows).on(IN_KERNEL),
        Test::new("an_overlay_counts_once_either_way", |lab| {
            let both = BOTH.get(lab)?;
            let reader = both.overlay.as_ref().expect("the Ceph lab has one");
            reader.assert_counted_once(&both.written)?;
            reader.assert_counted_once(&both.discovered)
        })
        .on(CEPH),
    ]
}

/// Two recordings of the very same calls, so that not even caches can make them differ.
struct Both {
    written: Capture,
    discovered: Capture,
    jobs: Jobs,
    pids: BTreeSet<u32>,
    overlay: Option<OverlayReader>,
    start_ns: u64,
    end_ns: u64,
}

impl Both {
    fn run(lab: &Lab) -> Result<Self> {
        // The tables of regular files are found only while one is cached.
        let _cached = File::create_new(lab.path("cached"))?;
        let written = Recording::start(lab, "tables-written", &["--layer=vfs"])?;
        let args = ["--layer=vfs", "--discover"];
        let discovered = Recording::start(lab, "tables-discovered", &args)?;
        call(&lab.mount, "mmap and store")?;
        discovered.wait_until_attached()?;

        let start_ns = now_ns()?;
        let jobs = Jobs::run(&lab.mount, "760", false)?;
        let mut pids = BTreeSet::from_iter(jobs.0.iter().map(|(_, ledger)| ledger.pid));
        for name in CALLS {
            pids.insert(call(&lab.mount, name)?);
        }
        let overlay = CEPH
            .contains(&lab.fs)
            .then(|| OverlayReader::run(lab, &lab.mount));
        let end_ns = now_ns()?;
        Ok(Self {
            written: written.stop()?,
            discovered: discovered.stop()?,
            jobs,
            pids,
            overlay: overlay.transpose()?,
            start_ns,
            end_ns,
        })
    }
}

fn same_rows(lab: &Lab) -> Result<()> {
    let both = BOTH.get(lab)?;
    let written = Seen::read(lab, both.written.clone())?;
    let discovered = Seen::read(lab, both.discovered.clone())?;
    let gaps = &discovered.report;
    let is_excused = |op: &str| has_gap(gaps, lab.fs.name(), op, both.start_ns, both.end_ns);
    // Or listing everything would pass.
    assert!(!EXACT.into_iter().any(is_excused), "{:#?}", gaps.not_traced);
    both.jobs.check(&discovered, "vfs")?;

    let figures = |report: &Report| {
        let rows = report.rows.iter().filter_map(|row| {
            let (pid, op) = (row.pid?, row.op.clone()?);
            let is_wanted = both.pids.contains(&pid) && !is_excused(&op);
            let figures = (row.count, row.bytes, row.missing, row.errnos.clone());
            is_wanted.then(|| ((pid, op, row.mount.clone()), figures))
        });
        BTreeMap::from_iter(rows)
    };
    let (expected, found) = (figures(&written.report), figures(&discovered.report));
    let keys = BTreeSet::from_iter(expected.keys().chain(found.keys()));
    let pairs = keys
        .into_iter()
        .map(|key| (key, expected.get(key), found.get(key)));
    let unequal = Vec::from_iter(pairs.filter(|(_, expected, found)| expected != found));
    assert!(unequal.is_empty(), "written, then discovered: {unequal:#?}");
    discovered.document.totals.check_nothing_lost()
}
