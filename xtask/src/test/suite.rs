//! Builds the end-to-end binary, lists its tests, and gives the steps that run them in a lab.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use super::{coverage::Coverage, jobs::Step, needs};
use crate::{
    build,
    lab::{Lab, SERVERS_APART, SERVERS_SETTING, Variant, results_folder},
    setup::{
        arch::Arch,
        kernel::{KernelName, Series},
    },
    util::{Capture, shell, workspace},
};

const SHARE_SETTING: &str = "FSTRACE_TEST_SHARE";
/// This also builds the package's `workload`.
const BUILD_TESTS: [&str; 4] = ["test", "--package=fstrace-tests", "--test=e2e", "--no-run"];

/// Which of a lab's tests one start of the lab runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    All,
    FirstHalf,
    SecondHalf,
    /// The file systems that borrow the Ceph lab's guest, such as NFS. The halves leave them out.
    OtherMounts,
    /// The tests of exact counts and of blocked calls.
    Promises,
}

impl Share {
    /// As the end-to-end binary spells it.
    fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::FirstHalf => "first-half",
            Self::SecondHalf => "second-half",
            Self::OtherMounts => "other-mounts",
            Self::Promises => "promises",
        }
    }
}

pub struct Suite<'a> {
    fstrace: PathBuf,
    tests: PathBuf,
    filter: Option<&'a str>,
}

impl<'a> Suite<'a> {
    pub fn build(filter: Option<&'a str>) -> Result<Self> {
        let fstrace = build::fstrace_unless_named()?;
        Ok(Self {
            fstrace,
            tests: build::executable("e2e", &[&BUILD_TESTS[..], &["--release"]].concat())?,
            filter,
        })
    }

    /// There is no step if the filter leaves the share no test.
    pub fn step(&self, lab: &Lab, share: Share) -> Result<Option<Step>> {
        let names = self.names(lab, share)?;
        if names.is_empty() {
            return Ok(None);
        }
        let title = match share {
            Share::All => lab.to_string(),
            _ => format!("{lab} {}", share.name()),
        };
        let out = results_folder().join(title.replace(' ', "-"));
        let (fstrace, tests) = match lab.kernel().map(KernelName::arch) {
            None | Some(Arch::X86_64) => (self.fstrace.clone(), self.tests.clone()),
            Some(other) => (
                build::foreign(other, "fstrace", &["build", "--package", "fstrace"])?,
                build::foreign(other, "e2e", &BUILD_TESTS)?,
            ),
        };
        // From Linux 6.7 on, return probes' memory grows with the possible CPUs.
        let mut command = match lab.kernel() {
            Some(KernelName::Debian(Series::Newest)) => lab.command(&["--possible-cpus=255"]),
            _ => lab.command(&[]),
        };
        command
            .arg(tests)
            .args(self.filter)
            .current_dir(workspace().join("tests"))
            .env("FSTRACE_BIN", fstrace)
            .env("FSTRACE_LAB_OUT", out)
            .env(SHARE_SETTING, share.name());
        needs::provide(&names, &mut command);
        Ok(Some(Step::new(title, command)))
    }

    pub fn names_in(&self, lab: &Lab, coverage: Coverage) -> Result<Vec<String>> {
        let shares = coverage.shares(lab).iter();
        let names = shares.map(|&share| self.names(lab, share));
        Ok(names.collect::<Result<Vec<_>>>()?.concat())
    }

    fn names(&self, lab: &Lab, share: Share) -> Result<Vec<String>> {
        let (sh, Self { tests, filter, .. }) = (shell()?, self);
        let kernel = match lab {
            Lab::Gluster => "host".to_owned(),
            _ => lab.kernel().unwrap_or(&KernelName::DEFAULT).to_string(),
        };
        let apart =
            (*lab == Lab::Lustre(Variant::Client)).then_some((SERVERS_SETTING, SERVERS_APART));
        let nowhere = Path::new("/nonexistent");
        let list = cmd!(sh, "{tests} --list {filter...}")
            .env("FSTRACE_LAB", lab.file_system().to_string())
            .env("FSTRACE_LAB_KERNEL", kernel)
            .env(SHARE_SETTING, share.name())
            .envs(apart)
            .envs(
                ["FSTRACE_LAB_MOUNT", "FSTRACE_LAB_OUT", "FSTRACE_LAB_CTL"]
                    .map(|name| (name, nowhere)),
            )
            .capture()?;
        Ok(list
            .lines()
            .filter_map(|line| line.strip_suffix(": test"))
            .map(str::to_owned)
            .collect())
    }
}
