//! Text in aligned columns.

use std::borrow::Borrow;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::grid::Grid;
use crate::escape::safe;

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
    write_lines(out, columns, &widths(columns, items), items)
}

/// For more items than should be held at once. They are made twice, to be measured and to be
/// written, and so are the columns, as one may remember the item before.
pub fn write_long<'a, T, Items: Iterator<Item: Borrow<T>>>(
    out: &mut dyn Write,
    columns: impl Fn() -> Vec<Column<'a, T>>,
    items: impl Fn() -> Items,
) -> io::Result<()> {
    write_lines(out, &columns(), &widths(&columns(), items()), items())
}

/// Nothing for a column that is left out.
fn widths<T>(
    columns: &[Column<T>],
    items: impl IntoIterator<Item: Borrow<T>>,
) -> Vec<Option<usize>> {
    let mut widest = vec![0; columns.len()];
    for item in items {
        for (column, widest) in columns.iter().zip(&mut widest) {
            *widest = safe(&(column.cell)(item.borrow())).width().max(*widest);
        }
    }
    let width = |(column, widest): (&Column<T>, usize)| {
        (widest > 0 || !column.is_optional).then(|| column.heading.width().max(widest).min(WIDEST))
    };
    columns.iter().zip(widest).map(width).collect()
}

fn write_lines<T>(
    out: &mut dyn Write,
    columns: &[Column<T>],
    widths: &[Option<usize>],
    items: impl IntoIterator<Item: Borrow<T>>,
) -> io::Result<()> {
    let mut line = String::new();
    let mut write_line = |cell_of: &dyn Fn(&Column<T>) -> String| {
        line.clear();
        for (column, width) in columns.iter().zip(widths) {
            let Some(width) = width else { continue };
            let cell = cell_of(column);
            let cell = safe(if cell.is_empty() { "-" } else { &cell });
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(match column.align {
                Align::Left => [&*cell, &padding, "  "],
                Align::Right => [&padding, &*cell, "  "],
            });
        }
        writeln!(out, "{}", line.trim_end())
    };
    write_line(&|column| column.heading.to_owned())?;
    (items.into_iter()).try_for_each(|item| write_line(&|column| (column.cell)(item.borrow())))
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
