//! What a session could measure on this node.

use anyhow::Result;

use super::Settings;
use super::probing::Probing;
use crate::model::{Header, Mount, ProbeState, Record, SourceState, SourceStatus};
use crate::stats;

pub struct Diagnosis {
    pub node: Header,
    /// Why nothing can be traced.
    pub obstacle: Option<String>,
    pub mounts: Vec<Mount>,
    pub probes: Vec<ProbeState>,
    pub sources: Vec<SourceState>,
}

impl Diagnosis {
    pub async fn make(settings: Settings) -> Result<Self> {
        let filter = settings.trace.filter.clone();
        let node = super::header(settings.interval, settings.trace.slow, &filter)?;
        let (records, obstacle) = match Probing::start(settings.trace).await {
            Ok((_, readiness)) => (readiness.records, readiness.obstacle),
            Err(error) => (Vec::new(), Some(error)),
        };
        let mounts = super::mounts(&records, &filter);
        let probe = |record| match record {
            Record::Probe(probe) => Some(probe),
            _ => None,
        };
        let probes = records.into_iter().filter_map(probe).collect();
        let obstacle = obstacle.map(|error| format!("{error:#}"));
        Ok(Self {
            node,
            obstacle,
            mounts,
            probes,
            sources: stats::survey(settings.stats, &filter.file_systems).await,
        })
    }

    /// Whether anything at all can be traced or read.
    pub fn is_usable(&self) -> bool {
        self.obstacle.is_none()
            || self
                .sources
                .iter()
                .any(|source| source.status == SourceStatus::Working)
    }
}
