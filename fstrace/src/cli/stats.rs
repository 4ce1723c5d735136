//! `fstrace stats`: the file systems' own counters, live or saved.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use clap::builder::{NonEmptyStringValueParser, RangedU64ValueParser};
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::output::{self, OutputArgs};
use super::progress::Loading;
use super::sources::SourceArgs;
use crate::counters::{Block, keep_top};
use crate::escape::safe;
use crate::model::{Choice, Filter, Op, Subject, Text};
use crate::stats::{CephFilter, Collectors, Settings, Snapshot, Watcher, gluster, saved};
use crate::view::counters::{self, Counters};
use crate::{units, view};

const EXAMPLES: &str = "\
Examples:
  fstrace stats                                     this node's Lustre and Ceph counters
  fstrace stats -i 5s --top 10                      running rates; on a server, its busiest jobs
  fstrace stats -i 10s --source gluster-profile:gv0 a volume's FOPs, without resetting them
  fstrace stats after.txt --since before.txt        the change between two saved files
  pdsh -w 'oss[1-8]' lctl get_param 'obdfilter.*.job_stats' | fstrace stats - --job 1001
  fstrace stats mmperfmon.tgz --tz UTC --series -o gpfs.csv";

/// How long after an interval's end its readings are waited for, at most.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct StatsArgs {
    /// Saved counters: files, folders, .gz or tar; - is standard input [default: read this node]
    #[arg(value_name = "PATH", conflicts_with_all = ["root", "interval", "source"])]
    paths: Vec<PathBuf>,
    /// Read a copy of a node's proc and sys that lies here
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Show the change since these older saved counters, with rates
    #[arg(long, value_name = "PATH", conflicts_with = "interval")]
    since: Vec<PathBuf>,
    /// Keep reading, and show the change in each interval
    #[arg(short, long, value_name = "TIME", value_parser = super::duration::positive)]
    interval: Option<Duration>,
    /// End after so many intervals
    #[arg(short, long, value_name = "N", requires = "interval")]
    count: Option<u64>,
    /// Only each target's N busiest jobs, and the sum of the rest
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    top: Option<usize>,
    /// In a table or CSV, show each bucket of a series instead of its totals
    #[arg(long)]
    series: bool,
    /// [default: table, or as the name after -o ends]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    filter: CounterFilterArgs,
    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Filters (each can be repeated)")]
struct CounterFilterArgs {
    /// Only this job of job_stats, by Lustre's id
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    job: Vec<String>,
    /// Only these kinds of file system
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    fs: Vec<Family>,
    /// Only these operations or counters, such as write, LOOKUP or cpu_user
    #[arg(long, value_delimiter = ',')]
    op: Vec<String>,
    /// Only these targets, such as OST0001, client.4137 or a brick
    #[arg(long, value_delimiter = ',')]
    target: Vec<Text>,
    /// Only these hosts
    #[arg(long, value_delimiter = ',')]
    host: Vec<Text>,
}

/// What a source's name begins with. GPFS has counters, though it is not traced.
#[derive(Clone, Copy, ValueEnum)]
enum Family {
    Lustre,
    #[value(alias = "cephfs")]
    Ceph,
    #[value(alias = "glusterfs")]
    Gluster,
    Gpfs,
}

impl CounterFilterArgs {
    fn keep(&self, snapshot: &mut Snapshot, ceph: &CephFilter) {
        let filter = self.to_filter();
        let admits = |subject: &Subject| {
            let family = subject.source.split('.').next().unwrap_or_default();
            let mut named = self.fs.iter().filter_map(ValueEnum::to_possible_value);
            (self.fs.is_empty() || named.any(|it| it.get_name() == family))
                && filter.admits_subject(subject)
        };
        snapshot.series.retain(|series| admits(&series.subject));
        snapshot.blocks.retain(
            |Block {
                 subject, details, ..
             }| {
                admits(subject)
                    && ceph.admits_counters(&subject.source, subject.target.as_deref(), details)
            },
        );
    }

