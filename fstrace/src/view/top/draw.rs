//! Lays the screen out: a heading, the panes' names, a table, the gaps in the data, and keys.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Wrap};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::sheet::Sheet;
use super::{Pane, Top};
use crate::escape::safe;
use crate::units;
use crate::view::table::Align;
use crate::view::{gaps, label};

const HELP: &str = "\
1-8, Tab     Choose a pane
Up, Down     Choose a row; PgUp and PgDn move a page
Enter, Esc   Into a job, process, operation and histogram, and back
s, S, r      Sort by the next or the previous column; reverse
/            Show only the rows that hold a text
<, >         Scroll the columns
w            Take the figures over 1, 10 or 60 intervals
t            Split job_stats by target
Space        Pause and go on
Left, Right  One interval back or on; [ and ] move 60, Home and End all
q            Quit

WAIT  The time of the calls that ended. Blocked calls count in the order too.
ERR   Calls that failed. A name that does not exist is no error.
BLK   Calls that are still running, and have been for --slow or more.
Lost calls are of the whole node, since the start. Pane 8 tells what is
not traced, and why.";

/// Names are cut to make room for figures, but no further than this.
const NARROWEST: usize = 10;
/// The first column tells the rows apart.
const NARROWEST_FIRST: usize = 16;
const WIDEST: usize = 60;
/// These stand out unless they are zero.
const ALARMS: [&str; 3] = ["ERR", "BLK", "RESULT"];

impl Top {
    pub fn draw(&mut self, frame: &mut Frame) {
        let heights = [1, 1, 1, 0, 1, 1].map(|lines| match lines {
            0 => Constraint::Fill(1),
            lines => Constraint::Length(lines),
        });
        let [heading, tabs, title, body, gaps, keys] =
            Layout::vertical(heights).areas(frame.area());
        self.page = usize::from(body.height).saturating_sub(1).max(1);
        self.draw_heading(frame, heading);
        frame.render_widget(self.tabs(), tabs);
        frame.render_widget(self.gaps(), gaps);
        frame.render_widget(self.keys(), keys);
        let bold = Style::new().add_modifier(Modifier::BOLD);
        if self.shows_help {
            frame.render_widget(Line::styled("Keys", bold), title);
            return frame.render_widget(Paragraph::new(HELP), body);
        }
        let sheet = self.sheet();
        frame.render_widget(Line::styled(safe(&sheet.title), bold), title);
        let selected = sheet.selected(&self.place);
        let paragraphs =
            |lines: Vec<Line<'static>>| Paragraph::new(lines).wrap(Wrap { trim: true });
        if sheet.grid.rows.is_empty() {
            frame.render_widget(
                paragraphs(vec![Line::default(), sheet.if_empty.into()]),
                body,
            );
        } else if sheet.grid.headings.is_empty() {
            let rows = sheet.grid.rows.iter().skip(selected);
            let lines = rows.flat_map(|row| [Line::default(), row.concat().into()]);
            frame.render_widget(paragraphs(lines.collect()), body);
        } else {
            frame.render_widget(
                Paragraph::new(self.table(&sheet, selected, body.width.into())),
                body,
            );
        }
    }

    fn colour(&self, colour: Color) -> Style {
        match self.has_colour {
            true => Style::new().fg(colour),
            false => Style::new(),
        }
    }

    fn alarm(&self) -> Style {
        self.colour(Color::Red).add_modifier(Modifier::BOLD)
    }

    fn draw_heading(&self, frame: &mut Frame, area: Rect) {
        let state = match (self.is_paused, self.is_live) {
            _ if self.wants_more() => "reading",
            _ if self.has_ended && self.shown() + 1 >= self.history.count() => "end",
            (true, _) => "paused",
            (false, true) => "live",
            (false, false) => "playing",
        };
        let entries = self.entries(self.span);
        let length_ns = entries.iter().fold(0_u64, |sum, it| {
            sum.saturating_add(it.moment.interval.length_ns)
        });
        let time = self.entry().map(|entry| {
            let end_ns = crate::analysis::Span::of(&entry.moment.interval).end_ns;
            let end = units::time(end_ns, &self.zone, "%H:%M:%S");
            format!("{} until {end}", units::duration(length_ns))
        });
        let right = format!(" {} [{state}]", label::text(time));
        let mounts = self
            .entry()
            .into_iter()
            .flat_map(|entry| entry.moment.catalog.mounts());
        let mounts: Vec<_> = mounts
            .filter_map(|it| Some(format!("{} ({})", it.path.as_ref()?, it.fs)))
            .collect();
        let filters = [
            self.history.header.filters.clone(),
            self.history.query.filter.flags(),
        ];
        // The mounts that a filter chose are named anyway.
        let filters = filters
            .iter()
            .flatten()
            .filter(|it| !it.starts_with("--mount="));
        let filters: std::collections::BTreeSet<_> = filters.map(|it| format!("{it} ")).collect();
        let left = format!(
            " {}  {}{}",
            self.history.header.host,
            String::from_iter(filters),
            units::listed(&mounts, 2)
        );
        let room = usize::from(area.width).saturating_sub("fstrace".len() + right.width());
        let line = Line::from(vec![
            Span::styled(
                "fstrace",
                self.colour(Color::Cyan).add_modifier(Modifier::BOLD),
            ),
            fit(&safe(&left), room, Align::Left).into(),
            right.into(),
        ]);
        frame.render_widget(line, area);
    }

