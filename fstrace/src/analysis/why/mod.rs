//! Why is this job slow? Takes what a job did and the report's findings, and gives its verdict and
//! causes. Serialised, an [`Explanation`] is `why --format json`.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::findings::FindingKind;
use crate::analysis::usage::{Places, Profile, WaitingTime};
use crate::analysis::{Finding, Report, Spread, Workload};
use crate::model::{Layer, Place, Text, share, sum};

/// A job that waits for this part of its time is held up by the file system.
const IO_BOUND_SHARE: f64 = 0.2;
const MOST_FILES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IoVerdict {
    IoBound,
    NotIoBound,
    /// Little waiting was seen, but not all of it could have been.
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    #[serde(skip)]
    pub workload: Workload,
    pub job: Option<Text>,
    pub verdict: IoVerdict,
    pub wall_ns: u64,
    pub waiting_share: f64,
    /// The time of all calls of all threads, which the shares below are parts of.
    pub calls_ns: u64,
    /// The costliest first.
    pub causes: Vec<Cause>,
    /// The files that cost the most.
    pub files: Vec<CostlyFile>,
    /// The same among those that several nodes used.
    pub shared_files: Vec<CostlyFile>,
    pub ranks: Option<Spread>,
    pub nodes: Option<Spread>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    pub kind: FindingKind,
    pub time_ns: u64,
    pub share: f64,
    pub file: Option<Text>,
    pub dir: Option<Text>,
    pub target: Option<Text>,
    /// The job that caused it, if that is another.
    pub culprit: Option<Text>,
    pub text: String,
    pub advice: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CostlyFile {
    pub file: Text,
    pub time_ns: u64,
    pub share: f64,
    pub bytes: u64,
    pub nodes: u64,
    /// How many of the nodes wrote to it.
    pub writers: u64,
}

impl Explanation {
    /// Of a command that used no traced file system in all the time of `report`.
    pub fn without_calls(report: &Report) -> Self {
        let profile = Profile {
            workload: &Workload::Command,
            places: &Places::default(),
            waiting: WaitingTime {
                wall_ns: report.duration_ns,
                ..WaitingTime::default()
            },
        };
        Self::new(&profile, report)
    }

    /// `report` must still have all its findings.
    pub fn new(profile: &Profile, report: &Report) -> Self {
        let waiting = &profile.waiting;
        let causes = report.findings.iter().filter_map(|it| cause(it, profile));
        let files = costly_files(profile, report.hosts().len() as u64);
        let shared = files.iter().filter(|file| file.nodes > 1);
        Self {
            workload: profile.workload.clone(),
            job: profile.workload.job().cloned(),
            verdict: match waiting.share {
                IO_BOUND_SHARE.. => IoVerdict::IoBound,
                _ if waiting.wall_ns == 0 || may_lack_calls(report) => IoVerdict::Unknown,
                _ => IoVerdict::NotIoBound,
            },
            wall_ns: waiting.wall_ns,
            waiting_share: waiting.share,
            calls_ns: waiting.calls_ns,
            causes: causes.sorted_by_key(|it| Reverse(it.time_ns)).collect(),
            shared_files: shared.take(MOST_FILES).cloned().collect(),
            files: files.into_iter().take(MOST_FILES).collect(),
            ranks: waiting.ranks.clone(),
            nodes: waiting.nodes.clone(),
            warnings: Vec::from_iter(has_only_requests(report).then(|| {
                "only the FUSE daemon's own time was seen, and none in the kernel or its caches, so \
                 the true waiting may be longer"
                    .to_owned()
            })),
        }
    }
}

fn cause(finding: &Finding, profile: &Profile) -> Option<Cause> {
    // A command's report has no other calls, whatever a finding names them.
    let is_its = |it: &Workload| it == profile.workload || *profile.workload == Workload::Command;
    let costs = finding.costs.iter().filter(|it| is_its(&it.workload));
    let costs = costs.map(|cost| cost.time_ns).collect_vec();
    let calls_ns = profile.waiting.calls_ns;
    // Requests to a server may run side by side within one call.
    let time_ns = sum(costs.iter().copied()).min(calls_ns);
    (!costs.is_empty()).then(|| Cause {
        kind: finding.kind,
        time_ns,
        share: share(time_ns, calls_ns),
        file: finding.file.clone(),
        dir: finding.dir.clone(),
        target: finding.target.clone(),
        culprit: finding.slowdown.as_ref().and_then(|it| it.culprit.clone()),
        text: finding.found().to_owned(),
        advice: finding.advice().to_owned(),
    })
}

fn costly_files(profile: &Profile, hosts: u64) -> Vec<CostlyFile> {
    let files = profile.places.iter().filter_map(|(place, used)| {
        let Place::File(path) = place? else {
            return None;
        };
        let time_ns = used.time_ns();
        Some(CostlyFile {
            file: path.clone(),
            time_ns,
            share: share(time_ns, profile.waiting.calls_ns),
            bytes: used.bytes(),
            nodes: used.nodes.count.min(hosts),
            writers: used.writers.count.min(hosts),
        })
    });
    files.sorted_by_key(|it| Reverse(it.time_ns)).collect()
}

/// Whether so much may have gone unseen that little waiting proves nothing.
fn may_lack_calls(report: &Report) -> bool {
    let mut flags = report.captures.iter().flat_map(|it| &it.filters);
    let is_partial = |flag: &String| ["--op=", "--target="].iter().any(|it| flag.starts_with(it));
    let calls = sum(report.rows.iter().map(|row| row.figures.count));
    !report.is_traced()
        || flags.any(is_partial)
        || (report.not_traced.iter()).any(|gap| gap.op.is_none() && gap.layer <= Layer::Fop)
        || report.lost.total() > calls / 100
}

fn has_only_requests(report: &Report) -> bool {
    let mut mounts = report.captures.iter().flat_map(|it| &it.mounts);
    mounts.any(|mount| mount.top_layer == Layer::Fop)
}
