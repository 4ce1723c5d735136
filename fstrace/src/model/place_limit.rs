//! Takes an interval's rows, and bounds the places that they name. The calls of a file that is left
//! out count for its directory, and those of a directory for no place, so every sum stays.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{Place, Row, Text, grow};

const MINUTE_NS: f64 = 60e9;
/// A place has an entry in the row of each process and operation. This many are allowed on average.
const ENTRIES_PER_PLACE: usize = 16;
/// A place that takes this part of an interval is kept however many new ones came before it.
const COSTLY_PART: u64 = 50;
/// So are a few at which one process repeats a call this often. A short job's habit may show there.
const REPEATS: u64 = 100;
const MOST_REPEATED: usize = 50;

/// Keeps the costliest `most` files and `most` directories of an interval, and takes on as many new
/// ones in a minute. So a storm of small files adds little to a capture.
pub struct PlaceLimit {
    files: Allowance,
    directories: Allowance,
}

struct Allowance {
    most: usize,
    /// How many new paths may be taken on now.
    left: f64,
    /// The paths that were kept lately, and before those.
    recent: HashSet<Text>,
    older: HashSet<Text>,
}

#[derive(Default)]
struct PlaceCost {
    total_ns: u64,
    entries: usize,
    most_calls: u64,
}

impl PlaceLimit {
    pub fn new(most: usize) -> Self {
        let allowance = || Allowance {
            most,
            left: most as f64,
            recent: HashSet::new(),
            older: HashSet::new(),
        };
        Self {
            files: allowance(),
            directories: allowance(),
        }
    }

    /// `length_ns` is the time that the rows cover.
    pub fn apply<'a>(&mut self, rows: impl IntoIterator<Item = &'a mut Row>, length_ns: u64) {
        let with_files = rows.into_iter().filter(|row| !row.files.is_empty());
        let mut rows = with_files.collect_vec();
        let is_file = |place: &Place| matches!(place, Place::File(_));
        self.files.apply(&mut rows, is_file, length_ns);
        (self.directories).apply(&mut rows, |place| !is_file(place), length_ns);
    }
}

impl Allowance {
    fn apply(&mut self, rows: &mut [&mut Row], is_its: impl Fn(&Place) -> bool, length_ns: u64) {
        let most = self.most as f64;
        self.left = most.min(self.left + most * length_ns as f64 / MINUTE_NS);
        let mut costs = HashMap::<&Text, PlaceCost>::new();
        for calls in rows.iter().flat_map(|row| &row.files) {
            if let Some(place) = calls.place.as_ref().filter(|it| is_its(it)) {
                let cost = costs.entry(place.path()).or_default();
                grow(&mut cost.total_ns, calls.total_ns);
                cost.entries += 1;
                cost.most_calls = cost.most_calls.max(calls.count);
            }
        }
        let left_out = self.choose(costs, length_ns);
        for row in rows.iter_mut().filter(|_| !left_out.is_empty()) {
            for calls in &mut row.files {
                let is_left_out = |it: &mut Place| is_its(it) && left_out.contains(it.path());
                if let Some(place) = calls.place.take_if(is_left_out) {
                    calls.place = place.widened();
                }
            }
            row.merge_files();
        }
    }

    /// Gives the paths that are left out.
    fn choose(&mut self, costs: HashMap<&Text, PlaceCost>, length_ns: u64) -> HashSet<Text> {
        let (mut places, mut entries) = (self.most, self.most.saturating_mul(ENTRIES_PER_PLACE));
        let (mut left_out, mut repeated) = (HashSet::new(), 0..MOST_REPEATED);
        let ranked = (costs.into_iter()).sorted_by_key(|(path, it)| (Reverse(it.total_ns), *path));
        for (path, cost) in ranked {
            let is_free = self.recent.contains(path)
                || self.older.contains(path)
                || cost.total_ns >= length_ns / COSTLY_PART
                || cost.most_calls >= REPEATS && repeated.next().is_some();
            if places == 0 || entries == 0 || !is_free && self.left < 1.0 {
                left_out.insert(path.clone());
                continue;
            }
            self.left -= f64::from(!is_free);
            (places, entries) = (places - 1, entries.saturating_sub(cost.entries));
            self.recent.insert(path.clone());
        }
        if self.recent.len() > self.most {
            self.older = std::mem::take(&mut self.recent);
        }
        left_out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::example::{MILLISECOND, SECOND, on_files};

    fn limited(limit: &mut PlaceLimit, files: &[(String, u64)]) -> Vec<String> {
        let files = files.iter().map(|(path, ns)| (path.as_str(), *ns));
        let mut row = on_files(1, "write", &files.collect_vec());
        limit.apply([&mut row], SECOND);
        assert_eq!(row.files.iter().map(|it| it.count).sum::<u64>(), row.count);
        let describe = |calls: &crate::model::FileCalls| format!("{:?}", calls.place);
        row.files.iter().map(describe).collect()
    }

    #[test]
    fn the_cheapest_go_to_their_directory_and_then_to_no_place() {
        let files = [("/a/1", 9), ("/a/2", 3), ("/b/3", 1), ("/a/4", 3)];
        let files = files.map(|(path, ns)| (path.to_owned(), ns));
        assert_eq!(
            limited(&mut PlaceLimit::new(1), &files),
            ["None", r#"Some(File("/a/1"))"#, r#"Some(OthersIn("/a"))"#]
        );
    }

    #[test]
    fn a_storm_adds_few_names_and_displaces_neither_steady_nor_costly_files() {
        let mut limit = PlaceLimit::new(600);
        let mut named = 0;
        for second in 0..60 {
            let storm = (0..1000).map(|file| (format!("/storm/{second}.{file}"), 1_000));
            let steady = ("/log".to_owned(), 2_000);
            let costly = (0..30).map(|rank| (format!("/out/{second}.{rank}"), 25 * MILLISECOND));
            let kept = limited(
                &mut limit,
                &storm.chain([steady]).chain(costly).collect_vec(),
            );
            let count = |start| kept.iter().filter(|it| it.contains(start)).count();
            assert_eq!((count("/log"), count("/out/")), (1, 30));
            named += count("/storm/");
        }
        assert!((600..=1200).contains(&named), "{named}");
    }

    #[test]
    fn a_file_that_is_polled_is_named_after_a_storm() {
        let mut limit = PlaceLimit::new(100);
        let storm = (0..1000).map(|file| (format!("/storm/{file}"), 1_000));
        limited(&mut limit, &storm.collect_vec());
        let mut row = on_files(1, "getattr", &[("/a", 9), ("/b", 9), ("/flag", 1)]);
        row.files[2].count = REPEATS;
        limit.apply([&mut row], SECOND);
        let is_named = |path: &str| {
            let place = Some(Place::File(path.into()));
            row.files.iter().any(|calls| calls.place == place)
        };
        assert_eq!(["/b", "/flag"].map(is_named), [false, true]);
    }
}