    fn to_filter(&self) -> Filter {
        let jobs = self
            .job
            .iter()
            .flat_map(|jobs| super::filter::split_jobs(jobs));
        Filter {
            jobs: jobs.collect(),
            ops: match self.op.is_empty() {
                true => Choice::Default,
                false => Choice::Named(self.op.iter().map(|op| Op::new(op)).collect()),
            },
            targets: self.target.clone(),
            hosts: self.host.clone(),
            ..Filter::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

impl StatsArgs {
    pub fn run(mut self) -> Result<ExitCode> {
        self.format = Some(self.output.choose(self.format, Format::Table));
        self.output.spare(self.paths.iter().chain(&self.since))?;
        let filter = self.filter.to_filter();
        let mut settings = match self.interval {
            Some(interval) => self.sources.settings_every(interval),
            None => self.sources.settings(),
        };
        settings.parse.jobs.clone_from(&filter.jobs);
        if let Some(root) = &self.root {
            ensure!(root.is_dir(), "--root {} is not a folder", root.display());
            settings.root.clone_from(root);
        }
        let zone = (settings.parse.time_zone.clone()).unwrap_or_else(TimeZone::system);
        match self.interval {
            Some(interval) => until_signal(self.watch(settings, interval, &filter, &zone)),
            None => self.once(settings, &filter, &zone),
        }
    }

    fn once(&self, mut settings: Settings, filter: &Filter, zone: &TimeZone) -> Result<ExitCode> {
        let mut old = None;
        if self.since.is_empty() {
            // Ranking while reading bounds the memory. Changes can be ranked only afterwards.
            settings.parse.top = self.top;
        } else {
            old = Some(saved::read_compact(&self.since, &settings.parse)?);
        }
        let show = |mut snapshot: Snapshot| {
            // A value that matches only idle counters is no mistake, so this precedes the change.
            snapshot.warnings.extend(unmatched(filter, &snapshot));
            if let Some(old) = old {
                snapshot.subtract(old)?;
                snapshot.blocks = self.ranked(snapshot.blocks);
            }
            self.show(snapshot, filter, zone)
        };
        match self.paths.is_empty() {
            true => until_signal(async { show(Snapshot::of_node(&settings).await?) }),
            false => {
                let loading = Loading::new(&self.paths).without_position();
                loading.show();
                let snapshot = saved::read_compact(&self.paths, &settings.parse)?;
                drop(loading);
                show(snapshot)
            }
        }
    }

    fn ranked(&self, blocks: Vec<Block>) -> Vec<Block> {
        match self.top {
            Some(top) => keep_top(blocks, top),
            None => blocks,
        }
    }

    fn show(&self, mut snapshot: Snapshot, filter: &Filter, zone: &TimeZone) -> Result<ExitCode> {
        self.filter
            .keep(&mut snapshot, &self.sources.settings().parse.ceph);
        let mut warnings = snapshot.warnings;
        warnings.extend(snapshot.failures.iter().cloned());
        let counters = Counters::new(&snapshot.blocks, filter, &snapshot.skipped, &warnings)
            .with_series(&snapshot.series);
        self.output.write(|out| match self.format() {
            Format::Table => counters.write_table(out, self.series, zone),
            Format::Json => view::json::write(out, &counters),
            Format::Csv => {
                counters::write_csv_heading(out, self.series)?;
                counters.write_csv(out, self.series)
            }
        })?;
        output::warn(&warnings[..warnings.len() - snapshot.failures.len()]);
        for line in snapshot.failures.iter().flat_map(|failure| failure.lines()) {
            writeln!(io::stderr(), "fstrace: {}", safe(line)).ok();
        }
        Ok(match snapshot.failures.is_empty() {
            true => ExitCode::SUCCESS,
            false => ExitCode::FAILURE,
        })
    }

    async fn watch(
        &self,
        settings: Settings,
        interval: Duration,
        filter: &Filter,
        zone: &TimeZone,
    ) -> Result<ExitCode> {
        let mut due = Instant::now() + (interval / 3).min(GRACE);
        let mut watcher = Watcher::default();
        let mut collectors = Collectors::start(settings).await;
        let first = watcher.take(collectors.take_read());
        if !collectors.any_working() {
            bail!("{}", watcher.why_nothing());
        }
        output::warn(&first.warnings);
        let mut out = self.output.create()?;
        let mut written = match self.format() {
            Format::Csv => counters::write_csv_heading(&mut out, true),
            Format::Table | Format::Json => Ok(()),
        }
        .and_then(|()| out.flush());
        let mut left = self.count.unwrap_or(u64::MAX);
        let mut backlog = first.blocks;
        backlog.retain(|block| block.time_ns.is_some());
        while left > 0 && written.is_ok() {
            left -= 1;
            due = (due + interval).max(Instant::now());
            sleep_until(due).await;
            let mut snapshot = watcher.take(collectors.take_read());
            snapshot.blocks.append(&mut backlog);
            self.filter
                .keep(&mut snapshot, &self.sources.settings().parse.ceph);
            let blocks = self.ranked(snapshot.blocks);
            let counters = Counters::new(&blocks, filter, &[], &snapshot.warnings).at(now_ns());
            written = match self.format() {
                Format::Table => counters.write_table(&mut out, true, zone),
                Format::Json => view::json::write_line(&mut out, &counters),
                Format::Csv => counters.write_csv(&mut out, true),
            }
            .and_then(|()| out.flush());
            output::warn(&snapshot.warnings);
        }
        (written.and_then(|()| out.into_inner()?.close()))
            .or_else(|error| output::ignore_closed_pipe(error.into()))?;
        Ok(ExitCode::SUCCESS)
    }

    fn format(&self) -> Format {
        self.format.unwrap_or(Format::Table)
    }
}

/// Names each value of `filter` that no counter answers to.
fn unmatched(filter: &Filter, snapshot: &Snapshot) -> Option<String> {
    let (blocks, series) = (&snapshot.blocks, &snapshot.series);
    let subjects =
        || (blocks.iter().map(|it| &it.subject)).chain(series.iter().map(|it| &it.subject));
    let counters = || {
        let counters = blocks.iter().flat_map(|it| &it.counters);
        (counters.map(|it| &it.name)).chain(series.iter().map(|it| &it.metric))
    };
    let only = |fill: &dyn Fn(&mut Filter)| {
        let mut filter = Filter::default();
        fill(&mut filter);
        filter
    };
    let misses = |only: Filter| !subjects().any(|it| only.admits_subject(it));
    let mut left = filter.clone();
    left.jobs
        .retain(|job| subjects().all(|it| it.job.as_ref() != Some(job)));
    left.targets
        .retain(|target| misses(only(&|it| it.targets.push(target.clone()))));
    left.hosts
        .retain(|host| misses(only(&|it| it.hosts.push(host.clone()))));
    let ops = filter.ops.named().iter().filter(|&op| {
        let only = only(&|it| it.ops = Choice::Named(vec![op.clone()]));
        !counters().any(|name| only.admits_counter(name))
    });
    left.ops = Choice::Named(ops.cloned().collect());
    let flags = left.flags();
    (!flags.is_empty()).then(|| format!("no counter matches {}", units::listed(&flags, 8)))
}

fn now_ns() -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// A signal drops `work`, and so ends the commands that it is running.
fn until_signal(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            result = work => result,
            _ = interrupt.recv() => Ok(ExitCode::SUCCESS),
            _ = terminate.recv() => Ok(ExitCode::SUCCESS),
        }
    })
}

/// The child process that reads a Gluster mount for `--source gluster-meta` and `gluster-dump`.
#[derive(Args)]
pub struct GlusterClientArgs {
    file: gluster::ClientFile,
    mount: PathBuf,
}

impl GlusterClientArgs {
    pub fn run(self) -> Result<ExitCode> {
        gluster::print_client_file(self.file, &self.mount, &mut io::stdout().lock())?;
        Ok(ExitCode::SUCCESS)
    }
}
