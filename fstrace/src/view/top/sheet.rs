//! The contents of a pane, and their sorting and filtering.

use super::Place;
use crate::analysis::Key;
use crate::view::grid::{Grid, magnitude};
use crate::view::table::Align;

#[derive(Default)]
pub struct Sheet {
    pub title: String,
    /// Without headings, each row is a paragraph.
    pub grid: Grid,
    /// For each row, what Enter leads into; or none at all.
    pub links: Vec<Key>,
    /// Said in place of no rows.
    pub if_empty: String,
}

#[derive(Default)]
pub struct Order {
    /// None: the table's own order.
    pub heading: Option<String>,
    pub is_reversed: bool,
}

impl Sheet {
    pub fn arranged(mut self, place: &Place) -> Self {
        let (rows, wanted) = (&self.grid.rows, place.filter.to_lowercase());
        let matches = |at: &usize| {
            rows[*at]
                .iter()
                .any(|cell| cell.to_lowercase().contains(&wanted))
        };
        let mut kept: Vec<_> = (0..rows.len()).filter(matches).collect();
        if kept.len() < rows.len() {
            self.if_empty = "No row matches the filter; Esc clears it.".to_owned();
        }
        let mut headings = self.grid.headings.iter().enumerate();
        match headings.find(|(_, it)| Some(&it.0) == place.order.heading.as_ref()) {
            Some((column, (_, Align::Right))) => {
                let amount = |row: &Vec<String>| magnitude(&row[column]).unwrap_or(f64::MIN);
                let amounts: Vec<_> = rows.iter().map(amount).collect();
                kept.sort_by(|a, b| amounts[*b].total_cmp(&amounts[*a]));
            }
            Some((column, (_, Align::Left))) => {
                kept.sort_by_key(|at| (rows[*at][column].parse::<u64>().ok(), &rows[*at][column]));
            }
            None => {}
        }
        if place.order.is_reversed {
            kept.reverse();
        }
        self.links = kept
            .iter()
            .filter_map(|at| self.links.get(*at).cloned())
            .collect();
        let rows = kept
            .iter()
            .map(|at| std::mem::take(&mut self.grid.rows[*at]));
        self.grid.rows = rows.collect();
        self
    }

    pub fn selected(&self, place: &Place) -> usize {
        let chosen = self
            .links
            .iter()
            .position(|key| Some(key) == place.chosen.as_ref());
        chosen.unwrap_or(place.row.min(self.grid.rows.len().saturating_sub(1)))
    }
}
