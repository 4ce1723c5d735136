//! The common form of native counters: those that the file systems keep themselves.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Text, is_default};

/// What a set of counters describes. Two readings are compared subject by subject.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    /// The format that the counters came in, such as `lustre.job_stats`.
    pub source: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Text>,
    /// A server's device, a mount, a client such as `client.4137`, a brick or a disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
}

/// Which set is meant, where a source keeps two sets of the same counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    Cumulative,
    /// Counted since the last reading that reset the set.
    Interval,
}

impl Window {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cumulative => "cumulative",
            Self::Interval => "interval",
        }
    }
}

/// Pairs of name and value. Clones share storage, as a server's 100,000 jobs have the same labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Labels(Option<Arc<BTreeMap<Text, Text>>>);

impl Labels {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.as_ref()?.get(name).map(Text::as_str)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        Arc::make_mut(self.0.get_or_insert_default()).insert(name.into(), value.into());
    }

    pub fn without(&self, names: &[&str]) -> Self {
        self.iter().filter(|it| !names.contains(&it.0)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.0.iter().flat_map(|map| map.iter());
        pairs.map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let mut labels = Self::default();
        for (name, value) in pairs {
            labels.set(name, value);
        }
        labels
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let map = BTreeMap::deserialize(deserializer)?;
        Ok(Self((!map.is_empty()).then(|| Arc::new(map))))
    }
}

/// A number in a counter. Whole numbers stay exact up to 2^64.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Number {
    Whole(u64),
    Real(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(number) => number as f64,
            Self::Real(number) => number,
        }
    }

    /// The nearest whole number, if there is one in range.
    pub fn rounded(self) -> Option<u64> {
        match self {
            Self::Whole(number) => Some(number),
            Self::Real(number) => {
                ((0.0..u64::MAX as f64).contains(&number)).then(|| number.round() as u64)
            }
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(number) => number.fmt(f),
            Self::Real(number) => number.fmt(f),
        }
    }
}

/// What a gauge or a setting stands at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Number(Number),
    Text(Text),
}

impl Value {
    pub fn number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(_) => None,
        }
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(Number::Whole(number))
    }
}

/// One counter of a subject, as its source gave it. What the source does not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counter {
    pub name: Text,
    /// The unit of everything but `count`. Durations are in [`Counter::NS`], and sizes in
    /// [`Counter::BYTES`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// Where the source gives a rounded rate in place of a count: how far off `count` may be.
    #[serde(skip_serializing_if = "is_default")]
    pub count_error: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sum: Option<u64>,
    /// The sum of the squares, which gives the deviation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub squares: Option<f64>,
    /// Where the source gives a rounded mean in place of a sum: how far off `sum` may be.
    #[serde(skip_serializing_if = "is_default")]
    pub sum_error: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    /// Requests by size, as `[bytes, count]` in rising order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub histogram: Vec<[u64; 2]>,
}

impl Counter {
    pub const NS: &str = "ns";
    pub const BYTES: &str = "bytes";
    /// `count` is the tries and `sum` the hits, so the mean is the hit rate.
    pub const RATIO: &str = "ratio";

    pub fn new(name: &str, unit: Option<&str>) -> Self {
        Self {
            name: name.into(),
            unit: unit.map(Text::from),
            ..Self::default()
        }
    }

    pub fn gauge(name: &str, unit: Option<&str>, value: impl Into<Value>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::new(name, unit)
        }
    }

    /// Whether the counter grows with time, unlike a gauge or a setting.
    pub fn accumulates(&self) -> bool {
        self.count.is_some() || self.sum.is_some()
    }
}

/// A counter with its subject and derived figures: a row of `stats --format json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterRow {
    pub source: Text,
    pub host: Option<Text>,
    pub target: Option<Text>,
    pub job: Option<Text>,
    pub name: Text,
    pub unit: Option<Text>,
    pub count: Option<u64>,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub sum: Option<u64>,
    pub mean: Option<f64>,
    pub stdev: Option<f64>,
    pub value: Option<Value>,
    /// In a series: the wall time at which its bucket ends, since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// How much time the figures cover.
    pub length_ns: Option<u64>,
    pub per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
    /// In a [`Window`]: this operation's share of the latency of all the subject's operations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_share: Option<f64>,
    /// In place of `sum`, where it is not known whether latencies are in µs or ns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unitless_sum: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histogram: Vec<[u64; 2]>,
    /// How far off `count` may be. If `count` is `None`, the most that the count can be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub count_error: u64,
    /// How far off `sum` may be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sum_error: u64,
    /// When the counters last started from zero, by the source's own clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_start_ns: Option<u64>,
    /// When the counters were read, by the same clock. Some sources' clocks count from boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_read_ns: Option<u64>,
    #[serde(default)]
    pub labels: Labels,
}
