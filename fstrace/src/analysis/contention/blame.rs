//! Takes a slow episode, and tells whose work on that server rose and fell with it.
//!
//! The culprit is the job that gained the most completed work. Waiting is no evidence, as fellow
//! victims wait most alike. A server whose total work fell is sick, and not crowded.

use itertools::Itertools;
use serde::Serialize;

use super::episode::Episode;
use super::log::{ContentionLog, LoadSeries, LoadWitness, SharedServer, Victim};
use super::series::Slots;
use crate::analysis::Workload;
use crate::model::Text;

/// Moving so much is as much work for a server as answering one request.
const BYTES_PER_CALL: f64 = 65536.0;
/// How far the clocks of two nodes may differ.
const MOST_SKEW_NS: u64 = 5_000_000_000;
/// A server that keeps this part of its work is not sick.
const KEPT_WORK: f64 = 0.8;
/// Fewer bytes a second tell nothing of that.
const LEAST_BYTES: f64 = 1e6;
/// A neighbour did at least so many times its usual work, and the gain is this part of all work.
const LEAST_GAIN: f64 = 1.5;
const LEAST_SHARE: f64 = 0.15;
/// It had so many calls under way on average, or gained this much work a second, as writes that are
/// buffered do without waiting. With less it is in nobody's way.
const LEAST_UNDER_WAY: f64 = 0.3;
const LEAST_WORK: f64 = 100.0;
/// The least correlation of its work with the episode, for each confidence.
const LOW_FIT: f64 = 0.5;
const MEDIUM_FIT: f64 = 0.65;
const HIGH_FIT: f64 = 0.8;
/// The least part of all neighbours' gains, likewise.
const MEDIUM_LEAD: f64 = 0.5;
const HIGH_LEAD: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Blame {
    Job(Neighbour, Confidence),
    /// The server was busy with work that has no name here.
    OtherWork(Neighbour),
    /// By its own count, the server did less for all jobs together.
    Server,
    /// `did_less` tells whether the server did less for the nodes that were captured.
    Unknown {
        did_less: bool,
    },
}

impl Blame {
    pub fn neighbour(&self) -> Option<&Neighbour> {
        match self {
            Self::Job(neighbour, _) | Self::OtherWork(neighbour) => Some(neighbour),
            Self::Server | Self::Unknown { .. } => None,
        }
    }

    pub fn culprit(&self) -> Option<&Workload> {
        match self {
            Self::Job(neighbour, _) => Some(&neighbour.workload),
            _ => None,
        }
    }
}

/// So much a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WorkRate {
    pub calls: f64,
    pub bytes: f64,
    under_way: f64,
}

impl WorkRate {
    fn work(self) -> f64 {
        self.calls + self.bytes / BYTES_PER_CALL
    }

    pub fn is_mostly_data(self) -> bool {
        self.bytes / BYTES_PER_CALL > self.calls / 4.0
    }

    fn add(&mut self, more: Self, weight: f64) {
        self.calls += more.calls * weight;
        self.bytes += more.bytes * weight;
        self.under_way += more.under_way * weight;
    }
}

/// One workload's work on a server, during an episode and beside it.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbour {
    pub workload: Workload,
    /// The id that the servers have for it, if they told of it.
    pub id_on_servers: Option<Text>,
    /// A node that it ran on, if a client told of it.
    pub host: Option<Text>,
    pub during: WorkRate,
    pub usual: WorkRate,
    /// Its part of all the work that was seen during the episode.
    pub share: f64,
    /// For each slot of the episode's window, by the victim's clock.
    pub course: Vec<WorkRate>,
    /// The correlation of its work with the episode.
    fit: f64,
}

impl Neighbour {
    fn gain(&self) -> f64 {
        self.during.work() - self.usual.work()
    }
}

