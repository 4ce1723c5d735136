//! Chooses the tests to run, divides them into jobs, and prints the summary.

mod coverage;
mod jobs;
mod needs;
mod room;
mod suite;
mod tally;

use std::{
    num::NonZero,
    process::{Command, ExitCode},
    thread,
    time::Instant,
};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use xshell::cmd;

use self::{
    coverage::Coverage,
    jobs::{Job, Step},
    room::{CpuNeed, Room},
    suite::{Share, Suite},
    tally::Tally,
};
use crate::{
    build,
    lab::{Lab, Variant},
    setup::{kernel::KernelName, packages, page, python, toolchain},
    util::{require_root, shell, workspace},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Units,
    /// The HTML page in a browser, and `top` in a terminal
    Views,
    /// On this machine's kernel
    Gluster,
    /// Gluster's servers and client in a guest
    GlusterGuest,
    Ceph,
    /// Without BTF in its modules
    Lustre,
    LustreBtf,
    /// The client of FSTRACE_LAB_LUSTRE_CLIENT, with the servers in a second guest
    LustreClient,
}

#[derive(Args)]
pub struct Options {
    /// Run every lab, and most with all of their tests. Otherwise only Gluster and Ceph on 6.1 run
    /// all of their own, and a few others the tests of exact counts and of blocked calls
    #[arg(long)]
    full: bool,
    /// How many labs and other parts run at once [default: as many as the CPUs have room for]
    #[arg(long, short)]
    jobs: Option<NonZero<usize>>,
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Run `ceph` and `gluster-guest` only on these kernels; with --full or a filter, all of them on each
    #[arg(long, value_delimiter = ',')]
    kernel: Vec<KernelName>,
    /// Run only the tests whose names contain this, in every lab as with --full
    filter: Option<String>,
}

impl Options {
    fn includes(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }

    fn labs(&self) -> Result<Vec<Lab>> {
        let mut kernels = self.kernel.clone();
        for kernel in &kernels {
            kernel.check(&coverage::kernels()?)?;
        }
        if kernels.is_empty() {
            kernels = coverage::kernels()?;
        }
        let mut all = vec![(Part::Gluster, Lab::Gluster)];
        for kernel in kernels {
            all.push((Part::Ceph, Lab::Ceph(kernel.clone())));
            all.push((Part::GlusterGuest, Lab::GlusterGuest(kernel)));
        }
        all.extend([
            (Part::Lustre, Lab::Lustre(Variant::Plain)),
            (Part::LustreBtf, Lab::Lustre(Variant::Btf)),
            (Part::LustreClient, Lab::Lustre(Variant::Client)),
        ]);
        let wanted = all.into_iter().filter(|&(part, _)| self.includes(part));
        Ok(wanted.map(|(_, lab)| lab).collect())
    }

    /// How much of a lab's tests this run takes.
    fn coverage(&self, lab: &Lab) -> Coverage {
        let is_named = match lab.kernel() {
            Some(kernel) => self.kernel.contains(kernel),
            None => !self.only.is_empty(),
        };
        match (self.full || self.filter.is_some(), is_named) {
            (true, true) => Coverage::All,
            (true, false) => Coverage::in_full_run(lab),
            (false, true) => Coverage::by_default(lab).max(Coverage::Promises),
            (false, false) => Coverage::by_default(lab),
        }
    }

    fn room(&self) -> Room {
        let cpus = || Room::Cpus(thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN));
        self.jobs.map_or_else(cpus, Room::Jobs)
    }

    /// Builds these tests, and gives the command that runs them.
    fn cargo_test(&self, targets: &str) -> Result<Command> {
        let (sh, targets) = (shell()?, &Vec::from_iter(targets.split(' ')));
        sh.change_dir(workspace());
        cmd!(sh, "cargo test --no-run {targets...}").quiet().run()?;
        let filter = &self.filter;
        Ok(cmd!(sh, "cargo test --no-fail-fast {targets...} -- {filter...}").into())
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let labs = options.labs()?;
    if !labs.is_empty() {
        require_root("every test but those of `--only units,views`")?;
    }
    toolchain::for_probes()?;
    let mut tally = Tally::default();
    let mut jobs = vec![without_a_lab(options)?];
    if !labs.is_empty() {
        jobs.extend(in_labs(options, labs, &mut tally)?);
    }
    let start = Instant::now();
    jobs::run(jobs, options.room(), &mut tally)?;
    println!("[all] took {} s", start.elapsed().as_secs());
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

fn without_a_lab(options: &Options) -> Result<Job> {
    let mut steps = Vec::new();
    if options.includes(Part::Units) {
        packages::install(&[packages::package("jq", "jq")])?;
        let units = options.cargo_test("-p fstrace -p fstrace-common -p xtask")?;
        steps.push(Step::new("units", units));
    }
    if options.includes(Part::Views) {
        let browsers = ["chromium", "firefox-esr"].map(|name| packages::package(name, name));
        packages::install(&[&browsers[..], &[packages::TMUX]].concat())?;
        page::tools()?;
        let mut command = options.cargo_test("--release -p fstrace-tests --test views")?;
        command.env("FSTRACE_BIN", build::fstrace_unless_named()?);
        command.env("FSTRACE_PYTHON_TOOLS", python::tools()?);
        steps.push(Step::new("views", command));
    }
    let need = CpuNeed::Half;
    Ok(Job { steps, need })
}

/// Gives the long jobs first, and notes in the tally which tests will not run.
fn in_labs(options: &Options, labs: Vec<Lab>, tally: &mut Tally) -> Result<Vec<Job>> {
    packages::install(packages::REAL_PROGRAMS)?;
    let suite = Suite::build(options.filter.as_deref())?;
    let (mut long, mut short) = (Vec::new(), Vec::new());
    for lab in &labs {
        let coverage = options.coverage(lab);
        let most = suite.names_in(lab, Coverage::in_full_run(lab).max(coverage))?;
        if let Some(reason) = obstacle(lab) {
            tally.skip(&lab.to_string(), &reason, most);
            continue;
        }
        tally.leave_out(most.len() - suite.names_in(lab, coverage)?.len());
        for &share in coverage.shares(lab) {
            let mut steps = Vec::from_iter(suite.step(lab, share)?);
            if *lab == Lab::Gluster {
                let of_the_lab = options.cargo_test("-p xtask --test lab")?;
                steps.push(Step::new("the lab itself", of_the_lab));
            }
            let need = CpuNeed::of(lab);
            match share {
                _ if steps.is_empty() => {}
                Share::Promises => short.push(Job { steps, need }),
                _ => long.push(Job { steps, need }),
            }
        }
    }
    // Later labs take longer, as newer kernels do, and should not be left to run alone at the end.
    long.extend(short.into_iter().rev());
    Ok(long)
}

/// Why a lab cannot exist on this machine. One that could, and does not start, is a failure.
fn obstacle(lab: &Lab) -> Option<String> {
    match lab {
        Lab::Gluster => None,
        Lab::GlusterGuest(kernel) | Lab::Ceph(kernel) => {
            kernel.obstacle().map(|error| format!("{error:#}"))
        }
        Lab::Lustre(variant) => variant.obstacle(),
    }
}
