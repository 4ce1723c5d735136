//! Tables. [`Columns`] say how to get each [`CellValue`] from an item. They either write the items
//! as aligned text or CSV, or give a [`CellTable`] for `top` and the page to sort and lay out.

mod aligned;
mod cell;
mod cells;
mod csv;
#[cfg(test)]
mod tests;
mod width;

pub use self::aligned::write_long;
pub use self::cell::CellValue;
pub use self::cells::{CellTable, TableRow};
pub use self::width::{FittedColumn, fit, fit_columns, fit_to_terminal, terminal_width};
use super::label;
use crate::analysis::{By, GroupKey};

/// The widest that a column of text gets. A longer cell shifts the rest of its own line only.
const WIDEST: usize = 48;
const WIDEST_PATHS: usize = 120;

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Align {
    /// Names, which may be cut short where there is no room.
    Left,
    /// Figures, which are never cut short.
    Right,
}

/// How a column's cells stand out on a screen with colours.
#[derive(Clone, Copy, PartialEq)]
pub enum Accent {
    /// Anything but zero is trouble.
    Alarm,
    /// The cells are the bars of a histogram.
    Bars,
}

#[derive(Clone)]
pub struct Heading {
    pub name: String,
    pub align: Align,
    pub accent: Option<Accent>,
}

struct Column<'a, T> {
    heading: Heading,
    is_optional: bool,
    /// The higher, the sooner it is left out of a narrow terminal.
    dispensability: u8,
    widest: usize,
    cell: Box<dyn Fn(&T) -> CellValue + 'a>,
}

/// The columns of a table of `T`. Each method adds a column, or qualifies the one added last.
pub struct Columns<'a, T>(Vec<Column<'a, T>>);

impl<'a, T: 'a> Columns<'a, T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Begins with a column for each of the keys `by`.
    pub fn keyed(by: &[By], key: fn(&T) -> &GroupKey) -> Self {
        by.iter().fold(Self::new(), |columns, &by| {
            let columns = columns.left(label::heading(by), move |it| label::part(key(it), by));
            match by {
                By::File | By::Dir => columns.change_last(|last| last.widest = WIDEST_PATHS),
                _ => columns,
            }
        })
    }

    pub fn left<V: Into<CellValue>>(mut self, name: &str, cell: impl Fn(&T) -> V + 'a) -> Self {
        self.0.push(Column {
            heading: Heading {
                name: name.to_owned(),
                align: Align::Left,
                accent: None,
            },
            is_optional: false,
            dispensability: 0,
            widest: WIDEST,
            cell: Box::new(move |item| cell(item).into()),
        });
        self
    }

    pub fn right<V: Into<CellValue>>(self, name: &str, cell: impl Fn(&T) -> V + 'a) -> Self {
        (self.left(name, cell)).change_last(|last| last.heading.align = Align::Right)
    }

    /// Leaves the column out if all its cells are empty.
    pub fn optional(self) -> Self {
        self.change_last(|last| last.is_optional = true)
    }

    /// Lets a narrow terminal leave the column out before those of a lower `rank`, from 1.
    pub fn dispensable(self, rank: u8) -> Self {
        self.change_last(|last| last.dispensability = rank)
    }

    /// Makes every column so far optional.
    pub fn all_optional(mut self) -> Self {
        self.0.iter_mut().for_each(|it| it.is_optional = true);
        self
    }

    pub fn accent(self, accent: Accent) -> Self {
        self.change_last(|last| last.heading.accent = Some(accent))
    }

    pub fn only_if(mut self, is_wanted: bool) -> Self {
        if !is_wanted {
            self.0.pop();
        }
        self
    }

    fn change_last(mut self, change: impl FnOnce(&mut Column<'a, T>)) -> Self {
        if let Some(last) = self.0.last_mut() {
            change(last);
        }
        self
    }
}

/// Whether the items differ in `part`, so that it is worth a column.
pub fn varies<T, P: PartialEq>(items: &[T], part: impl Fn(&T) -> P) -> bool {
    items.iter().any(|item| part(item) != part(&items[0]))
}