pub fn judge(log: &ContentionLog, victim: &Victim, episode: &Episode) -> Blame {
    let ask = |server: &SharedServer, witness| {
        let inquiry = Inquiry {
            log,
            victim,
            episode,
            witness,
        };
        inquiry.blame(server)
    };
    let by_clients = ask(victim.server, LoadWitness::Clients);
    let blame = match (ask(victim.server, LoadWitness::Servers), by_clients) {
        // A client knows the node, and its intervals are shorter.
        (Blame::Job(theirs, by_servers), Blame::Job(own, by_clients))
            if theirs.workload == own.workload =>
        {
            Blame::Job(own, by_clients.max(by_servers))
        }
        (named @ Blame::Job(..), _) => named,
        (Blame::Server, Blame::Job(neighbour, _)) => Blame::Job(neighbour, Confidence::Low),
        (_, named @ Blame::Job(..)) => named,
        (Blame::Unknown { .. }, by_clients) => by_clients,
        (by_servers, _) => by_servers,
    };
    match blame {
        // The kernel writes back for all jobs. Their own calls tell who gave it so much to write.
        Blame::OtherWork(_) => match ask(&victim.server.whole(), LoadWitness::Clients) {
            Blame::Job(it, confidence) => Blame::Job(it, confidence.min(Confidence::Medium)),
            _ => blame,
        },
        // Lustre labels requests by program and user when it fails to read a job's id.
        Blame::Job(label, by_label) if log.is_only_a_label(&label.workload, victim.server) => {
            match ask(&victim.server.whole(), LoadWitness::Clients) {
                Blame::Job(it, confidence) => {
                    let named = Neighbour {
                        workload: it.workload,
                        id_on_servers: label.workload.job().cloned(),
                        ..label
                    };
                    Blame::Job(named, confidence.min(by_label).min(Confidence::Medium))
                }
                _ => Blame::Job(label, by_label.min(Confidence::Medium)),
            }
        }
        Blame::Unknown { .. } => match ask(victim.server, LoadWitness::OwnNode) {
            busy @ Blame::OtherWork(_) => busy,
            _ => blame,
        },
        blame => blame,
    }
}

/// What one witness tells of one episode.
struct Inquiry<'a> {
    log: &'a ContentionLog,
    victim: &'a Victim<'a>,
    episode: &'a Episode,
    witness: LoadWitness,
}

