//! What a tool marks some lines with.

use std::fmt;

use crate::{model::Text, stats::parse::context::LineOrigin};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LineLabel {
    Host(Text),
    File(Text),
    /// A rank of srun or mpirun, which seldom tell its host.
    Task {
        rank: Text,
        host: Option<Text>,
    },
    /// One of several daemons that a single command asked.
    Daemon(Text),
}

impl LineLabel {
    /// The place of lines that have this label, inside a text from `outer`.
    pub fn place_in(&self, outer: &LineOrigin) -> LineOrigin {
        let mut place = outer.clone();
        match self {
            Self::Host(host) => place.giver.host = Some(host.clone()),
            Self::Daemon(daemon) => place.daemon = Some(daemon.clone()),
            Self::File(path) => {
                place.path = path.as_str().into();
                place.input = outer.input.join(path);
            }
            Self::Task { host, .. } => {
                place.giver.host = host.clone().or(place.giver.host);
                place.input = outer.input.join(&self.to_string());
            }
        }
        place.giver.input = place.input.node();
        place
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
