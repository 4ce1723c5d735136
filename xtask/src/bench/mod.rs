//! Measures what fstrace costs, beside its peers in the same run.
//!
//! To add a benchmark, write a function that returns its figures, and list it in [`BENCHES`].

mod contention;
mod figure;
mod footprint;
mod history;
mod idle;
mod instructions;
mod job_stats;
mod merge;
mod neighbours;
mod request;
mod slowdown;
mod startup;
mod timing;
mod tracer;

use std::{
    path::PathBuf,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, builder::PossibleValue, builder::PossibleValuesParser};
use tempfile::TempDir;

use self::figure::Figure;
use crate::{
    build,
    lab::{Lab, Variant},
    setup::{
        kernel::KernelName,
        packages::{self, Package, package},
    },
    util::setting,
};

struct Bench {
    name: &'static str,
    about: &'static str,
    needs: &'static [Package<'static>],
    parts: &'static [(Place, Measure)],
}

type Measure = fn(&Setting) -> Result<Vec<Figure>>;

/// The lab that a measurement runs in, with its options; none for this machine as it is.
type Place = Option<(Lab, &'static [&'static str])>;

const GLUSTER: Place = Some((Lab::Gluster, &[]));
const CEPH: Place = Some((Lab::Ceph(KernelName::DEFAULT), &["--silence=3600"]));
const LUSTRE: Place = Some((Lab::Lustre(Variant::Plain), &["--silence=3600"]));
/// A guest in which a nanosecond is an instruction.
const COUNTING: Place = Some((
    Lab::Ceph(KernelName::DEFAULT),
    &["--silence=3600", "--icount"],
));
const MANY_CPUS: Place = Some((
    Lab::Ceph(KernelName::DEFAULT),
    &["--silence=3600", "--cpus=16"],
));

const BPFTRACE: Package = package("bpftrace", "bpftrace");

const BENCHES: &[Bench] = &[
    Bench {
        name: "read",
        about: "Instructions added to a cached 4 KiB read on CephFS",
        needs: &[BPFTRACE, package("libbpf-tools", "fsdist")],
        parts: &[(COUNTING, instructions::cached_read)],
    },
    Bench {
        name: "elsewhere",
        about: "Instructions added to a read and a stat on ext4, while other file systems are traced",
        needs: &[],
        parts: &[(COUNTING, instructions::elsewhere)],
    },
    Bench {
        name: "request",
        about: "Time added to a Gluster request, above that of empty programs",
        needs: &[BPFTRACE],
        parts: &[(GLUSTER, request::time)],
    },
    Bench {
        name: "request-instructions",
        about: "Instructions added to a Gluster request, above those of empty programs",
        needs: &[BPFTRACE],
        parts: &[(COUNTING, request::instructions)],
    },
    Bench {
        name: "slowdown",
        about: "Time of large I/O and of a metadata storm, traced over untraced",
        needs: &[package("fio", "fio")],
        parts: &[(GLUSTER, slowdown::on_gluster), (CEPH, slowdown::on_ceph)],
    },
    Bench {
        name: "slowdown-instructions",
        about: "The same in instructions",
        needs: &[package("fio", "fio")],
        parts: &[
            (COUNTING, slowdown::in_instructions),
            (COUNTING, slowdown::in_instructions_on_ceph),
        ],
    },
    Bench {
        name: "footprint",
        about: "The service's own CPU time and memory, with 1,000 active processes",
        needs: &[],
        parts: &[
            (GLUSTER, footprint::native),
            (MANY_CPUS, footprint::with_pools),
        ],
    },
    Bench {
        name: "idle",
        about: "The wake-ups and CPU time of an idle service",
        needs: &[package("linux-perf", "perf")],
        parts: &[(GLUSTER, idle::wake_ups), (CEPH, idle::wake_ups)],
    },
    Bench {
        name: "noise",
        about: "Time that the service steals from loops on every core, beside node_exporter",
        needs: &[package(
            "prometheus-node-exporter",
            "prometheus-node-exporter",
        )],
        parts: &[(GLUSTER, idle::noise)],
    },
    Bench {
        name: "startup",
        about: "Time until ready to trace, and until gone after the end",
        needs: &[BPFTRACE],
        parts: &[(GLUSTER, startup::on_gluster), (CEPH, startup::on_ceph)],
    },
    Bench {
        name: "contention",
        about: "Time to count a call, when threads on every CPU share a cell",
        needs: &[],
        parts: &[(None, contention::measure)],
    },
    Bench {
        name: "neighbours",
        about: "How often the job that slowed another is named, and how often an innocent one",
        needs: &[],
        parts: &[
            (GLUSTER, neighbours::play),
            (LUSTRE, neighbours::play),
            (CEPH, neighbours::play),
            (None, neighbours::score),
        ],
    },
    Bench {
        name: "history",
        about: "What the service writes in a day, and a report of ten minutes of it",
        needs: &[],
        parts: &[(GLUSTER, history::measure)],
    },
    Bench {
        name: "merge",
        about: "A report of 10,000 compressed captures of 300 intervals with 20 rows each",
        needs: &[],
        parts: &[(None, merge::measure)],
    },
    Bench {
        name: "job-stats",
        about: "Reading a Lustre server's job_stats of 100,000 and of 1,000,000 jobs",
        needs: &[package("time", "time")],
        parts: &[(None, job_stats::measure)],
    },
];

