//! The host, file, task or daemon that a tool marked some lines with, and the origin that follows.

use std::fmt;

use crate::{counters::RuleSet, model::Text, stats::parse::context::LineOrigin};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LineLabel {
    Host(Text),
    File(Text),
    /// A rank of srun or mpirun. Its host is seldom given.
    Task {
        rank: Text,
        host: Option<Text>,
    },
    /// One of several daemons that a single command asked.
    Daemon(Text),
}

impl LineLabel {
    /// The origin of lines that have this label, inside a text from `outer`.
    pub fn origin_in(&self, outer: &LineOrigin, rules: RuleSet) -> LineOrigin {
        let mut origin = outer.clone();
        match self {
            Self::Host(host) => origin.provenance.host = Some(host.clone()),
            Self::Daemon(daemon) => origin.daemon = Some(daemon.clone()),
            Self::File(path) => {
                origin.path = path.as_str().into();
                origin.input = outer.input.join(path);
            }
            Self::Task { host, .. } => {
                origin.provenance.host = host.clone().or(origin.provenance.host);
                origin.input = outer.input.join(&self.to_string());
            }
        }
        origin.provenance.input = origin.input.node_part(rules);
        origin
    }
}

impl fmt::Display for LineLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name) | Self::File(name) | Self::Daemon(name) => f.write_str(name),
            Self::Task { rank, .. } => write!(f, "task {rank}"),
        }
    }
}
