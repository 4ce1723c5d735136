//! Takes each interval's increments for any number of keys, and gives a bounded number of series:
//! one for each of the busiest keys, and sums of the rest.
//!
//! Everything is counted in exactly one series, and no series ever falls.

use std::collections::BTreeMap;

use crate::escape::safe;
use crate::model::Text;

/// The label of a sum of the rest.
pub const OTHER: &str = "other";
pub const UNKNOWN: &str = "unknown";
/// The values that fstrace itself puts in the place of a job's id.
pub const OWN_LABELS: [&str; 5] = [OTHER, UNKNOWN, "no_job", "background", "overflow"];

/// A series is hidden only after standing still this long, so that its last value is scraped.
const LAST_SCRAPE_NS: u64 = 60_000_000_000;
const HALF_LIFE_NS: f64 = 60e9;
/// How many times busier than a shown series a hidden one must be to replace it.
const LEAD: f64 = 2.0;
/// Bounds the memory of keys that have never been shown.
const MOST_CANDIDATES: usize = 4096;

/// The values of a series' labels, from the widest to the narrowest. An empty one is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeriesKey {
    /// A layer or a source.
    pub family: Text,
    /// A mount, or the name of a native counter.
    pub group: Text,
    /// An operation, job or target.
    pub item: Text,
    /// An errno or a unit.
    pub detail: Text,
}

impl SeriesKey {
    pub fn rest_of_group(&self) -> Self {
        Self {
            item: OTHER.into(),
            detail: if self.detail.is_empty() { "" } else { OTHER }.into(),
            ..self.clone()
        }
    }

    pub fn rest_of_family(&self) -> Self {
        Self {
            group: OTHER.into(),
            ..self.rest_of_group()
        }
    }
}

/// Users' text as a label's value, changed if it could pass for one of [`OWN_LABELS`].
pub fn label(text: &str) -> Text {
    if text.is_empty() || OWN_LABELS.contains(&text) {
        return format!("_{text}").into();
    }
    safe(text).into()
}

pub trait SeriesSum: Default {
    fn add(&mut self, other: &Self);
    /// Ranks the keys: those with the most recent weight get series of their own.
    fn weight(&self) -> f64;
}

/// What happened in one interval.
pub type Increments<S> = BTreeMap<SeriesKey, S>;

/// An increment goes to the first of three levels that has room for its key.
pub struct SeriesTable<S> {
    items: SeriesLevel<S>,
    groups: SeriesLevel<S>,
    families: SeriesLevel<S>,
}

impl<S: SeriesSum> SeriesTable<S> {
    /// Shows at most `items` single items, and `groups` sums of a group's other items.
    pub fn new(items: usize, groups: usize) -> Self {
        Self {
            items: SeriesLevel::new(items),
            groups: SeriesLevel::new(groups),
            families: SeriesLevel::new(usize::MAX),
        }
    }

    pub fn add(&mut self, increments: Increments<S>, now_ns: u64) {
        let rest = self.items.add(increments, now_ns, SeriesKey::rest_of_group);
        let rest = self.groups.add(rest, now_ns, SeriesKey::rest_of_family);
        self.families.add(rest, now_ns, SeriesKey::clone);
    }

    /// Notes that the mount, job or target behind a key has gone. A later increment undoes that.
    pub fn mark_gone(&mut self, now_ns: u64, is_gone: impl Fn(&SeriesKey) -> bool) {
        let (items, groups) = (&mut self.items.entries, &mut self.groups.entries);
        for (key, entry) in items.iter_mut().chain(groups) {
            if entry.gone_ns.is_none() && is_gone(key) {
                entry.gone_ns = Some(now_ns);
            }
        }
    }

    /// Forgets the series that were marked as gone by `then_ns`.
    pub fn expire(&mut self, then_ns: u64) {
        for level in [&mut self.items, &mut self.groups] {
            level
                .entries
                .retain(|_, entry| entry.gone_ns.is_none_or(|gone_ns| gone_ns > then_ns));
        }
    }

    pub fn series(&self) -> impl Iterator<Item = (&SeriesKey, &S)> {
        [&self.items, &self.groups, &self.families]
            .into_iter()
            .flat_map(|level| &level.entries)
            .filter(|(_, entry)| entry.visibility != SeriesVisibility::Hidden)
            .filter_map(|(key, entry)| Some((key, entry.sum.as_ref()?)))
    }
}

