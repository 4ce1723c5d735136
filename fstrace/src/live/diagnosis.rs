//! Takes a session's settings, and tells `fstrace doctor` what could be measured on this node.

use anyhow::Result;

use super::SessionSettings;
use super::tracer_thread::TracerThread;
use crate::model::{Diagnosis, Record};
use crate::stats;

pub async fn diagnose(settings: SessionSettings) -> Result<Diagnosis> {
    let filter = settings.trace.filter.clone();
    let node = super::header(settings.interval, settings.trace.slow, &filter)?;
    let (records, obstacle) = match TracerThread::start(settings.trace).await {
        Ok((_, start)) => (start.records, start.obstacle),
        Err(error) => (Vec::new(), Some(error)),
    };
    let mounts = super::session::mounts(&records, &filter);
    let probe = |record| match record {
        Record::Probe(probe) => Some(probe),
        _ => None,
    };
    let probes = records.into_iter().filter_map(probe).collect();
    let obstacle = obstacle.map(|error| format!("{error:#}"));
    Ok(Diagnosis {
        node,
        obstacle,
        mounts,
        probes,
        sources: stats::survey(settings.stats, &filter.file_systems).await,
    })
}
