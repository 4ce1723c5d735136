//! A row's calls by place, with the sizes and order of its reads and writes.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Place, Row, grow, is_default, sum};

/// The calls of one row at one place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileCalls {
    /// `None` for calls that were not kept apart even by directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    pub count: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub accesses: Accesses,
}

/// The sizes and order of reads or writes that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accesses {
    /// The doublings that are not empty, in rising order.
    pub sizes: Vec<SizeBucket>,
    /// The calls that began where the one before on their open file ended.
    #[serde(skip_serializing_if = "is_default")]
    pub sequential: u64,
    /// The calls that began elsewhere. The first on an open file is in neither number.
    #[serde(skip_serializing_if = "is_default")]
    pub jumps: u64,
}

/// The calls that moved at least `low_bytes` each, and less than twice that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[u64; 4]", into = "[u64; 4]")]
pub struct SizeBucket {
    pub low_bytes: u64,
    pub count: u64,
    pub bytes: u64,
    pub total_ns: u64,
}

impl From<[u64; 4]> for SizeBucket {
    fn from([low_bytes, count, bytes, total_ns]: [u64; 4]) -> Self {
        Self {
            low_bytes,
            count,
            bytes,
            total_ns,
        }
    }
}

impl From<SizeBucket> for [u64; 4] {
    fn from(it: SizeBucket) -> Self {
        [it.low_bytes, it.count, it.bytes, it.total_ns]
    }
}

impl SizeBucket {
    pub fn high_bytes(self) -> u64 {
        (self.low_bytes).saturating_add(self.low_bytes.saturating_sub(1))
    }
}

impl Accesses {
    pub fn merge(&mut self, other: &Self) {
        grow(&mut self.sequential, other.sequential);
        grow(&mut self.jumps, other.jumps);
        for more in &other.sizes {
            match (self.sizes).binary_search_by_key(&more.low_bytes, |it| it.low_bytes) {
                Ok(at) => {
                    let own = &mut self.sizes[at];
                    grow(&mut own.count, more.count);
                    grow(&mut own.bytes, more.bytes);
                    grow(&mut own.total_ns, more.total_ns);
                }
                Err(at) => self.sizes.insert(at, *more),
            }
        }
    }
}

impl FileCalls {
    /// Adds the calls of `other`, whatever its place.
    fn merge(&mut self, other: &Self) {
        grow(&mut self.count, other.count);
        grow(&mut self.bytes, other.bytes);
        grow(&mut self.total_ns, other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.accesses.merge(&other.accesses);
    }
}

impl Row {
    /// Makes one entry of those in `files` that have the same place.
    pub fn merge_files(&mut self) {
        self.files.sort_by(|a, b| a.place.cmp(&b.place));
        self.files.dedup_by(|later, earlier| {
            let is_same = later.place == earlier.place;
            if is_same {
                earlier.merge(later);
            }
            is_same
        });
    }

    /// All of the row's calls: `files`, and then those that it leaves out, with no place. If `files`
    /// holds more than the row, as in a capture that was edited, none of it is believed.
    pub fn by_place(&self) -> impl Iterator<Item = Cow<'_, FileCalls>> {
        let (files, rest) = match self.beyond(&self.files) {
            Some(rest) => (&self.files[..], Some(rest)),
            None => (&[][..], self.beyond(&[])),
        };
        let rest = rest.filter(|it| it.count > 0 || it.bytes > 0 || it.total_ns > 0);
        (files.iter().map(Cow::Borrowed)).chain(rest.map(Cow::Owned))
    }

    fn beyond(&self, files: &[FileCalls]) -> Option<FileCalls> {
        let all = |figure: fn(&FileCalls) -> u64| sum(files.iter().map(figure));
        let total_ns = self.total_ns.checked_sub(all(|it| it.total_ns))?;
        Some(FileCalls {
            count: self.count.checked_sub(all(|it| it.count))?,
            bytes: self.bytes.checked_sub(all(|it| it.bytes))?,
            total_ns,
            max_ns: self.max_ns.min(total_ns),
            ..FileCalls::default()
        })
    }

    /// Leaves only the calls at the places that are wanted. Unless that is all of them, the row loses
    /// its histogram and its minimum.
    pub fn keep_places(&mut self, is_wanted: impl Fn(&Place) -> bool) {
        let passes = |calls: &Cow<FileCalls>| calls.place.as_ref().is_some_and(&is_wanted);
        if self.by_place().all(|calls| passes(&calls)) {
            return;
        }
        self.files = self
            .by_place()
            .filter(passes)
            .map(Cow::into_owned)
            .collect();
        let mut all = FileCalls::default();
        self.files.iter().for_each(|calls| all.merge(calls));
        (self.count, self.bytes, self.total_ns) = (all.count, all.bytes, all.total_ns);
        (self.min_ns, self.max_ns, self.buckets) = (0, all.max_ns, Vec::new());
    }
}
