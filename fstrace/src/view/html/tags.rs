//! What a row, a series or a finding is of, in the names that the page selects by.

use serde::Serialize;

use super::text;
use crate::analysis::{Caller, GroupKey, Lane, LaneName};
use crate::model::{Layer, Span, Text};
use crate::view::label;

/// The names are escaped. The times are milliseconds since the Unix epoch.
#[derive(Clone, Default, Serialize)]
pub struct Tags {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<Layer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<u64>,
}

pub fn named(name: Option<&Text>) -> Option<String> {
    name.map(|name| text(name))
}

pub fn milliseconds(time_ns: u64) -> u64 {
    time_ns / 1_000_000
}

impl Tags {
    pub fn of_lane(lane: &Lane) -> Self {
        let [job, node, mount, server] = lane.names.each_ref().map(|name| match name {
            LaneName::Known(name) => Some(text(name)),
            LaneName::Mount(path, fs) => Some(format!("{} ({fs})", text(path))),
            LaneName::NoJob(why) => Some(label::job(None, Some(*why))),
            LaneName::Others => Some("(others)".to_owned()),
            LaneName::Unknown => None,
        });
        Self {
            job,
            node,
            mount,
            server,
            op: Some(text(lane.op.as_str())),
            layer: Some(lane.layer),
            ..Self::default()
        }
    }

    pub fn of_group(key: &GroupKey) -> Self {
        Self {
            job: (key.job.as_ref()).map(|job| text(&label::job(job.as_ref(), key.unattributed))),
            node: named(key.host.as_ref()),
            op: key.op.as_ref().map(|op| text(op.as_str())),
            server: named(key.target.as_ref().and_then(Option::as_ref)),
            ..Self::default()
        }
    }

    pub fn of_caller(caller: &Caller) -> Self {
        Self {
            job: Some(text(&label::job(caller.job.as_ref(), caller.unattributed))),
            node: named(Some(&caller.host)),
            ..Self::default()
        }
    }

    /// The time is rounded outwards, and so is never empty.
    pub fn during(self, span: Span) -> Self {
        Self {
            from: Some(milliseconds(span.start_ns)),
            to: Some(milliseconds(span.end_ns) + 1),
            ..self
        }
    }
}
