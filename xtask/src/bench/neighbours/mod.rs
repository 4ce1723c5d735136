//! How often fstrace names the job that slowed another, and how often an innocent one.
//!
//! `play` records scenes in a lab, and notes what truly happened in each run. `score` then asks
//! fstrace about every run. The recordings stay among the lab's results, to be scored again.

pub mod load;
mod play;
mod score;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::{play::play, score::score};
use crate::lab::results_folder;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Scene {
    Flood,
    MetadataStorm,
    FloodBesideALargerJob,
    FloodFromAnotherNode,
    SickServer,
    FloodElsewhere,
    VictimChanges,
    HarmlessJob,
}

impl Scene {
    const ALL: [Self; 8] = [
        Self::Flood,
        Self::MetadataStorm,
        Self::FloodBesideALargerJob,
        Self::FloodFromAnotherNode,
        Self::SickServer,
        Self::FloodElsewhere,
        Self::VictimChanges,
        Self::HarmlessJob,
    ];

    fn has_culprit(self) -> bool {
        Self::ALL[..4].contains(&self)
    }
}

/// What happened in one run.
#[derive(Serialize, Deserialize)]
struct Run {
    scene: Scene,
    round: usize,
    from_ns: u64,
    to_ns: u64,
    victim: String,
    /// The job that comes and goes in the middle of the run.
    visitor: String,
    /// The victim's mean latency meanwhile over that before and after, by its own clock.
    times_slower: f64,
}

/// The files of one lab.
struct Recordings {
    runs: PathBuf,
    node: PathBuf,
    other_node: PathBuf,
}

impl Recordings {
    fn of(lab: &str) -> Self {
        let file = |name| results_folder().join(format!("neighbours-{lab}-{name}.json"));
        Self {
            runs: file("runs"),
            node: file("node"),
            other_node: file("other-node"),
        }
    }
}