    fn tabs(&self) -> Line<'static> {
        let is_blocked = self
            .entry()
            .is_some_and(|it| !it.moment.interval.in_flight.is_empty());
        let shown = self.pane();
        let tab = |(number, (pane, name)): (usize, &(Pane, &str))| {
            let style = match *pane {
                pane if pane == shown => self.colour(Color::Cyan).add_modifier(Modifier::REVERSED),
                Pane::Blocked if is_blocked => self.colour(Color::Yellow),
                _ => Style::new(),
            };
            [
                Span::styled(format!("{} {name}", number + 1), style),
                " ".into(),
            ]
        };
        Pane::ALL.iter().enumerate().flat_map(tab).collect()
    }

    /// What is in no row.
    fn gaps(&self) -> Line<'static> {
        let Some(entry) = self.entry() else {
            return Line::default();
        };
        let report = &entry.moment.report;
        let untraced = report.not_traced.iter().map(|gap| match &gap.op {
            Some(op) => op.to_string(),
            None => format!("{} {}", gap.fs, gap.layer),
        });
        let mut untraced = Vec::from_iter(untraced.collect::<std::collections::BTreeSet<_>>());
        let mut others = gaps::other_layer_names(report);
        if report.captures.iter().all(|it| it.traced.is_empty())
            && entry.moment.interval.rows.is_empty()
        {
            (untraced, others) = (vec!["any call".into()], Vec::new());
        }
        let style = |is_fine| match is_fine {
            true => self.colour(Color::Green),
            false => self.alarm(),
        };
        let part = |text: String, is_fine| Span::styled(text + "   ", style(is_fine));
        let coverage = match untraced.is_empty() && !others.is_empty() {
            true => self.colour(Color::Yellow),
            false => style(untraced.is_empty()),
        };
        untraced.extend(others);
        let warnings = self.history.warnings.len() as u64;
        let names = if untraced.is_empty() {
            "nothing".into()
        } else {
            units::listed(&untraced, 2)
        };
        let mut parts = vec![
            part(
                format!("Lost: {}", units::count(entry.lost)),
                entry.lost == 0,
            ),
            Span::styled(format!("Not traced: {}   ", safe(&names)), coverage),
        ];
        if warnings > 0 {
            parts.push(part(
                format!("{} (8)", units::counted(warnings, "warning")),
                false,
            ));
        }
        parts.into()
    }

    fn keys(&self) -> Line<'static> {
        let filter = safe(&self.place.filter);
        match (self.is_typing, filter.is_empty()) {
            (true, _) => format!("Filter: {filter}_").into(),
            (false, false) => format!("Filter: {filter}   (Esc clears it)").into(),
            (false, true) => Line::styled(
                "? help  Enter open  Esc back  s sort  / filter  w widen  ←→ time  q quit",
                Style::new().add_modifier(Modifier::DIM),
            ),
        }
    }

    fn table(&self, sheet: &Sheet, selected: usize, room: usize) -> Vec<Line<'static>> {
        let first = selected / self.page * self.page;
        let rows = &sheet.grid.rows[first..sheet.grid.rows.len().min(first + self.page)];
        let order = &self.place.order;
        let headings = sheet.grid.headings.iter().map(|(heading, _)| {
            match (order.heading.as_ref() == Some(heading), order.is_reversed) {
                (false, _) => heading.clone(),
                (true, false) => format!("{heading}▼"),
                (true, true) => format!("{heading}▲"),
            }
        });
        let headings: Vec<_> = headings.collect();
        let columns = (0..headings.len()).filter(|at| *at == 0 || *at > self.place.shift);
        let columns = columns.map(|at| {
            let widths = rows.iter().chain([&headings]).map(|row| row[at].width());
            Slot {
                at,
                align: sheet.grid.headings[at].1,
                width: widths.max().unwrap_or(0).min(WIDEST),
            }
        });
        let columns: Vec<_> = columns.collect();
        let (slots, gap) = fitted(columns.clone(), room.saturating_sub(1));
        let line = |row: &[String], is_plain: bool, end: &'static str| -> Line {
            let mut spans = Vec::new();
            for slot in &slots {
                let cell = if row[slot.at].is_empty() {
                    "-"
                } else {
                    &row[slot.at]
                };
                let style = match sheet.grid.headings[slot.at].0.as_str() {
                    _ if is_plain || ["-", "0"].contains(&cell) => Style::new(),
                    "DISTRIBUTION" => self.colour(Color::Cyan),
                    heading if ALARMS.contains(&heading) => self.alarm(),
                    _ => Style::new(),
                };
                spans.push(" ".repeat(if spans.is_empty() { 0 } else { gap }).into());
                spans.push(Span::styled(fit(cell, slot.width, slot.align), style));
            }
            let used: usize = spans.iter().map(Span::width).sum();
            spans.push(fit(end, room.saturating_sub(used), Align::Right).into());
            spans.into()
        };
        let more = if slots.len() < columns.len() { ">" } else { "" };
        let heading = self.colour(Color::Cyan).add_modifier(Modifier::BOLD);
        let mut lines = vec![line(&headings, true, more).style(heading)];
        let has_cursor = !sheet.links.is_empty() || sheet.grid.rows.len() > self.page;
        for (at, row) in (first..).zip(rows) {
            lines.push(match has_cursor && at == selected {
                true => line(row, true, "").style(Modifier::REVERSED),
                false => line(row, false, ""),
            });
        }
        lines
    }
}

