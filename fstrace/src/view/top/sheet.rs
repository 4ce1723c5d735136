//! A sheet: the contents of one pane, sorted and filtered as the user asks.

use crate::analysis::GroupKey;
use crate::view::table::CellTable;

pub struct Sheet {
    pub title: String,
    /// Without headings, each row is a paragraph.
    pub table: CellTable,
    /// For each item of the table, what Enter leads into. Empty if it leads nowhere.
    pub links: Vec<GroupKey>,
    /// The text to show if there are no rows.
    pub if_empty: String,
}

/// How the user has arranged one table.
#[derive(Default)]
pub struct Arrangement {
    pub row: usize,
    /// Once a row is chosen, the selection follows it as the order changes.
    pub chosen: Option<GroupKey>,
    /// A column's heading, or `None` for the table's own order.
    pub sorted_by: Option<String>,
    pub is_reversed: bool,
    pub filter: String,
    /// How many columns are scrolled out to the left.
    pub shift: usize,
}

impl Sheet {
    pub fn new(title: impl Into<String>, table: CellTable, if_empty: &str) -> Self {
        Self {
            title: title.into(),
            table,
            links: Vec::new(),
            if_empty: if_empty.to_owned(),
        }
    }

    pub fn arranged(mut self, arrangement: &Arrangement) -> Self {
        if !arrangement.filter.is_empty() && !self.table.rows.is_empty() {
            self.table.filter(&arrangement.filter);
            self.if_empty = "No row matches the filter; Esc clears it.".to_owned();
        }
        if let Some(column) = self.sorted_column(arrangement) {
            self.table.sort(column);
        }
        if arrangement.is_reversed {
            self.table.rows.reverse();
        }
        self
    }

    pub fn sorted_column(&self, arrangement: &Arrangement) -> Option<usize> {
        self.table.column(arrangement.sorted_by.as_ref()?)
    }

    pub fn link(&self, row: usize) -> Option<&GroupKey> {
        self.links.get(self.table.rows.get(row)?.item)
    }

    pub fn last_row(&self) -> usize {
        self.table.rows.len().saturating_sub(1)
    }

    pub fn selected(&self, arrangement: &Arrangement) -> usize {
        let find = |key| (0..=self.last_row()).find(|row| self.link(*row) == Some(key));
        let chosen = arrangement.chosen.as_ref().and_then(find);
        chosen.unwrap_or(arrangement.row.min(self.last_row()))
    }
}
