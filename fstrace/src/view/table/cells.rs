//! Takes columns and items, and gives a table of values that a view can sort and filter.

use super::{Align, CellValue, Columns, Heading};

#[derive(Default)]
pub struct CellTable {
    pub headings: Vec<Heading>,
    pub rows: Vec<TableRow>,
}

pub struct TableRow {
    /// The index of the item that the row was made from, which sorting does not change.
    pub item: usize,
    pub cells: Vec<CellValue>,
}

impl<T> Columns<'_, T> {
    pub fn table(&self, items: &[T]) -> CellTable {
        let row = |item| TableRow {
            item,
            cells: Vec::new(),
        };
        let mut rows: Vec<_> = (0..items.len()).map(row).collect();
        let mut headings = Vec::new();
        for column in &self.0 {
            let cells: Vec<_> = items.iter().map(&column.cell).collect();
            if !column.is_optional || cells.iter().any(|cell| *cell != CellValue::Empty) {
                headings.push(column.heading.clone());
                (rows.iter_mut().zip(cells)).for_each(|(row, cell)| row.cells.push(cell));
            }
        }
        CellTable { headings, rows }
    }
}

impl CellTable {
    pub fn column(&self, name: &str) -> Option<usize> {
        self.headings.iter().position(|it| it.name == name)
    }

    /// Keeps the rows that show `text`, ignoring case.
    pub fn filter(&mut self, text: &str) {
        let text = text.to_lowercase();
        let shows = |cell: &CellValue| cell.text().to_lowercase().contains(&text);
        self.rows.retain(|row| row.cells.iter().any(shows));
    }

    pub fn sort(&mut self, column: usize) {
        let order = match self.headings[column].align {
            Align::Left => CellValue::cmp_names,
            Align::Right => CellValue::cmp_amounts,
        };
        (self.rows).sort_by(|a, b| order(&a.cells[column], &b.cells[column]));
    }
}