#[derive(Clone)]
struct Slot {
    at: usize,
    align: Align,
    width: usize,
}

/// The columns that fit, and the gap between them. Figures are left out rather than cut.
fn fitted(mut slots: Vec<Slot>, room: usize) -> (Vec<Slot>, usize) {
    let least = |slot: &Slot| match slot.align {
        Align::Left if slot.at == 0 => slot.width.min(NARROWEST_FIRST),
        Align::Left => slot.width.min(NARROWEST),
        Align::Right => slot.width,
    };
    let needed = |slots: &[Slot], width: &dyn Fn(&Slot) -> usize, gap: usize| {
        slots.iter().map(width).sum::<usize>() + gap * slots.len().saturating_sub(1)
    };
    if needed(&slots, &|slot| slot.width, 2) <= room {
        return (slots, 2);
    }
    while slots.len() > 1 && needed(&slots, &least, 1) > room {
        slots.pop();
    }
    while needed(&slots, &|slot| slot.width, 1) > room {
        let names = slots.iter_mut().filter(|slot| slot.width > least(slot));
        match names.max_by_key(|slot| slot.width) {
            Some(widest) => widest.width -= 1,
            None => break,
        }
    }
    (slots, 1)
}

/// Pads `text` to `width`, or cuts out its middle, as names and paths differ most at their ends.
fn fit(text: &str, width: usize, align: Align) -> String {
    fn take(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        let fits = |it: &char| {
            room.checked_sub(it.width().unwrap_or(0))
                .map(|left| room = left)
                .is_some()
        };
        characters.take_while(fits).collect()
    }
    // A list loses whole items, so that no figure stands beside another's name.
    let shorter = text
        .rmatch_indices(", ")
        .map(|(end, _)| format!("{}, …", &text[..end]));
    let mut shorter = shorter.filter(|list| list.width() <= width);
    let text = match width.checked_sub(1) {
        _ if text.width() <= width => text.to_owned(),
        None => String::new(),
        _ if let Some(list) = shorter.next() => list,
        Some(room) if text.starts_with('█') => take(text.chars(), room + 1).into_iter().collect(),
        Some(room) => {
            let (head, tail) = (
                take(text.chars(), room / 2),
                take(text.chars().rev(), room - room / 2),
            );
            head.into_iter()
                .chain(['…'])
                .chain(tail.into_iter().rev())
                .collect()
        }
    };
    let padding = " ".repeat(width.saturating_sub(text.width()));
    match align {
        Align::Left => text + &padding,
        Align::Right => padding + &text,
    }
}
