//! The Ceph lab's other file systems, and the checks that suit each of them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use fstrace_tests::{Act, Capture, Feature, Guard, Lab, Process, Tally, Test, act, check};
use nix::mount::{MsFlags, mount};

use crate::support::{CEPH, now_ns};

/// A kind of mount that the lab can make.
pub struct Kind {
    /// In the names of tests.
    pub name: &'static str,
    /// As a row spells it.
    pub fs: &'static str,
    /// The control command is `VERB… DIR OPTIONS…`.
    pub verb: &'static [&'static str],
    pub options: &'static [&'static str],
    pub needs: &'static [Feature],
}

impl Kind {
    pub fn mount(&self, lab: &Lab) -> Result<(PathBuf, Guard)> {
        lab.mount_with(self.verb, self.options)
    }

    pub fn test_name(&self, what: &str) -> String {
        format!("{}::{what}", self.name)
    }

    /// Has the test run only where this can be mounted.
    pub fn confine(&self, test: Test) -> Test {
        let needs = self.needs.iter().copied();
        needs.fold(test.on(CEPH), Test::needs)
    }

    /// Every row of the job has this `fs`.
    pub fn assert_names_rows(&self, capture: &Capture, job: &str) -> Result<()> {
        let report = capture.report(&["--layer=all", "--by=fs", "--job", job])?;
        let names = BTreeSet::from_iter(report.rows.iter().map(|row| row.fs.as_deref()));
        assert_eq!(names, BTreeSet::from([Some(self.fs)]));
        Ok(())
    }
}

/// A process that has read a file through an overlay.
pub struct OverlayReader {
    pid: u32,
}

impl OverlayReader {
    const READS: u64 = 29;
    const SIZE: u64 = 4096;

    /// The whole test, on a new mount.
    pub fn on(lab: &Lab, kind: &Kind) -> Result<Act> {
        let (mount, mounted) = kind.mount(lab)?;
        act(move |lab, _| {
            let reader = Self::run(lab, &mount)?;
            check(move |seen| {
                drop(mounted);
                reader.assert_counted_once(&seen.capture)
            })
        })
    }

    /// The overlay's lower folder is a new one in `dir`.
    pub fn run(lab: &Lab, dir: &Path) -> Result<Self> {
        let lower = dir.join(format!("lower-{}", now_ns()?));
        fs::create_dir(&lower)?;
        fs::write(
            lower.join("file"),
            vec![1; (Self::READS * Self::SIZE) as usize],
        )?;
        // Without an upper folder, an overlay needs two lower ones.
        let (empty, merged) = (lab.local_dir("empty")?, lab.local_dir("merged")?);
        let _tmpfs = Lab::tmpfs(&empty, "")?;
        let options = format!("lowerdir={}:{}", lower.display(), empty.display());
        let kind = Some("overlay");
        mount(kind, &merged, kind, MsFlags::MS_RDONLY, Some(&*options))?;
        let _overlay = Lab::unmounting(&merged);
        let mut dd = Command::new("dd");
        dd.arg(format!("if={}/file", merged.display()))
            .arg("of=/dev/null")
            .arg(format!("bs={}", Self::SIZE))
            .arg(format!("count={}", Self::READS));
        let pid = Process::run(&mut dd)?.success()?.pid;
        Ok(Self { pid })
    }

    pub fn assert_counted_once(&self, capture: &Capture) -> Result<()> {
        let report = capture.report(&["--layer=vfs", "--by=pid,op"])?;
        let expected = Tally {
            count: Self::READS,
            bytes: Self::READS * Self::SIZE,
            ..Tally::default()
        };
        assert_eq!(report.of_pid(self.pid, "read"), expected);
        Ok(())
    }
}
