//! Takes what a workload did at each place, and gives each call's time to the habit that explains it
//! best, if any does. No time goes to two habits.

use std::collections::BTreeMap;
use std::mem::take;

use crate::analysis::usage::{PlaceUse, Profile, Spent, Transfers};
use crate::model::{Direction, Place, grow, share, sum};

/// Fewer calls than this are no habit.
const REPEATS: u64 = 10;
/// The same for calls that each have a name of their own, which any program makes a few of.
const MANY_NAMES: u64 = 20;
/// A file that is read in a few small calls is just a small file.
const CALLS_PER_USE: u64 = 8;
/// A sync, seek or open is worth its cost for this much data.
const ENOUGH_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Habit {
    SyncedWrites,
    SharedFile,
    RandomReads,
    SmallReads,
    SmallWrites,
    Reopening,
    StatPolling,
    MissingNames,
    SmallFiles,
}

#[derive(Default)]
pub struct Claim<'a> {
    /// How often the habit showed: calls, or for small files the files.
    pub count: u64,
    pub bytes: u64,
    pub time_ns: u64,
    /// The most nodes that wrote one of its files.
    pub writers: u64,
    pub by_place: Vec<(&'a Place, Spent)>,
    /// How many of its calls walked along a path.
    walks: u64,
}

#[derive(Default)]
struct Claims<'a> {
    by_habit: BTreeMap<Habit, Claim<'a>>,
    processes_at_once: u64,
    /// Whether the captures tell files apart at all.
    has_places: bool,
    /// The time of walks along paths, and how many calls walked.
    walks_ns: u64,
    walks: u64,
    /// The files that were made, renamed and removed, whether or not they were kept apart.
    creations: u64,
    renames: u64,
    removals: u64,
}

pub fn of<'a>(profile: &Profile<'a>) -> BTreeMap<Habit, Claim<'a>> {
    let mut claims = Claims {
        processes_at_once: profile.waiting.processes_at_once,
        has_places: profile.places.iter().any(|(place, _)| place.is_some()),
        walks: sum(profile.places.iter().map(|(place, it)| walks(place, it))),
        ..Claims::default()
    };
    for (place, used) in profile.places.iter() {
        claims.add_place(place, used.clone());
    }
    claims.finish()
}

/// The calls that name a path. The kernel itself asks for directories' attributes on the way.
fn walks(place: Option<&Place>, used: &PlaceUse) -> u64 {
    let stats = match place {
        Some(Place::Dir(_)) => 0,
        _ => used.stats.count,
    };
    let names = used.missing.count.max(used.new_names());
    sum([stats, names, used.opens.count, used.removals.count])
}

fn time_of<const N: usize>(parts: [&mut Spent; N]) -> u64 {
    sum(parts.map(|part| take(part).time_ns))
}