struct SeriesLevel<S> {
    capacity: usize,
    entries: BTreeMap<SeriesKey, SeriesState<S>>,
    now_ns: u64,
}

#[derive(Default)]
struct SeriesState<S> {
    /// Kept while the series is hidden, so that it goes on from there if it is shown again.
    sum: Option<S>,
    visibility: SeriesVisibility,
    /// The weight of its increments, halved every [`HALF_LIFE_NS`].
    load: f64,
    grew_ns: u64,
    gone_ns: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum SeriesVisibility {
    #[default]
    Hidden,
    Shown,
    /// Still shown, but new increments go to the sum of the rest.
    Leaving,
}

impl<S> SeriesState<S> {
    fn priority(&self) -> f64 {
        self.gone_ns.map_or(self.load, |_| 0.0)
    }
}

impl<S: SeriesSum> SeriesLevel<S> {
    fn new(capacity: usize) -> Self {
        Self {
            capacity,
            entries: BTreeMap::new(),
            now_ns: 0,
        }
    }

    /// Returns the increments that got no series here, summed under the keys that `wider` gives.
    fn add(
        &mut self,
        increments: Increments<S>,
        now_ns: u64,
        wider: fn(&SeriesKey) -> SeriesKey,
    ) -> Increments<S> {
        let decay = 0.5f64.powf((now_ns - self.now_ns) as f64 / HALF_LIFE_NS);
        self.now_ns = now_ns;
        self.entries.retain(|_, entry| {
            entry.load *= decay;
            entry.sum.is_some() || entry.load >= 1.0
        });
        for (key, sum) in &increments {
            let entry = self.entries.entry(key.clone()).or_default();
            entry.load += sum.weight().max(1.0);
            entry.gone_ns = None;
        }
        self.choose_shown();
        let mut rest = Increments::<S>::new();
        for (key, sum) in increments {
            match self.entries.get_mut(&key) {
                Some(entry) if entry.visibility == SeriesVisibility::Shown => {
                    entry.sum.get_or_insert_default().add(&sum);
                    entry.grew_ns = now_ns;
                }
                _ => rest.entry(wider(&key)).or_default().add(&sum),
            }
        }
        rest
    }

    /// Gives the free room to the busiest hidden keys, and replaces series that are far less busy.
    fn choose_shown(&mut self) {
        let (mut shown, mut candidates, mut leaving) = (Vec::new(), Vec::new(), 0);
        let may_leave = |entry: &SeriesState<S>| self.now_ns - entry.grew_ns >= LAST_SCRAPE_NS;
        for entry in self.entries.values_mut() {
            match entry.visibility {
                SeriesVisibility::Shown => shown.push(entry),
                SeriesVisibility::Leaving if may_leave(entry) => {
                    entry.visibility = SeriesVisibility::Hidden
                }
                SeriesVisibility::Leaving => leaving += 1,
                SeriesVisibility::Hidden if entry.priority() >= 1.0 => candidates.push(entry),
                SeriesVisibility::Hidden => {}
            }
        }
        candidates.sort_by(|a, b| b.priority().total_cmp(&a.priority()));
        shown.sort_by(|a, b| a.priority().total_cmp(&b.priority()));
        for entry in candidates.iter_mut().skip(MOST_CANDIDATES) {
            entry.load = 0.0;
        }
        let show = |entry: &mut SeriesState<S>| {
            entry.visibility = SeriesVisibility::Shown;
            entry.sum.get_or_insert_default();
        };
        let mut candidates = candidates.into_iter();
        let free = self.capacity - shown.len() - leaving;
        candidates.by_ref().take(free).for_each(show);
        // The first candidates will replace the series that are leaving already.
        for (candidate, weakest) in candidates.skip(leaving).zip(shown) {
            if candidate.priority() <= weakest.priority() * LEAD {
                break;
            }
            if may_leave(weakest) {
                weakest.visibility = SeriesVisibility::Hidden;
                show(candidate);
            } else {
                weakest.visibility = SeriesVisibility::Leaving;
            }
        }
    }
}
