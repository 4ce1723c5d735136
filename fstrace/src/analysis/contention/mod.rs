//! Who slowed whom? Takes every job's calls over time, and gives the stretches in which a job's calls
//! were slower than its own like calls, each with what the server was doing then.
//!
//! `log` keeps the calls by server and slot of time, `episode` finds the slow stretches, and `blame`
//! looks for the neighbour. `docs/neighbours.md` gives the rules and the thresholds.

mod blame;
mod episode;
mod log;
mod series;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use itertools::Itertools;

pub use self::blame::{Blame, Confidence, Neighbour};
use self::episode::Episode;
pub use self::log::{ContentionLog, SharedServer, load_of};
use super::Workload;
use crate::model::{Op, Span};

/// Each search for a neighbour reads all of a server's jobs, so only the costliest get one.
const MOST_EPISODES: usize = 2000;
/// A server is named if it has this part of what a slowdown cost.
const ONE_SERVER_SHARE: f64 = 0.7;

/// A slowdown that is smaller than this in any way is not told of.
struct LeastSlowdown {
    times_slower: f64,
    lost_ns: f64,
    /// Of the slowdown's length.
    lost_share: f64,
}

const WITH_A_NEIGHBOUR: LeastSlowdown = LeastSlowdown {
    times_slower: 1.8,
    lost_ns: 0.5e9,
    lost_share: 0.05,
};
/// A daemon's requests also wait in the kernel's queue, where the time that they lose is not seen.
const DEEP_WITH_A_NEIGHBOUR: LeastSlowdown = LeastSlowdown {
    times_slower: 3.0,
    lost_ns: 0.1e9,
    lost_share: 0.02,
};
/// Latency wanders, so a slowdown that nothing else bears out must be larger.
const UNEXPLAINED: LeastSlowdown = LeastSlowdown {
    times_slower: 3.0,
    lost_ns: 2e9,
    lost_share: 0.2,
};

/// A stretch of time in which one workload's calls on one file system were slower.
#[derive(Clone, Debug, PartialEq)]
pub struct Slowdown {
    pub victim: Workload,
    /// Without a target, no single server stands out.
    pub server: SharedServer,
    pub span: Span,
    pub lost_ns: u64,
    /// The operation that lost the most, with its mean time during the slowdown and beside it.
    pub op: Op,
    pub slow_ns: u64,
    pub usual_ns: u64,
    pub blame: Blame,
    pub course: Course,
}

/// The victim's and the neighbour's figures in each slot of time, in and around a slowdown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Course {
    pub start_ns: u64,
    pub slot_ns: u64,
    /// The time of the victim's calls, over what they usually take.
    pub times_slower: Vec<Option<f32>>,
    /// These two are empty without a neighbour.
    pub calls_per_second: Vec<f32>,
    pub bytes_per_second: Vec<f32>,
    /// The bytes tell more of the neighbour's work than its calls.
    pub is_of_data: bool,
}

/// An episode on one server, with what explains it.
struct JudgedEpisode<'a> {
    server: &'a SharedServer,
    episode: Episode,
    blame: Blame,
}

impl ContentionLog {
    /// The slowdowns of the workloads that `is_wanted`.
    pub fn slowdowns(&self, is_wanted: impl Fn(&Workload, &SharedServer) -> bool) -> Vec<Slowdown> {
        let victims = self
            .victims()
            .filter(|it| is_wanted(it.workload, it.server));
        let victims = victims.collect_vec();
        let episodes = victims.iter().flat_map(|victim| {
            let episodes = episode::find(&victim.kinds, self.slot_ns());
            episodes.into_iter().map(move |episode| (victim, episode))
        });
        let costliest = episodes.sorted_by(|a, b| b.1.lost_ns.total_cmp(&a.1.lost_ns));
        let mut by_victim = BTreeMap::<_, Vec<Vec<JudgedEpisode>>>::new();
        for (victim, episode) in costliest.take(MOST_EPISODES) {
            let judged = JudgedEpisode {
                server: victim.server,
                blame: blame::judge(self, victim, &episode),
                episode,
            };
            // A job that is striped over many servers is slowed on all of them at once.
            let key = (victim.workload, victim.server.whole());
            let groups = by_victim.entry(key).or_default();
            match (groups.iter_mut()).find(|group| group[0].episode.overlaps(&judged.episode)) {
                Some(group) => group.push(judged),
                None => groups.push(vec![judged]),
            }
        }
        let groups = by_victim.iter().flat_map(|((victim, _), groups)| {
            (groups.iter()).filter_map(|group| self.slowdown(victim, group))
        });
        groups.collect()
    }

    /// The costliest of `group` comes first.
    fn slowdown(&self, victim: &Workload, group: &[JudgedEpisode]) -> Option<Slowdown> {
        let lost_ns = |it: &JudgedEpisode| it.episode.lost_ns;
        let all_ns: f64 = group.iter().map(lost_ns).sum();
        let support_ns = |one: &JudgedEpisode| -> f64 {
            let agrees = |it: &&JudgedEpisode| it.blame.culprit() == one.blame.culprit();
            group.iter().filter(agrees).map(lost_ns).sum()
        };
        // The costliest among those that name what most of the cost is blamed on.
        let main = (group.iter().rev()).max_by(|a, b| support_ns(a).total_cmp(&support_ns(b)))?;
        let (episode, whole) = (&main.episode, main.server.whole());
        // Requests run side by side, and a call may not wait for them at all.
        let waited_ns = self.time_in_calls(victim, &whole, &episode.slots);
        let most_ns = waited_ns.map(|ns| ns * (1.0 - 1.0 / episode.times_slower));
        let lost_ns = most_ns.map_or(all_ns, |most| all_ns.min(most));
        let span = self.span_of(&episode.slots);
        let least = match &main.blame {
            Blame::Job(..) | Blame::OtherWork(_)
                if episode.times_slower >= DEEP_WITH_A_NEIGHBOUR.times_slower =>
            {
                DEEP_WITH_A_NEIGHBOUR
            }
            Blame::Job(..) | Blame::OtherWork(_) => WITH_A_NEIGHBOUR,
            // The calls may only have stopped fitting into a cache.
            _ if episode.was_buffered => return None,
            Blame::Server | Blame::Unknown { .. } => UNEXPLAINED,
        };
        let is_large = episode.times_slower >= least.times_slower
            && lost_ns >= (least.lost_ns).max(least.lost_share * span.length_ns() as f64);
        is_large.then(|| Slowdown {
            victim: victim.clone(),
            server: match episode.lost_ns >= ONE_SERVER_SHARE * all_ns {
                true => main.server.clone(),
                false => whole,
            },
            span,
            lost_ns: lost_ns as u64,
            op: episode.op.clone(),
            slow_ns: episode.slow_ns as u64,
            usual_ns: episode.usual_ns as u64,
            blame: main.blame.clone(),
            course: self.course(episode, main.blame.neighbour()),
        })
    }

    fn course(&self, episode: &Episode, neighbour: Option<&Neighbour>) -> Course {
        let window = episode.window();
        let loads = neighbour.iter().flat_map(|it| &it.course);
        let times_slower = |slot| episode.course.get(&slot).map(|times| *times as f32);
        Course {
            start_ns: self.span_of(&window).start_ns,
            slot_ns: self.slot_ns(),
            times_slower: window.map(times_slower).collect(),
            is_of_data: neighbour.is_some_and(|it| it.during.is_mostly_data()),
            calls_per_second: loads.clone().map(|it| it.calls as f32).collect(),
            bytes_per_second: loads.map(|it| it.bytes as f32).collect(),
        }
    }
}