impl<'a> Claims<'a> {
    fn claim(&mut self, habit: Habit, place: Option<&'a Place>, spent: Spent) -> &mut Claim<'a> {
        let claim = self.by_habit.entry(habit).or_default();
        grow(&mut claim.count, spent.count);
        grow(&mut claim.bytes, spent.bytes);
        grow(&mut claim.time_ns, spent.time_ns);
        claim.by_place.extend(place.map(|place| (place, spent)));
        claim
    }

    fn add_place(&mut self, place: Option<&'a Place>, mut used: PlaceUse) {
        let (bytes, uses) = (used.bytes(), used.uses());
        // A program rightly looks for a name before it makes a file of that name.
        let in_vain = used.missing.count.saturating_sub(used.new_names());
        if in_vain > 0 {
            let missing = used.missing.split_off(in_vain);
            self.claim(Habit::MissingNames, place, missing).walks += in_vain;
        }
        grow(
            &mut self.walks_ns,
            time_of([&mut used.walks, &mut used.missing]),
        );
        grow(&mut self.creations, used.creations.count);
        grow(&mut self.renames, used.renames.count);
        grow(&mut self.removals, used.removals.count);
        let files = match place {
            Some(Place::Dir(_)) => {
                self.add_directory_stats(place, &mut used);
                0
            }
            Some(Place::File(_)) => {
                self.add_transfers(place, &mut used, 1);
                self.add_repeats(place, &mut used, bytes);
                1
            }
            Some(Place::OthersIn(_)) | None => {
                self.add_transfers(place, &mut used, uses);
                match self.has_places {
                    true => uses.max(used.stats.count),
                    false => used.creations.count,
                }
            }
        };
        let is_known = self.has_places || files > 0;
        if is_known && bytes / files.max(1) < ENOUGH_BYTES {
            used.rest = Spent::default();
            let spent = Spent {
                count: files,
                bytes,
                time_ns: used.time_ns(),
                ..Spent::default()
            };
            self.claim(Habit::SmallFiles, place, spent).walks += walks(place, &used);
        }
    }

    /// `files` is how many the place stands for.
    fn add_transfers(&mut self, place: Option<&'a Place>, used: &mut PlaceUse, files: u64) {
        let is_often = |count| count >= REPEATS.max(files.saturating_mul(CALLS_PER_USE));
        let (written, syncs) = (used.writes.all(), used.syncs.count);
        let is_shared = used.writers.count > 1 && matches!(place, Some(Place::File(_)));
        let is_synced = is_often(syncs) && (1..ENOUGH_BYTES).contains(&(written.bytes / syncs));
        if is_synced || is_shared {
            let Transfers { small, large, .. } = &mut used.writes;
            let spent = Spent {
                count: if is_synced { syncs } else { written.count },
                time_ns: time_of([small, large, &mut used.syncs, &mut used.other_metadata]),
                ..written
            };
            let habit = match is_synced {
                true => Habit::SyncedWrites,
                false => Habit::SharedFile,
            };
            let claim = self.claim(habit, place, spent);
            claim.writers = claim.writers.max(used.writers.count);
        }
        let (read, jumps) = (used.reads.all(), used.reads.jumps);
        if is_often(jumps) && share(jumps, read.count) >= 0.5 && read.mean_bytes() < ENOUGH_BYTES {
            used.reads = Transfers::default();
            self.claim(Habit::RandomReads, place, read);
        }
        let uses = used.uses();
        for direction in [Direction::Read, Direction::Write] {
            let (habit, small) = match direction {
                Direction::Read => (Habit::SmallReads, &mut used.reads.small),
                Direction::Write => (Habit::SmallWrites, &mut used.writes.small),
            };
            if is_often(small.count) && small.count / CALLS_PER_USE >= uses {
                self.claim(habit, place, take(small));
            }
        }
    }

    /// Whether one file's calls are more than its processes would make by using it once each.
    fn is_repeated(&self, calls: Spent) -> bool {
        calls.most_in_a_row >= REPEATS || calls.count / REPEATS >= self.processes_at_once
    }

    fn add_repeats(&mut self, place: Option<&'a Place>, used: &mut PlaceUse, bytes: u64) {
        let (opens, stats) = (used.opens, used.stats);
        if self.is_repeated(opens) && bytes / opens.count < ENOUGH_BYTES {
            let spent = Spent {
                count: opens.count,
                bytes,
                time_ns: take(used).time_ns(),
                ..Spent::default()
            };
            self.claim(Habit::Reopening, place, spent).walks += opens.count;
        } else if self.is_repeated(stats) && stats.count / 4 > used.other_calls() {
            let polls = take(&mut used.stats);
            self.claim(Habit::StatPolling, place, polls).walks += stats.count;
        }
    }

    /// They are a part of walks, unless far more of them are made than walks.
    fn add_directory_stats(&mut self, place: Option<&'a Place>, used: &mut PlaceUse) {
        let stats = take(&mut used.stats);
        match self.is_repeated(stats) && stats.count / 4 > self.walks {
            true => _ = self.claim(Habit::StatPolling, place, stats),
            false => grow(&mut self.walks_ns, stats.time_ns),
        }
    }

    fn finish(mut self) -> BTreeMap<Habit, Claim<'a>> {
        if let Some(files) = self.by_habit.get_mut(&Habit::SmallFiles) {
            // A renamed file may have been counted under both of its names.
            let named = files.count.saturating_sub(self.renames);
            let handled = self.creations.max(self.renames).max(self.removals);
            files.count = named.max(handled);
        }
        self.by_habit.retain(|habit, claim| {
            !matches!(habit, Habit::MissingNames | Habit::SmallFiles) || claim.count >= MANY_NAMES
        });
        for claim in self.by_habit.values_mut() {
            let of_walks = self.walks_ns as f64 * share(claim.walks, self.walks).min(1.0);
            grow(&mut claim.time_ns, of_walks as u64);
        }
        self.by_habit
    }
}
