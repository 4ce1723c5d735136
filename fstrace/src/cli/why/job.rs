//! Finds a job's captures, and explains the job from them.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use jiff::tz::TimeZone;

use super::{Explained, WhyArgs};
use crate::analysis::{Overview, Query, Report, SavedCounters, Workload};
use crate::cli::input::{Captures, captures_in};
use crate::escape::safe;
use crate::model::{Filter, Text, Verdict};
use crate::serve::is_named_for_job;
use crate::units;

/// Where the packaged service keeps its captures.
const SERVICE_FOLDER: &str = "/var/lib/fstrace";

pub fn explain(job: &str, args: &WhyArgs, query: Query, is_page: bool) -> Result<Explained> {
    let mut captures = Captures::find(&files(job, &args.captures)?);
    let query = Query {
        window: captures.window(&args.window, &TimeZone::system())?,
        ..query
    };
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

/// In a folder of the service's, only the job's own files are read: the others are other users'.
fn files(job: &str, given: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let named_for_job = |folder: &Path| {
        let mut files = captures_in(folder).ok()?;
        files.retain(|file| is_named_for_job(file, job));
        Some(files).filter(|files| !files.is_empty())
    };
    if given.is_empty() {
        return named_for_job(SERVICE_FOLDER.as_ref()).ok_or_else(|| no_capture(job));
    }
    let files = |path: &PathBuf| named_for_job(path).unwrap_or_else(|| vec![path.clone()]);
    Ok(given.iter().flat_map(files).collect())
}

fn no_capture(job: &str) -> anyhow::Error {
    let job = safe(job);
    match job.ends_with(".json") || job.ends_with(".json.gz") || job.contains('/') {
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
