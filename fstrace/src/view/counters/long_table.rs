//! A table of more rows than should be held at once. They are made twice: to measure the columns,
//! and to write them.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::model::CounterRow;
use crate::view::{safe, table::Align};

/// A longer cell pushes its own line out, as in every table.
const WIDEST: usize = 48;

type Cell<'a> = dyn Fn(&CounterRow) -> Option<String> + 'a;

/// A column, which is left out if all its cells are empty.
pub struct Field<'a> {
    pub heading: &'static str,
    pub align: Align,
    pub cell: Box<Cell<'a>>,
}

impl<'a> Field<'a> {
    pub fn left(heading: &'static str, cell: impl Fn(&CounterRow) -> Option<String> + 'a) -> Self {
        Self {
            heading,
            align: Align::Left,
            cell: Box::new(cell),
        }
    }

    pub fn right(heading: &'static str, cell: impl Fn(&CounterRow) -> Option<String> + 'a) -> Self {
        Self {
            align: Align::Right,
            ..Self::left(heading, cell)
        }
    }
}

/// `fields` are made for each pass, as one may remember the row before.
pub fn write<'a, Rows: Iterator<Item = CounterRow>>(
    out: &mut dyn Write,
    fields: impl Fn() -> Vec<Field<'a>>,
    rows: impl Fn() -> Rows,
) -> io::Result<()> {
    let measured = fields();
    let mut widths = vec![0; measured.len()];
    for row in rows() {
        for (field, width) in measured.iter().zip(&mut widths) {
            *width = (field.cell)(&row)
                .map_or(0, |cell| safe(&cell).width())
                .max(*width);
        }
    }
    let mut shown: Vec<_> = fields().into_iter().zip(widths).collect();
    shown.retain(|(_, width)| *width > 0);
    let mut line = String::new();
    let mut write_line = |cell: &dyn Fn(&Field) -> Option<String>| {
        line.clear();
        for (field, width) in &shown {
            let cell = cell(field).filter(|cell| !cell.is_empty());
            let cell = safe(cell.as_deref().unwrap_or("-"));
            let width = field.heading.len().max(*width).min(WIDEST);
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(match field.align {
                Align::Left => [&*cell, &padding, "  "],
                Align::Right => [&padding, &*cell, "  "],
            });
        }
        writeln!(out, "{}", line.trim_end())
    };
    write_line(&|field| Some(field.heading.into()))?;
    rows().try_for_each(|row| write_line(&|field| (field.cell)(&row)))
}
