//! Text in aligned columns.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::grid::Grid;
use super::safe;

/// A longer cell pushes its own line out, rather than every line.
const WIDEST: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

/// A heading, and how to get the cell below it from an item. Cells may hold users' text.
pub struct Column<'a, T> {
    heading: &'a str,
    align: Align,
    cell: Box<dyn Fn(&T) -> String + 'a>,
    is_optional: bool,
}

impl<'a, T> Column<'a, T> {
    pub fn left(heading: &'a str, cell: impl Fn(&T) -> String + 'a) -> Self {
        Self {
            heading,
            align: Align::Left,
            cell: Box::new(cell),
            is_optional: false,
        }
    }

    pub fn right(heading: &'a str, cell: impl Fn(&T) -> String + 'a) -> Self {
        Self {
            align: Align::Right,
            ..Self::left(heading, cell)
        }
    }

    /// Leaves the column out if all its cells are empty.
    pub fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }
}

/// The cells alone, for a view that lays them out itself.
pub fn grid<T>(columns: &[Column<T>], items: &[T]) -> Grid {
    let mut grid = Grid {
        headings: Vec::new(),
        rows: vec![Vec::new(); items.len()],
    };
    for column in columns {
        let cells = items
            .iter()
            .map(|item| safe(&(column.cell)(item)).into_owned());
        let cells: Vec<_> = cells.collect();
        if !column.is_optional || cells.iter().any(|cell| !cell.is_empty()) {
            grid.headings
                .push((column.heading.to_owned(), column.align));
            grid.rows
                .iter_mut()
                .zip(cells)
                .for_each(|(row, cell)| row.push(cell));
        }
    }
    grid
}

pub fn write<T>(out: &mut dyn Write, columns: &[Column<T>], items: &[T]) -> io::Result<()> {
    let mut lines = vec![String::new(); items.len() + 1];
    for column in columns {
        let cells = items
            .iter()
            .map(|item| safe(&(column.cell)(item)).into_owned());
        let cells: Vec<_> = [column.heading.to_owned()]
            .into_iter()
            .chain(cells)
            .collect();
        if column.is_optional && cells[1..].iter().all(String::is_empty) {
            continue;
        }
        let width = cells
            .iter()
            .map(|cell| cell.width())
            .max()
            .unwrap_or(0)
            .min(WIDEST);
        for (line, cell) in lines.iter_mut().zip(&cells) {
            let cell = if cell.is_empty() { "-" } else { cell };
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            match column.align {
                Align::Left => line.extend([cell, &padding, "  "]),
                Align::Right => line.extend([&padding, cell, "  "]),
            }
        }
    }
    lines
        .iter()
        .try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}

/// Writes `text` in lines of at most 100 columns, after `lead` and then as far indented.
pub fn write_paragraph(out: &mut dyn Write, lead: &str, text: &str) -> io::Result<()> {
    let indent = lead.width();
    let mut column = indent;
    write!(out, "{lead}")?;
    for (index, word) in safe(text).split(' ').enumerate() {
        if index > 0 && column + 1 + word.width() > 100 {
            write!(out, "\n{:indent$}", "")?;
            column = indent;
        } else if index > 0 {
            write!(out, " ")?;
            column += 1;
        }
        write!(out, "{word}")?;
        column += word.width();
    }
    writeln!(out)
}
