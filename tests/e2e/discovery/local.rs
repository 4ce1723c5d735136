//! Discovery on local file systems, of which fstrace knows nothing.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow};
use fstrace_tests::{Feature, Lab, Process, Recording, Seen, Shared, Test, Workload};

use super::{TIMES, call, has_gap};
use crate::any_fs::{Kind, OverlayReader};
use crate::counts::Jobs;
use crate::support::{now_ns, rows_of, text};

static XFS: Kind = Kind {
    name: "xfs",
    fs: "xfs",
    verb: &["mount-local", "xfs"],
    options: &[],
    needs: &[Feature::Module("xfs"), Feature::Program("mkfs.xfs")],
};

static EXT4: Kind = Kind {
    name: "ext4",
    fs: "ext4",
    verb: &["mount-local", "ext4"],
    options: &[],
    needs: &[Feature::Module("ext4"), Feature::Program("mkfs.ext4")],
};

static BTRFS: Kind = Kind {
    name: "btrfs",
    fs: "btrfs",
    verb: &["mount-local", "btrfs"],
    options: &[],
    needs: &[Feature::Module("btrfs"), Feature::Program("mkfs.btrfs")],
};

// Only XFS has functions of its own for faults and for short links on every kernel.
static ON_XFS: Shared<Life> =
    Shared::new(|lab| Life::run(lab, &XFS, &["fault", "mkwrite", "readlink"], true));
// The bricks of other tests' Gluster mounts keep ext4 loaded.
static ON_EXT4: Shared<Life> = Shared::new(|lab| Life::run(lab, &EXT4, &["mkwrite"], false));
static ON_BTRFS: Shared<Life> = Shared::new(|lab| Life::run(lab, &BTRFS, &["mkwrite"], true));

pub fn tests() -> Vec<Test> {
    let test = |kind: &Kind, life: &'static Shared<Life>, what, check: fn(&Life) -> Result<()>| {
        kind.confine(Test::new(kind.test_name(what), move |lab| {
            check(life.get(lab)?)
        }))
    };
    let mut tests = Vec::new();
    for (kind, life) in [(&XFS, &ON_XFS), (&EXT4, &ON_EXT4), (&BTRFS, &ON_BTRFS)] {
        tests.extend([
            test(kind, life, "two_jobs", two_jobs),
            test(kind, life, "later_tables_are_picked_up", later_tables),
            test(kind, life, "an_overlay_counts_once", |life| {
                life.overlay.assert_counted_once(&life.seen.capture)
            }),
        ]);
    }
    tests.extend([
        // The other two keep regular files of their own cached, such as a journal.
        test(
            &BTRFS,
            &ON_BTRFS,
            "reads_are_not_traced_until_there_is_a_file",
            first_file,
        ),
        test(&BTRFS, &ON_BTRFS, "generic_functions_have_no_rows", generic),
        test(&XFS, &ON_XFS, "the_module_unloads_at_once", unloads),
        test(&BTRFS, &ON_BTRFS, "the_module_unloads_at_once", unloads),
        EXT4.confine(Test::new(EXT4.test_name("mount_names_just_one"), by_mount)),
    ]);
    tests
}

/// One recording, from when the file system is empty until it has gone.
struct Life {
    kind: &'static Kind,
    seen: Seen,
    /// Just before and after the first file was made.
    first_file_ns: [u64; 2],
    jobs: Jobs,
    overlay: OverlayReader,
    /// Just before and after the first mapping and link were made.
    first_mapping_ns: [u64; 2],
    /// The operations that the first mapping and link bring.
    late_ops: &'static [&'static str],
    /// When those were traced, just before the two processes below.
    complete_ns: u64,
    mapper: u32,
    link_reader: u32,
    /// What `rmmod` said to being run right after `umount`.
    unloaded: Option<Result<String>>,
}