/// What a measurement has to work with.
struct Setting {
    fstrace: PathBuf,
    /// Empty at first, and on no traced file system.
    scratch: TempDir,
    /// How often a timed measurement is repeated.
    rounds: usize,
}

impl Setting {
    /// Where the last fstrace that was started records to.
    fn capture(&self) -> PathBuf {
        self.scratch.path().join("capture.json")
    }

    /// The folder of the last service that was started.
    fn kept(&self) -> PathBuf {
        self.scratch.path().join("kept")
    }

    fn mount(&self) -> Result<PathBuf> {
        Ok(setting("FSTRACE_LAB_MOUNT")
            .context("this measurement needs a lab")?
            .into())
    }
}

#[derive(Args)]
pub struct Options {
    /// Which to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(BENCHES.iter().map(|bench| PossibleValue::new(bench.name).help(bench.about))))]
    names: Vec<String>,
    /// How often each timed measurement is repeated
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Give CephFS's guests this kernel
    #[arg(long, default_value_t = KernelName::DEFAULT)]
    kernel: KernelName,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    options.kernel.check(&KernelName::all()?)?;
    let fstrace = build::fstrace_unless_named()?;
    // The workloads are in xtask, and a slow one would make every tracer look cheap.
    let xtask = build::executable("xtask", &["build", "--release", "--package", "xtask"])?;
    let chosen = |bench: &&Bench| {
        options.names.is_empty() || options.names.iter().any(|name| name == bench.name)
    };
    let mut failed = Vec::new();
    for bench in BENCHES.iter().filter(chosen) {
        packages::install(bench.needs)?;
        for (part, (place, _)) in bench.parts.iter().enumerate() {
            if let Some((lab @ Lab::Lustre(variant), _)) = place
                && let Some(reason) = variant.obstacle()
            {
                println!("\n{}: skipped in the lab {lab}: {reason}", bench.name);
                continue;
            }
            let mut command = Command::new(&xtask);
            let mut title = format!("{}: {}", bench.name, bench.about);
            if let Some((lab, lab_options)) = place {
                let lab = match lab {
                    Lab::Ceph(_) => &Lab::Ceph(options.kernel.clone()),
                    other => other,
                };
                command = lab.command(lab_options);
                command.arg(&xtask);
                title += &format!(" ({lab})");
            }
            println!("\n{title}");
            command.args(["bench-stage", "measure", bench.name]);
            command
                .args([part.to_string(), options.rounds.to_string()])
                .arg(&fstrace);
            if !command.status()?.success() {
                failed.push(bench.name);
            }
        }
    }
    ensure!(
        failed.is_empty(),
        "these did not run to their end: {}",
        failed.join(", ")
    );
    Ok(ExitCode::SUCCESS)
}

#[derive(Subcommand)]
pub enum Stage {
    Measure {
        name: String,
        part: usize,
        rounds: usize,
        fstrace: PathBuf,
    },
    /// One of the footprint benchmark's processes.
    Reader { file: PathBuf },
    /// A job of the benchmark of neighbours.
    Load { json: String },
}

impl Stage {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Measure {
                name,
                part,
                rounds,
                fstrace,
            } => {
                let bench = BENCHES.iter().find(|bench| bench.name == name);
                let (_, measure) = bench
                    .and_then(|bench| bench.parts.get(part))
                    .context("no such benchmark")?;
                let scratch = tempfile::tempdir()?;
                for figure in measure(&Setting {
                    fstrace,
                    scratch,
                    rounds,
                })? {
                    println!("  {figure}");
                }
                Ok(())
            }
            Self::Reader { file } => footprint::keep_reading(&file),
            Self::Load { json } => serde_json::from_str::<neighbours::load::Load>(&json)?.run(),
        }
    }
}
