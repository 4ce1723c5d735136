//! Writes items as text in aligned columns.

use std::borrow::Borrow;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{Align, CellValue, Column, Columns};

impl Align {
    /// Appends `text` to `line`, with the spaces that make it `width` wide.
    pub fn pad(self, line: &mut String, text: &str, width: usize) {
        let padding = " ".repeat(width.saturating_sub(text.width()));
        line.extend(match self {
            Self::Left => [text, &padding],
            Self::Right => [&padding, text],
        });
    }
}

/// Writes a table whose items are too many to hold at once. `items` is called twice, to measure and
/// to write. So is `columns`, as a column may remember the previous item.
pub fn write_long<'a, T, Items: Iterator<Item: Borrow<T>>>(
    out: &mut dyn Write,
    columns: impl Fn() -> Columns<'a, T>,
    items: impl Fn() -> Items,
) -> io::Result<()> {
    let widths = columns().widths(items());
    columns().write_lines(out, &widths, items())
}

impl<T> Columns<'_, T> {
    pub fn write(&self, out: &mut dyn Write, items: &[T]) -> io::Result<()> {
        self.write_lines(out, &self.widths(items), items)
    }

    /// Each column's width, or `None` for a column that is left out.
    fn widths(&self, items: impl IntoIterator<Item: Borrow<T>>) -> Vec<Option<usize>> {
        let mut widest = vec![0; self.0.len()];
        for item in items {
            for (column, widest) in self.0.iter().zip(&mut widest) {
                *widest = (column.cell)(item.borrow()).text().width().max(*widest);
            }
        }
        let width = |(column, widest): (&Column<T>, usize)| {
            let width = column.heading.name.width().max(widest).min(column.widest);
            (widest > 0 || !column.is_optional).then_some(width)
        };
        self.0.iter().zip(widest).map(width).collect()
    }

    fn write_lines(
        &self,
        out: &mut dyn Write,
        widths: &[Option<usize>],
        items: impl IntoIterator<Item: Borrow<T>>,
    ) -> io::Result<()> {
        let mut line = String::new();
        let mut write_line = |cell_of: &dyn Fn(&Column<T>) -> CellValue| {
            line.clear();
            for (column, width) in self.0.iter().zip(widths) {
                let Some(width) = *width else { continue };
                let cell = cell_of(column);
                (column.heading.align).pad(&mut line, &cell.text_or_dash(), width);
                line.push_str("  ");
            }
            writeln!(out, "{}", line.trim_end())
        };
        write_line(&|column| column.heading.name.clone().into())?;
        (items.into_iter()).try_for_each(|item| write_line(&|column| (column.cell)(item.borrow())))
    }
}