impl Life {
    fn run(
        lab: &Lab,
        kind: &'static Kind,
        late_ops: &'static [&'static str],
        unload: bool,
    ) -> Result<Self> {
        let (mount, _mounted) = kind.mount(lab)?;
        let recording = Recording::start(lab, kind.name, &["--fs", kind.fs])?;
        recording.wait_for_intervals(1)?;
        let empty_ns = now_ns()?;
        File::create_new(mount.join("first"))?;
        let first_file_ns = [empty_ns, now_ns()?];
        recording.wait_until_traced(kind.fs, &["read", "write", "fsync", "mmap"])?;
        let jobs = Jobs::run(&mount, "770", false)?;
        let overlay = OverlayReader::run(lab, &mount)?;

        let unmapped_ns = now_ns()?;
        call(&mount, "mmap and store")?;
        call(&mount, "symlink")?;
        let first_mapping_ns = [unmapped_ns, now_ns()?];
        recording.wait_until_traced(kind.fs, late_ops)?;
        let complete_ns = now_ns()?;
        let mapper = call(&mount, "mmap and store")?;
        let link_reader = call(&mount, "readlink")?;

        let unloaded = unload.then(|| unmount_and_unload(&mount, kind.fs));
        recording.wait_for_intervals(1)?;
        Ok(Self {
            kind,
            seen: Seen::read(lab, recording.stop()?)?,
            first_file_ns,
            jobs,
            overlay,
            first_mapping_ns,
            late_ops,
            complete_ns,
            mapper,
            link_reader,
            unloaded,
        })
    }

    fn lacked(&self, op: &str, [from_ns, to_ns]: [u64; 2]) -> bool {
        has_gap(&self.seen.report, self.kind.fs, op, from_ns, to_ns)
    }

    fn count(&self, pid: u32, op: &str) -> u64 {
        self.seen.report.of_pid(pid, op).count
    }
}

fn unmount_and_unload(mount: &Path, module: &str) -> Result<String> {
    nix::mount::umount(mount)?;
    Process::output(Command::new("rmmod").arg(module))
}

fn two_jobs(life: &Life) -> Result<()> {
    life.jobs.check(&life.seen, "vfs")?;
    life.kind.assert_names_rows(&life.seen.capture, "7701")?;
    life.seen.document.totals.check_nothing_lost()
}

fn first_file(life: &Life) -> Result<()> {
    for op in ["read", "write"] {
        let lacked = [life.first_file_ns, life.first_mapping_ns].map(|time| life.lacked(op, time));
        assert_eq!(
            lacked,
            [true, false],
            "{op}: {:#?}",
            life.seen.report.not_traced
        );
    }
    assert!(!life.lacked("mkdir", life.first_file_ns));
    Ok(())
}

fn later_tables(life: &Life) -> Result<()> {
    for &op in life.late_ops {
        let lacked =
            [life.first_mapping_ns, [life.complete_ns; 2]].map(|time| life.lacked(op, time));
        assert_eq!(
            lacked,
            [true, false],
            "{op}: {:#?}",
            life.seen.report.not_traced
        );
        let pid = if op == "readlink" {
            life.link_reader
        } else {
            life.mapper
        };
        assert_eq!(life.count(pid, op), u64::from(TIMES), "{op}");
    }
    Ok(())
}

/// Btrfs leaves faults to `filemap_fault` and links to `page_get_link`, and has no `flush`.
fn generic(life: &Life) -> Result<()> {
    let report = &life.seen.report;
    assert_eq!(life.count(life.mapper, "mmap"), u64::from(TIMES));
    for op in ["fault", "readlink", "flush"] {
        assert_eq!(report.tally(op, |_| true).count, 0, "{op}");
    }
    assert!(
        life.lacked("fault", [life.complete_ns; 2]),
        "{:#?}",
        report.not_traced
    );
    Ok(())
}

fn unloads(life: &Life) -> Result<()> {
    let outcome = life.unloaded.as_ref().expect("the scenario unloads it");
    outcome.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    assert!(life.seen.document.has_event("unmounted"));
    Ok(())
}

/// The two mounts share every function.
fn by_mount(lab: &Lab) -> Result<()> {
    let ((named, _mounted), (other, _also)) = (EXT4.mount(lab)?, EXT4.mount(lab)?);
    fs::write(named.join("first"), "")?;
    let recording = Recording::start(lab, "ext4-by-mount", &["--mount", text(&named)])?;
    let jobs = Jobs::run(&named, "780", false)?;
    let unseen = Workload::statfs(&other, 31).run()?.pid;
    let seen = Seen::read(lab, recording.stop()?)?;
    jobs.check(&seen, "vfs")?;
    let rows = rows_of(&seen.layers, unseen);
    assert!(rows.is_empty(), "{rows:#?}");
    EXT4.assert_names_rows(&seen.capture, "7801")
}
