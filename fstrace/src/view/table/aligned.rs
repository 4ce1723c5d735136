//! Writes items as text in aligned columns.

use std::borrow::Borrow;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{
    Align, CellValue, Column, Columns, FittedColumn, WIDEST_PATHS, fit, fit_columns, terminal_width,
};
use crate::units;
use crate::view::paragraph::write_paragraph;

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
    columns().write_lines(out, &widths, terminal_width(), items())
}

impl<T> Columns<'_, T> {
    pub fn write(&self, out: &mut dyn Write, items: &[T]) -> io::Result<()> {
        self.write_within(out, items, terminal_width())
    }

    pub(super) fn write_within(
        &self,
        out: &mut dyn Write,
        items: &[T],
        room: Option<usize>,
    ) -> io::Result<()> {
        self.write_lines(out, &self.widths(items), room, items)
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
            let width = column.heading.name.width().max(widest);
            // In a terminal a longer cell would be cut, and not shift its line.
            let width = if terminal_width().is_some() {
                width
            } else {
                width.min(column.widest)
            };
            (widest > 0 || !column.is_optional).then_some(width)
        };
        self.0.iter().zip(widest).map(width).collect()
    }

    fn write_lines(
        &self,
        out: &mut dyn Write,
        widths: &[Option<usize>],
        room: Option<usize>,
        items: impl IntoIterator<Item: Borrow<T>>,
    ) -> io::Result<()> {
        let shown = || {
            widths
                .iter()
                .enumerate()
                .filter_map(|(at, width)| Some((at, (*width)?)))
        };
        // A path is no use unless its last name can be read.
        let fitted = |(at, width): (usize, usize)| {
            let column = FittedColumn::new(at, width, self.0[at].heading.align);
            column.at_least(if self.0[at].is_of_paths() { 24 } else { 0 })
        };
        let mut columns = Vec::from_iter(shown().map(fitted));
        // A figure makes way before a name does.
        let dispensability = |at: usize| {
            2 * self.0[at].dispensability + u8::from(self.0[at].heading.align == Align::Right)
        };
        let gap = room.map_or(2, |room| fit_columns(&mut columns, room, dispensability));
        let mut line = String::new();
        let mut write_line = |cell_of: &dyn Fn(&Column<T>) -> CellValue| {
            line.clear();
            for FittedColumn { index, width, .. } in &columns {
                let (cell, align) = (cell_of(&self.0[*index]), self.0[*index].heading.align);
                match room {
                    Some(_) => line += &fit(&cell.text_or_dash(), *width, align),
                    None => align.pad(&mut line, &cell.text_or_dash(), *width),
                }
                line.extend(std::iter::repeat_n(' ', gap));
            }
            writeln!(out, "{}", line.trim_end())
        };
        write_line(&|column| column.heading.name.clone().into())?;
        (items.into_iter())
            .try_for_each(|item| write_line(&|column| (column.cell)(item.borrow())))?;
        let dropped = shown().filter(|(at, _)| columns.iter().all(|it| it.index != *at));
        match &Vec::from_iter(dropped.map(|(at, _)| self.0[at].heading.name.as_str()))[..] {
            [] => Ok(()),
            names => write_paragraph(
                out,
                "",
                &format!(
                    "(No room for {}; `| cat` shows all.)",
                    units::joined(names, "or")
                ),
            ),
        }
    }
}

impl<T> Column<'_, T> {
    fn is_of_paths(&self) -> bool {
        self.widest == WIDEST_PATHS || self.heading.name == "PATH"
    }
}
