//! Takes a page of a sheet's rows, and gives the lines that fit the width of the screen.

use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Top;
use super::sheet::Sheet;
use crate::view::table::{Accent, Align, CellValue};

/// Names are cut to make room for figures, but no further than this.
const NARROWEST: usize = 10;
/// The first column keeps more, as it tells the rows apart.
const NARROWEST_FIRST: usize = 16;
const WIDEST: usize = 60;

struct ScreenColumn {
    /// The column's index in the table.
    index: usize,
    width: usize,
    least_width: usize,
}

impl Top {
    pub(super) fn table(&self, sheet: &Sheet, selected: usize, room: usize) -> Vec<Line<'static>> {
        let (table, arrangement) = (&sheet.table, &self.arrangement);
        let first = selected / self.page * self.page;
        let rows = table.rows.iter().enumerate().skip(first).take(self.page);
        let names = table.headings.iter().map(|heading| {
            let is_sorted = arrangement.sorted_by.as_ref() == Some(&heading.name);
            let arrow = if arrangement.is_reversed {
                "▲"
            } else {
                "▼"
            };
            CellValue::from(heading.name.clone() + if is_sorted { arrow } else { "" })
        });
        let names: Vec<_> = names.collect();
        let column = |index: usize| {
            let cells = rows.clone().map(|(_, row)| &row.cells).chain([&names]);
            let widths = cells.map(|cells| cells[index].text().width());
            let width = widths.fold(0, usize::max).min(WIDEST);
            let least_width = match table.headings[index].align {
                Align::Left if index == 0 => width.min(NARROWEST_FIRST),
                Align::Left => width.min(NARROWEST),
                Align::Right => width,
            };
            ScreenColumn {
                index,
                width,
                least_width,
            }
        };
        let unscrolled = (0..names.len()).filter(|at| *at == 0 || *at > arrangement.shift);
        let mut columns: Vec<_> = unscrolled.clone().map(column).collect();
        let gap = " ".repeat(fit_columns(&mut columns, room.saturating_sub(1)));
        let line = |cells: &[CellValue], is_plain: bool, end: &str| {
            let mut line = Line::default();
            for column in &columns {
                let (heading, cell) = (&table.headings[column.index], &cells[column.index]);
                let is_nil = matches!(cell, CellValue::Empty | CellValue::Count(0));
                let style = match heading.accent.filter(|_| !is_plain && !is_nil) {
                    Some(Accent::Bars) => self.colour(Color::Cyan),
                    Some(Accent::Alarm) => self.alarm(),
                    None => Style::new(),
                };
                if column.index > 0 {
                    line.push_span(gap.clone());
                }
                let text = fit(&cell.text_or_dash(), column.width, heading.align);
                line.push_span(Span::styled(text, style));
            }
            line.push_span(fit(end, room.saturating_sub(line.width()), Align::Right));
            line
        };
        let more = if columns.len() < unscrolled.count() {
            ">"
        } else {
            ""
        };
        let mut lines = vec![line(&names, true, more).style(self.colour(Color::Cyan).bold())];
        let has_cursor = !sheet.links.is_empty() || table.rows.len() > self.page;
        lines.extend(rows.map(|(at, row)| match has_cursor && at == selected {
            true => line(&row.cells, true, "").style(Style::new().reversed()),
            false => line(&row.cells, false, ""),
        }));
        lines
    }
}

/// Narrows and drops columns until they fit, and gives the gap to leave between them.
fn fit_columns(columns: &mut Vec<ScreenColumn>, room: usize) -> usize {
    let needed = |columns: &[ScreenColumn], width: fn(&ScreenColumn) -> usize, gap: usize| {
        columns.iter().map(width).sum::<usize>() + gap * columns.len().saturating_sub(1)
    };
    if needed(columns, |it| it.width, 2) <= room {
        return 2;
    }
    while columns.len() > 1 && needed(columns, |it| it.least_width, 1) > room {
        columns.pop();
    }
    while needed(columns, |it| it.width, 1) > room {
        let names = columns.iter_mut().filter(|it| it.width > it.least_width);
        match names.max_by_key(|it| it.width) {
            Some(widest) => widest.width -= 1,
            None => break,
        }
    }
    1
}

/// Pads or shortens `text` to `width`.
pub fn fit(text: &str, width: usize, align: Align) -> String {
    let mut fitted = String::new();
    match width {
        _ if text.width() <= width => align.pad(&mut fitted, text, width),
        0 => {}
        _ => align.pad(&mut fitted, &shorten(text, width), width),
    }
    fitted
}

/// Cuts out the middle, as names and paths differ most at their ends.
fn shorten(text: &str, width: usize) -> String {
    // A list loses whole items, so that no figure stands beside another's name.
    let mut lists = (text.rmatch_indices(", ")).map(|(end, _)| format!("{}, …", &text[..end]));
    if let Some(list) = lists.find(|list| list.width() <= width) {
        return list;
    }
    // A histogram's bar only gets shorter.
    if text.starts_with('█') {
        return take(text.chars(), width);
    }
    let head = take(text.chars(), (width - 1) / 2);
    let tail = take(text.chars().rev(), width / 2);
    head.chars()
        .chain(['…'])
        .chain(tail.chars().rev())
        .collect()
}

fn take(characters: impl Iterator<Item = char>, room: usize) -> String {
    let mut used = 0;
    let fits = |it: &char| {
        used += it.width().unwrap_or(0);
        used <= room
    };
    characters.take_while(fits).collect()
}
