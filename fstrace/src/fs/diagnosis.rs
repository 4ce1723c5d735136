//! What findings, filters and `--redact` ask of a file system: what its requests do, how its
//! servers and jobs are named, and what to do about its waits.

use std::sync::LazyLock;

use super::{ALL, describe};
use crate::model::{FastMap, FileSystem, Op, OpRole, Operation, Text};

pub struct DiagnosisRules {
    pub protocols: &'static [&'static Protocol],
    /// The name of the program that serves its FUSE requests.
    pub daemon: Option<&'static str>,
    /// Which servers a target may be compared with.
    pub peers: fn(target: &str) -> PeerGroup<'_>,
    /// A target's pseudonym that still tells its kind and number. None if the name is not of
    /// this file system's making.
    pub redact_target: fn(target: &str, pseudonym: &mut Pseudonym) -> Option<Text>,
    /// The waits that are for a lock, and not for a server.
    pub contended_waits: &'static [WaitRemedy],
    /// Whether its servers count requests by job, under the owner's `lustre_job`.
    pub servers_count_jobs: bool,
    /// Whether an id in its servers' counters is of this scheduler's job.
    pub is_id_of_job: fn(id: &str, job: &str) -> bool,
    /// Whether a native counter that is named after no request times a lock.
    pub is_lock_counter: fn(name: &str) -> bool,
    /// What all nodes' mounts of one file system have in common, in their `source`.
    pub file_system_of: fn(source: &str) -> &str,
    /// The advice on how its servers can hold one job back, if they can.
    pub throttle: fn(&Throttle) -> Option<String>,
}

impl DiagnosisRules {
    /// All servers of a mount are peers, and nothing of their names survives `--redact`.
    pub const DEFAULT: Self = Self {
        protocols: &[],
        daemon: None,
        peers: |_| PeerGroup::OnMount(""),
        redact_target: |_, _| None,
        contended_waits: &[],
        servers_count_jobs: false,
        is_id_of_job: |_, _| false,
        is_lock_counter: |_| false,
        // A server, and then the folder on it.
        file_system_of: |source| {
            source
                .rsplit_once(":/")
                .map_or(source, |(server, _)| server)
        },
        throttle: |_| None,
    };
}

/// A protocol's requests, each with its number on the wire.
pub struct Protocol(pub &'static [(u16, Operation)]);

impl Protocol {
    pub fn name(&self, number: u16) -> Option<&'static str> {
        let found = self.0.iter().find(|(known, _)| *known == number);
        found.map(|(_, request)| request.name)
    }
}

/// Servers that do the same work, and so should be equally fast.
pub enum PeerGroup<'a> {
    /// The servers of this kind that serve the same mount.
    OnMount(&'a str),
    /// The servers whose names have this prefix, which tells both the file system and the kind.
    Named(&'a str),
}

/// Takes the prefix of a kind of names and one such name, and gives that name's pseudonym.
pub type Pseudonym<'a> = dyn FnMut(&'static str, &str) -> Text + 'a;

/// A job that crowds others out.
pub struct Throttle<'a> {
    /// As the servers know it. It is users' text.
    pub id: &'a str,
    pub target: Option<&'a str>,
    pub is_data: bool,
    pub calls_per_second: f64,
}

/// How the finding `lock_contention` speaks of one wait.
pub struct WaitRemedy {
    pub wait: &'static str,
    /// Follows "waits for".
    pub waits_for: &'static str,
    pub advice: &'static str,
}

/// A file system that only a later release knows gets the default rules.
pub fn rules(fs: FileSystem) -> &'static DiagnosisRules {
    describe(fs).map_or(&DiagnosisRules::DEFAULT, |known| known.diagnosis)
}

/// Sorts file systems as [`ALL`] lists them, and then unknown ones by name.
pub fn listing_order(fs: FileSystem) -> (usize, FileSystem) {
    let place = ALL.iter().position(|known| known.id == fs);
    (place.unwrap_or(ALL.len()), fs)
}

pub fn all_rules() -> impl Iterator<Item = &'static DiagnosisRules> {
    ALL.iter().map(|known| known.diagnosis)
}

/// The file operation, wait or request of this name. An unknown one counts as plain metadata.
pub fn operation(name: &str) -> Operation {
    static BY_NAME: LazyLock<FastMap<&str, Operation>> = LazyLock::new(|| {
        let mut by_name = FastMap::default();
        for known in Operation::all().chain(requests()) {
            by_name.entry(known.name).or_insert(known);
        }
        by_name
    });
    let known = BY_NAME.get(name).copied();
    known.unwrap_or(Operation::metadata("unknown"))
}

/// Whether `op` waits for another program's file lock, in any protocol's words.
pub fn is_file_lock(op: &Op) -> bool {
    operation(op.stalled_in().unwrap_or(op.as_str())).role == OpRole::FileLock
}

/// Whether an id in any servers' counters is of this scheduler's job.
pub fn is_id_of_job(id: &str, job: &str) -> bool {
    id == job || all_rules().any(|rules| (rules.is_id_of_job)(id, job))
}

fn requests() -> impl Iterator<Item = Operation> {
    let protocols = all_rules().flat_map(|rules| rules.protocols);
    protocols
        .flat_map(|protocol| protocol.0)
        .map(|(_, request)| *request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_means_the_same_in_every_protocol() {
        let meaning = |it: Operation| (it.class, it.direction(), it.may_block());
        for request in requests() {
            assert_eq!(
                meaning(operation(request.name)),
                meaning(request),
                "{request:?}"
            );
        }
    }

    #[test]
    fn only_a_programs_own_locks_are_file_locks() {
        for name in ["lock", "stalled_lock", "lk", "setfilelock"] {
            assert!(is_file_lock(&Op::new(name)), "{name}");
        }
        for name in ["inodelk", "getfilelock", "ldlm_enqueue"] {
            assert!(
                operation(name).may_block() && !is_file_lock(&Op::new(name)),
                "{name}"
            );
        }
    }
}
