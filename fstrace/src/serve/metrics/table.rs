//! Counters for the busiest of any number of things, in a fixed number of series.
//!
//! Everything is counted in exactly one series, and no series ever falls.

use std::collections::BTreeMap;

use crate::escape::safe;
use crate::model::Text;

/// The label of a sum of the rest.
pub const OTHER: &str = "other";

/// A series gives up its seat only after standing still this long, so that its end is scraped.
const LAST_SCRAPE_NS: u64 = 60_000_000_000;
const HALF_LIFE_NS: f64 = 60e9;
/// How much busier than a seat's holder one must be to take it.
const LEAD: f64 = 2.0;
const MOST_WAITING: usize = 4096;

/// The values of a series' labels, from the widest to the narrowest. An empty one is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// A layer or a source.
    pub family: Text,
    /// A mount, or the name of a native counter.
    pub group: Text,
    /// An operation, job or target.
    pub item: Text,
    pub detail: Text,
}

impl Key {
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

/// Users' text as a label's value, which cannot pass for one of fstrace's own words.
pub fn label(text: &str) -> Text {
    match text {
        "" | OTHER | "no_job" | "unknown" | "background" | "overflow" => format!("_{text}").into(),
        _ => safe(text).into(),
    }
}

pub trait Sum: Default {
    fn add(&mut self, other: &Self);
    /// How busy it shows its key to be.
    fn weight(&self) -> f64;
}

/// What happened in one interval.
pub type Batch<S> = BTreeMap<Key, S>;

pub struct Table<S> {
    items: Tier<S>,
    groups: Tier<S>,
    families: Tier<S>,
}

impl<S: Sum> Table<S> {
    /// With seats for so many single items, and so many sums of a group's other items.
    pub fn new(items: usize, groups: usize) -> Self {
        Self {
            items: Tier::new(items),
            groups: Tier::new(groups),
            families: Tier::new(usize::MAX),
        }
    }

    pub fn add(&mut self, batch: Batch<S>, now_ns: u64) {
        let rest = self.items.add(batch, now_ns, Key::rest_of_group);
        let rest = self.groups.add(rest, now_ns, Key::rest_of_family);
        self.families.add(rest, now_ns, Key::clone);
    }

    /// Notes that what these series count has gone. Anything counted later takes that back.
    pub fn mark_gone(&mut self, now_ns: u64, is_gone: impl Fn(&Key) -> bool) {
        for (key, entry) in self
            .items
            .entries
            .iter_mut()
            .chain(&mut self.groups.entries)
        {
            if entry.gone_ns.is_none() && is_gone(key) {
                entry.gone_ns = Some(now_ns);
            }
        }
    }

    /// Forgets what had gone by then.
    pub fn expire(&mut self, then_ns: u64) {
        for tier in [&mut self.items, &mut self.groups] {
            tier.entries
                .retain(|_, entry| entry.gone_ns.is_none_or(|gone_ns| gone_ns > then_ns));
        }
    }

    pub fn series(&self) -> impl Iterator<Item = (&Key, &S)> {
        [&self.items, &self.groups, &self.families]
            .into_iter()
            .flat_map(|tier| &tier.entries)
            .filter(|(_, entry)| entry.seat != Seat::None)
            .filter_map(|(key, entry)| Some((key, entry.sum.as_ref()?)))
    }
}

struct Tier<S> {
    seats: usize,
    entries: BTreeMap<Key, Entry<S>>,
    now_ns: u64,
}

#[derive(Default)]
struct Entry<S> {
    /// Kept while it has no seat, so that it goes on from there if it gets one again.
    sum: Option<S>,
    seat: Seat,
    /// Its recent weight.
    load: f64,
    grew_ns: u64,
    gone_ns: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Seat {
    #[default]
    None,
    Held,
    /// Still shown, but what comes now goes to the rest.
    Leaving,
}

impl<S> Entry<S> {
    fn claim(&self) -> f64 {
        self.gone_ns.map_or(self.load, |_| 0.0)
    }
}

impl<S: Sum> Tier<S> {
    fn new(seats: usize) -> Self {
        Self {
            seats,
            entries: BTreeMap::new(),
            now_ns: 0,
        }
    }

    /// Returns what found no seat, summed under the keys that `wider` gives.
    fn add(&mut self, batch: Batch<S>, now_ns: u64, wider: fn(&Key) -> Key) -> Batch<S> {
        let fading = 0.5f64.powf((now_ns - self.now_ns) as f64 / HALF_LIFE_NS);
        self.now_ns = now_ns;
        self.entries.retain(|_, entry| {
            entry.load *= fading;
            entry.sum.is_some() || entry.load >= 1.0
        });
        for (key, sum) in &batch {
            let entry = self.entries.entry(key.clone()).or_default();
            entry.load += sum.weight().max(1.0);
            entry.gone_ns = None;
        }
        self.reseat();
        let mut rest = Batch::<S>::new();
        for (key, sum) in batch {
            match self.entries.get_mut(&key) {
                Some(entry) if entry.seat == Seat::Held => {
                    entry.sum.get_or_insert_default().add(&sum);
                    entry.grew_ns = now_ns;
                }
                _ => rest.entry(wider(&key)).or_default().add(&sum),
            }
        }
        rest
    }

    fn reseat(&mut self) {
        let (mut holders, mut waiting, mut leaving) = (Vec::new(), Vec::new(), 0);
        let may_leave = |entry: &Entry<S>| self.now_ns - entry.grew_ns >= LAST_SCRAPE_NS;
        for entry in self.entries.values_mut() {
            match entry.seat {
                Seat::Held => holders.push(entry),
                Seat::Leaving if may_leave(entry) => entry.seat = Seat::None,
                Seat::Leaving => leaving += 1,
                Seat::None if entry.claim() >= 1.0 => waiting.push(entry),
                Seat::None => {}
            }
        }
        waiting.sort_by(|a, b| b.claim().total_cmp(&a.claim()));
        holders.sort_by(|a, b| a.claim().total_cmp(&b.claim()));
        for entry in waiting.iter_mut().skip(MOST_WAITING) {
            entry.load = 0.0;
        }
        let seat = |entry: &mut Entry<S>| {
            entry.seat = Seat::Held;
            entry.sum.get_or_insert_default();
        };
        let mut waiting = waiting.into_iter();
        let free = self.seats - holders.len() - leaving;
        waiting.by_ref().take(free).for_each(seat);
        // The next in line get the seats that are being left already.
        for (challenger, holder) in waiting.skip(leaving).zip(holders) {
            if challenger.claim() <= holder.claim() * LEAD {
                break;
            }
            if may_leave(holder) {
                holder.seat = Seat::None;
                seat(challenger);
            } else {
                holder.seat = Seat::Leaving;
            }
        }
    }
}
