//! The value in a table's cell. It keeps its number for sorting, and becomes text only when shown.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::escape::safe;
use crate::model::Text;
use crate::units;

#[derive(Clone, Debug, PartialEq)]
pub enum CellValue {
    Empty,
    /// May be users' own text.
    Text(String),
    Count(u64),
    /// In bytes.
    Size(u64),
    /// In nanoseconds.
    Duration(u64),
    /// So many a second, or another number that need not be whole.
    Rate(f64),
    /// A fraction of 1.
    Share(f64),
    /// An amount with a wording of its own, such as `>=2.00 ms` or `3 EIO, 1 EPERM`.
    Worded(f64, String),
}

impl CellValue {
    /// The cell as text, escaped and so safe to show.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Empty => "".into(),
            Self::Text(text) | Self::Worded(_, text) => safe(text),
            Self::Count(count) => units::count(*count).into(),
            Self::Size(bytes) => units::size(*bytes).into(),
            Self::Duration(ns) => units::duration(*ns).into(),
            Self::Rate(rate) => units::rate(*rate).into(),
            Self::Share(share) => units::percent(*share).into(),
        }
    }

    /// The text, or `-` for an empty cell, where a blank would make `awk` misread the next column.
    pub fn text_or_dash(&self) -> Cow<'_, str> {
        match self {
            Self::Empty => "-".into(),
            value => value.text(),
        }
    }

    pub fn amount(&self) -> Option<f64> {
        match *self {
            Self::Empty | Self::Text(_) => None,
            Self::Count(whole) | Self::Size(whole) | Self::Duration(whole) => Some(whole as f64),
            Self::Rate(real) | Self::Share(real) | Self::Worded(real, _) => Some(real),
        }
    }

    /// The greatest amount first, and cells without one last.
    pub fn cmp_amounts(&self, other: &Self) -> Ordering {
        let amount = |cell: &Self| cell.amount().unwrap_or(f64::MIN);
        amount(other).total_cmp(&amount(self))
    }

    /// Orders names alphabetically. Names that are numbers, such as job ids, follow by their value.
    pub fn cmp_names(&self, other: &Self) -> Ordering {
        let (one, other) = (self.text(), other.text());
        (one.parse::<u64>().ok(), &one).cmp(&(other.parse().ok(), &other))
    }
}

impl From<String> for CellValue {
    fn from(text: String) -> Self {
        match text.is_empty() {
            true => Self::Empty,
            false => Self::Text(text),
        }
    }
}

impl From<Text> for CellValue {
    fn from(text: Text) -> Self {
        text.into_string().into()
    }
}

impl<T: Into<CellValue>> From<Option<T>> for CellValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}