impl Inquiry<'_> {
    fn blame(&self, server: &SharedServer) -> Blame {
        let all = self.workloads(server);
        let (mut during, mut usual) = (WorkRate::default(), WorkRate::default());
        for neighbour in &all {
            during.add(neighbour.during, 1.0);
            usual.add(neighbour.usual, 1.0);
        }
        // Many small calls can crowd out large ones that were more work, and the other way round.
        let mut kept = (during.work() / usual.work()).max(during.calls / usual.calls);
        if usual.bytes >= LEAST_BYTES {
            kept = kept.max(during.bytes / usual.bytes);
        }
        let did_less = kept < KEPT_WORK;
        let is_suspect = |it: &Neighbour| {
            it.workload != *self.victim.workload
                && it.fit >= LOW_FIT
                && it.during.work() >= LEAST_GAIN * it.usual.work()
        };
        let suspects = all.into_iter().filter(is_suspect).collect_vec();
        let gain: f64 = suspects.iter().map(Neighbour::gain).sum();
        let under_way: f64 = suspects.iter().map(|it| it.during.under_way).sum();
        // Servers do not count the time that a request is in their queue.
        let is_in_the_way = gain >= LEAST_SHARE * during.work()
            && (under_way >= LEAST_UNDER_WAY
                || gain >= LEAST_WORK
                || self.witness == LoadWitness::Servers);
        let first = (suspects.into_iter()).max_by(|a, b| a.gain().total_cmp(&b.gain()));
        let Some(mut first) = first.filter(|_| is_in_the_way && !did_less) else {
            return match self.witness {
                LoadWitness::Servers if did_less => Blame::Server,
                _ => Blame::Unknown { did_less },
            };
        };
        first.share = first.during.work() / during.work();
        if !first.workload.is_job_or_program() {
            return Blame::OtherWork(first);
        }
        let confidence = self.confidence(first.fit, first.gain() / gain, kept);
        Blame::Job(first, confidence)
    }

    fn confidence(&self, fit: f64, lead: f64, kept: f64) -> Confidence {
        let episode = self.episode;
        // That two things began together may be chance. That they also ended together is not.
        let has_both_edges = [&episode.before, &episode.after].map(|it| it.end - it.start >= 2);
        let is_sure = has_both_edges == [true; 2] && kept >= 1.0 && !episode.was_buffered;
        match () {
            () if is_sure && fit >= HIGH_FIT && lead >= HIGH_LEAD => Confidence::High,
            () if fit >= MEDIUM_FIT && lead >= MEDIUM_LEAD => Confidence::Medium,
            () => Confidence::Low,
        }
    }

    /// Every workload on the server, with the victim.
    fn workloads(&self, server: &SharedServer) -> Vec<Neighbour> {
        let victim = self.victim.workload;
        let mut loads = self.log.loads(server, self.witness);
        if self.witness == LoadWitness::OwnNode {
            loads.retain(|(whose, _)| *whose == victim);
            loads.iter_mut().for_each(|it| it.0 = &Workload::Unknown);
            let of_clients = self.log.loads(server, LoadWitness::Clients).into_iter();
            loads.extend(of_clients.filter(|(whose, _)| *whose == victim));
        }
        let by_workload = loads.chunk_by(|a, b| a.0 == b.0);
        by_workload.filter_map(|it| self.neighbour(it)).collect()
    }

    /// `loads` are all of one workload. `None` if it was not watched both in and beside the episode.
    fn neighbour(&self, loads: &[(&Workload, &LoadSeries)]) -> Option<Neighbour> {
        let (id, host) = (loads[0].0, &loads[0].1.host);
        let (window, slot_ns) = (self.episode.window(), self.log.slot_ns());
        let skew = match loads.iter().all(|it| it.1.host == *self.victim.host) {
            true => 0,
            false => (MOST_SKEW_NS / slot_ns) as i64,
        };
        let reach = window.start - skew..window.end + skew;
        let mut rates = vec![WorkRate::default(); reach.clone().count()];
        for (slot, sum) in loads.iter().flat_map(|it| it.1.sums.within(&reach)) {
            let all = WorkRate {
                calls: sum.calls.into(),
                bytes: sum.bytes.into(),
                under_way: f64::from(sum.time_ns) / 1e9,
            };
            rates[(slot - reach.start) as usize].add(all, 1e9 / slot_ns as f64);
        }
        let watched = self.log.watched(self.witness, host);
        let shifted = |lag: i64| {
            let course = &rates[(skew + lag) as usize..][..window.clone().count()];
            let watched = watched.start.saturating_sub(lag)..watched.end.saturating_sub(lag);
            Some((self.compare(course, &watched)?, course))
        };
        let best = (-skew..=skew).filter_map(shifted);
        let best = best.max_by(|a, b| a.0.fit.total_cmp(&b.0.fit))?;
        // Shifting what does not follow the episode would only make it seem to.
        let (change, course) = Some(best).filter(|it| it.0.fit >= LOW_FIT).or(shifted(0))?;
        let is_from_servers = self.witness == LoadWitness::Servers;
        Some(Neighbour {
            workload: match is_from_servers {
                true => self.log.behind_id(id, self.victim.workload).clone(),
                false => id.clone(),
            },
            id_on_servers: id.job().filter(|_| is_from_servers).cloned(),
            host: (!is_from_servers).then(|| host.clone()),
            during: change.during,
            usual: change.usual,
            share: 0.0,
            course: course.to_vec(),
            fit: change.fit,
        })
    }

    fn compare(&self, course: &[WorkRate], watched: &Slots) -> Option<WorkChange> {
        let seen = (self.episode.window().zip(course)).filter(|it| watched.contains(&it.0));
        let (inside, beside): (Vec<_>, Vec<_>) =
            seen.partition(|(slot, _)| self.episode.slots.contains(slot));
        let mean = |rates: &[(i64, &WorkRate)]| {
            let mut mean = WorkRate::default();
            (rates.iter()).for_each(|(_, rate)| mean.add(**rate, 1.0 / rates.len() as f64));
            (!rates.is_empty()).then_some(mean)
        };
        let (during, usual) = (mean(&inside)?, mean(&beside)?);
        let count = (inside.len() + beside.len()) as f64;
        let part = inside.len() as f64 / count;
        let middle = part * during.work() + (1.0 - part) * usual.work();
        let squares = (inside.iter().chain(&beside)).map(|it| (it.1.work() - middle).powi(2));
        let deviation = (squares.sum::<f64>() / count).sqrt();
        let gain = during.work() - usual.work();
        Some(WorkChange {
            during,
            usual,
            // Pearson's correlation with a curve that is 1 in the episode and 0 beside it.
            fit: gain * (part * (1.0 - part)).sqrt() / deviation.max(f64::MIN_POSITIVE),
        })
    }
}

struct WorkChange {
    during: WorkRate,
    usual: WorkRate,
    fit: f64,
}
