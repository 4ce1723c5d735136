//! Runs every test: the units here, and the end-to-end binary once in each lab.

mod needs;
mod tally;

use std::{
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use xshell::cmd;

use self::tally::Tally;
use crate::{
    build,
    lab::{LUSTRE_SETTING, Lab, results_folder},
    setup::{
        kernel::{self, Series},
        packages, page, toolchain,
    },
    util::{Capture, require_root, setting, shell, workspace},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Units,
    /// The HTML page in a browser, and `top` in a terminal
    Views,
    Gluster,
    Ceph,
    Lustre,
}

#[derive(Args)]
pub struct Options {
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Run Ceph's tests only on these kernels
    #[arg(long, value_delimiter = ',')]
    kernel: Vec<Series>,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

impl Options {
    fn includes(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }

    fn labs(&self) -> Vec<Lab> {
        let kernels = if self.kernel.is_empty() {
            Series::value_variants()
        } else {
            &self.kernel
        };
        let ceph = kernels
            .iter()
            .map(|&series| (Part::Ceph, Lab::Ceph(series)));
        let all = [(Part::Gluster, Lab::Gluster)]
            .into_iter()
            .chain(ceph)
            .chain([(Part::Lustre, Lab::Lustre)]);
        all.filter(|&(part, _)| self.includes(part))
            .map(|(_, lab)| lab)
            .collect()
    }

    fn cargo_test(&self, targets: &str) -> Command {
        let mut command = Command::new("cargo");
        command
            .current_dir(workspace())
            .args(["test", "--no-fail-fast"]);
        command
            .args(targets.split(' '))
            .arg("--")
            .args(&self.filter);
        command
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let labs = options.labs();
    if !labs.is_empty() {
        require_root("every test but those of `--only units,views`")?;
    }
    toolchain::for_probes()?;
    let mut tally = Tally::default();
    if options.includes(Part::Units) {
        packages::install(&[packages::package("jq", "jq")])?;
        tally.run(
            "units",
            options.cargo_test("-p fstrace -p fstrace-common -p xtask"),
        )?;
    }
    if options.includes(Part::Views) {
        packages::install(&[packages::TMUX, packages::package("chromium", "chromium")])?;
        page::tools()?;
        let mut command = options.cargo_test("--release -p fstrace-tests --test views");
        command.env("FSTRACE_BIN", build::fstrace()?);
        tally.run("views", command)?;
    }
    if !labs.is_empty() {
        packages::install(&[packages::TMUX, packages::package("fio", "fio")])?;
        let suite = Suite::build(options.filter.as_deref())?;
        let mut runs = Vec::new();
        for lab in labs {
            match obstacle(lab) {
                Some(reason) => tally.skip(&lab.to_string(), &reason, suite.names(lab)?),
                None => runs.push((lab.to_string(), suite.command_in(lab)?)),
            }
        }
        // The guests take longest, so they go first.
        runs.reverse();
        tally.run_side_by_side(runs)?;
    }
    if options.includes(Part::Gluster) {
        tally.run("the lab itself", options.cargo_test("-p xtask --test lab"))?;
    }
    ensure!(
        !tally.is_empty(),
        "no test matches; give part of a test's name"
    );
    print!("{tally}");
    Ok(if tally.has_failures() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// The end-to-end tests, built.
struct Suite<'a> {
    fstrace: PathBuf,
    tests: PathBuf,
    filter: Option<&'a str>,
}

impl<'a> Suite<'a> {
    fn build(filter: Option<&'a str>) -> Result<Self> {
        let fstrace = build::fstrace()?;
        // This also puts the package's `workload` beside fstrace.
        let arguments = [
            "test",
            "--release",
            "--package",
            "fstrace-tests",
            "--test",
            "e2e",
            "--no-run",
        ];
        Ok(Self {
            fstrace,
            tests: build::executable("e2e", &arguments)?,
            filter,
        })
    }

    fn command_in(&self, lab: Lab) -> Result<Command> {
        let mut command = lab.command(&[]);
        needs::provide(&self.names(lab)?, &mut command);
        command.arg(&self.tests).args(self.filter);
        command
            .current_dir(workspace().join("tests"))
            .env("FSTRACE_BIN", &self.fstrace);
        let out = results_folder();
        command.env(
            "FSTRACE_LAB_OUT",
            out.join(lab.to_string().replace(' ', "-")),
        );
        Ok(command)
    }

    fn names(&self, lab: Lab) -> Result<Vec<String>> {
        let (sh, Self { tests, filter, .. }) = (shell()?, self);
        let kernel = match lab {
            Lab::Ceph(series) => series,
            _ => Series::V6_1,
        };
        let nowhere = Path::new("/nonexistent");
        let list = cmd!(sh, "{tests} --list {filter...}")
            .env("FSTRACE_LAB", lab.file_system().to_string())
            .env("FSTRACE_LAB_KERNEL", kernel.to_string())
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

/// Why a lab cannot exist on this machine. One that could, and does not start, is a failure.
fn obstacle(lab: Lab) -> Option<String> {
    match lab {
        Lab::Gluster => None,
        Lab::Ceph(series) => kernel::obstacle(series).map(|error| format!("{error:#}")),
        Lab::Lustre => setting(LUSTRE_SETTING)
            .is_none()
            .then(|| format!("{LUSTRE_SETTING} names no built Lustre tree")),
    }
}
