//! Takes a session's settings, and tells `fstrace doctor` what could be measured on this node.

use anyhow::{Context, Result, bail};

use super::check::{CallerProcess, CheckRequest, CheckRun};
use super::tracer_thread::TracerThread;
use super::{SessionSettings, Signals};
use crate::analysis::ProbeStates;
use crate::fs::tracing::untraced_mounts;
use crate::model::{Diagnosis, ProbeState, Record};
use crate::stats;

pub async fn diagnose(settings: SessionSettings) -> Result<Diagnosis> {
    let filter = settings.trace.filter.clone();
    let node = super::header(settings.interval, settings.trace.slow, &filter)?;
    let untraced = untraced_mounts(settings.trace.clients);
    let (records, obstacle) = match TracerThread::start(settings.trace, None).await {
        Ok((_, start)) => (start.records, start.obstacle),
        Err(error) => (Vec::new(), Some(error)),
    };
    Ok(Diagnosis {
        node,
        obstacle: obstacle.map(|error| format!("{error:#}")),
        mounts: super::session::mounts(&records, &filter),
        untraced,
        probes: probes(&records).cloned().collect(),
        sources: stats::survey(settings.stats, &filter.file_systems).await,
        check: None,
    })
}

/// Also makes the known calls. The filter of `settings` must select the mount that they are made on.
pub async fn diagnose_and_check(
    settings: SessionSettings,
    request: CheckRequest,
) -> Result<Diagnosis> {
    let mut signals = Signals::listen()?;
    let mut caller = CallerProcess::start(request.limit)?;
    // Kept out here, so that the folder is removed before the slow detaching of the probes.
    let mut tracer = None;
    let checked = check(settings, &request, &mut tracer, &mut caller);
    let outcome = signals.unless_told(checked).await;
    signals.unless_told(caller.finish(outcome.is_none())).await;
    outcome.context("interrupted")?
}

async fn check(
    mut settings: SessionSettings,
    request: &CheckRequest,
    tracer: &mut Option<TracerThread>,
    caller: &mut CallerProcess,
) -> Result<Diagnosis> {
    let filter = settings.trace.filter.clone();
    let node = super::header(settings.interval, settings.trace.slow, &filter)?;
    let untraced = untraced_mounts(settings.trace.clients);
    // This has requests kept by process.
    settings.trace.filter.pids = vec![caller.pid];
    let (started, start) = TracerThread::start(settings.trace, None).await?;
    let tracer = tracer.insert(started);
    if let Some(obstacle) = start.obstacle {
        return Err(obstacle);
    }
    let mounts = super::session::mounts(&start.records, &filter);
    // Of several mounts on one point, the newest hides the others.
    let Some(mount) = mounts.last() else {
        bail!("its mount is not traced; `fstrace doctor` lists those that are");
    };
    let mut states = ProbeStates::default();
    probes(&start.records).for_each(|state| states.learn(state));
    let check = CheckRun::new(tracer, caller, mount, &mut states)
        .run(request)
        .await?;
    Ok(Diagnosis {
        node,
        obstacle: None,
        mounts,
        untraced,
        probes: states.current().cloned().collect(),
        sources: stats::survey(settings.stats, &filter.file_systems).await,
        check: Some(check),
    })
}

fn probes(records: &[Record]) -> impl Iterator<Item = &ProbeState> {
    records.iter().filter_map(|record| match record {
        Record::Probe(probe) => Some(probe),
        _ => None,
    })
}
