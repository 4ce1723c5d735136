//! Finds a job's captures, and explains the job from them.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use jiff::tz::TimeZone;

use super::{Explained, WhyArgs};
use crate::analysis::{Overview, Query, Report, SavedCounters, Workload};
use crate::capture::JobFileName;
use crate::cli::folders::FoundFiles;
use crate::cli::input::{Captures, HistoryUse};
use crate::escape::safe;
use crate::model::{Filter, Text, Verdict};
use crate::units;

/// Where the packaged service keeps its captures.
const SERVICE_FOLDER: &str = "/var/lib/fstrace";

pub fn explain(job: &str, args: &WhyArgs, query: Query, is_page: bool) -> Result<Explained> {
    let mut captures = Captures::from(files(job, &args.captures)?);
    let query = Query {
        window: captures.window(&args.window, &TimeZone::system())?,
        ..query
    };
    captures.choose(query.window, HistoryUse::Witness);
    let saved = SavedCounters::default();
    let mut overview = is_page.then(|| Overview::new(&query, &saved));
    let filter = Filter {
        jobs: vec![job.into()],
        ..Filter::default()
    };
    // The report has all jobs, as a slow server shows only beside the others' requests.
    let mut name = None::<Text>;
    let report = captures.report_watched(&query, saved, |stream, interval, is_counted| {
        if let Some(overview) = &mut overview {
            overview.add(stream, interval, is_counted);
        }
        // A job has several ids, and its explanation is under one of them.
        let owners = interval
            .owners()
            .map(|id| stream.catalog.origin(id, None).owner);
        let mut its = owners.filter(|it| filter.judge_owner(it) == Verdict::Yes);
        name = name.take().or_else(|| its.next()?.job.clone());
    })?;
    let workload = name.map_or(Workload::Program(job.into()), Workload::Job);
    let found = report
        .explanations
        .iter()
        .find(|it| it.workload == workload);
    Ok(Explained {
        explanation: found.cloned().ok_or_else(|| not_among(job, &report))?,
        report,
        overview,
        query,
    })
}

fn files(job: &str, given: &[PathBuf]) -> Result<FoundFiles> {
    if !given.is_empty() {
        return Ok(FoundFiles::new(given, Some(job)));
    }
    let mut found = FoundFiles::new(&[SERVICE_FOLDER.into()], Some(job));
    found
        .captures
        .retain(|file| JobFileName::is_of_job(file, job));
    let has_own = found.captures.len() + found.kept.len() > 0;
    let may_be_in_history = !found.runs.is_empty() && !looks_like_a_file(job);
    ensure!(has_own || may_be_in_history, no_capture(job));
    Ok(found)
}

fn looks_like_a_file(job: &str) -> bool {
    job.ends_with(".json")
        || job.ends_with(".json.gz")
        || job.starts_with(['/', '.'])
        || job.contains('/') && Path::new(job).exists()
}

fn no_capture(job: &str) -> anyhow::Error {
    let job = safe(job);
    match looks_like_a_file(&job) {
        true => anyhow!("name a job before the capture, as in `fstrace why 4112 {job}`"),
        false => anyhow!(
            "{SERVICE_FOLDER} holds no capture of job {job}; the service writes one on each of a \
             job's nodes, within a minute of its first call. Run this there, name the captures \
             after the job, or trace a command with `fstrace why -- COMMAND`"
        ),
    }
}

fn not_among(job: &str, report: &Report) -> anyhow::Error {
    let others = Vec::from_iter(report.explanations.iter().map(|it| it.workload.to_string()));
    let others = match &others[..] {
        [] => "no job's calls at all".to_owned(),
        _ => units::listed(&others, 8),
    };
    let text = format!("the captures have no call of job {job}; they have {others}");
    anyhow!("{}", safe(&text))
}
