//! Takes a page of a sheet's rows, and gives the lines that fit the width of the screen.

use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Top;
use super::sheet::Sheet;
use crate::view::table::{Accent, Align, CellValue, FittedColumn, fit, fit_columns};

const WIDEST: usize = 60;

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
            FittedColumn::new(index, width, table.headings[index].align)
        };
        let unscrolled = (0..names.len()).filter(|at| *at == 0 || *at > arrangement.shift);
        let mut columns: Vec<_> = unscrolled.clone().map(column).collect();
        let gap = " ".repeat(fit_columns(&mut columns, room.saturating_sub(1), |_| 0));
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
