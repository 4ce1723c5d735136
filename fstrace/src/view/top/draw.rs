//! Lays the screen out: a heading, the panes' names, a table, the gaps in the data, and keys.

use std::collections::BTreeSet;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

use super::sheet::Sheet;

use super::{Pane, Prompt, Top};
use crate::analysis::HistoryEntry;
use crate::escape::safe;
use crate::model::sum;
use crate::units;
use crate::view::table::{Align, fit};
use crate::view::{gaps, label};

const HELP: &str = "\
1-9, Tab     Choose a pane
Up, Down     Choose a row; PgUp and PgDn move a page
Enter, Esc   Into a job, process, operation, directory or file, and back
s, S, r      Sort by the next or the previous column; reverse
/            Show only the rows that hold a text
<, >         Scroll the columns
w            Take the figures over 1, 10 or 60 intervals
t            Split job_stats by target
Space        Pause and go on
Left, Right  One interval back or on; [ and ] move 60, Home and End all
g            Go to a time, such as 10:15 or yesterday 9:00
q            Quit

WAIT  The time of the calls that ended. Blocked calls count in the order too.
ERR   Calls that failed. A name that does not exist is no error.
BLK   Calls that are still running, and have been for --slow or more.
Lost calls are of the whole node, since the start. Pane 8 tells what is
not traced, and why.";

impl Top {
    pub fn draw(&mut self, frame: &mut Frame) {
        let layout = Layout::vertical([
            Length(1),
            Length(1),
            Length(1),
            Fill(1),
            Length(1),
            Length(1),
        ]);
        let [heading, tabs, title, body, gaps, keys] = layout.areas(frame.area());
        self.page = usize::from(body.height).saturating_sub(1).max(1);
        frame.render_widget(self.heading(heading.width.into()), heading);
        frame.render_widget(self.tabs(), tabs);
        frame.render_widget(self.entry().map(|entry| self.gaps(entry)), gaps);
        frame.render_widget(self.keys(), keys);
        if self.shows_help {
            frame.render_widget(Line::styled("Keys", Style::new().bold()), title);
            return frame.render_widget(Paragraph::new(HELP), body);
        }
        let sheet = self.sheet();
        frame.render_widget(Line::styled(safe(&sheet.title), Style::new().bold()), title);
        frame.render_widget(self.body(&sheet, body.width.into()), body);
    }

    fn body<'a>(&self, sheet: &'a Sheet, room: usize) -> Paragraph<'a> {
        let selected = sheet.selected(&self.arrangement);
        let paragraphs = match &sheet.table.rows[selected..] {
            [] => vec![sheet.if_empty.as_str().into()],
            rows if sheet.table.headings.is_empty() => {
                rows.iter().map(|row| row.cells[0].text()).collect()
            }
            _ => return Paragraph::new(self.table(sheet, selected, room)),
        };
        let lines = (paragraphs.into_iter()).flat_map(|text| [Line::default(), Line::raw(text)]);
        Paragraph::new(Vec::from_iter(lines)).wrap(Wrap { trim: true })
    }

    pub(super) fn colour(&self, colour: Color) -> Style {
        match self.has_colour {
            true => Style::new().fg(colour),
            false => Style::new(),
        }
    }

    pub(super) fn alarm(&self) -> Style {
        self.colour(Color::Red).bold()
    }

    fn heading(&self, room: usize) -> Line<'static> {
        let state = match (self.is_paused, self.is_live) {
            _ if self.wants_more() => "reading",
            _ if self.has_ended && self.shown() + 1 >= self.history.count() => "end",
            (true, _) => "paused",
            (false, true) => "live",
            (false, false) => "playing",
        };
        let lengths = self
            .entries(self.span)
            .map(|it| it.moment.interval.length_ns);
        let length = units::duration(sum(lengths));
        let time = (self.entry()).map(|it| format!("{length} until {}", self.time(it.end_ns())));
        let right = format!(" {} [{state}]", label::text(time));
        let mounts = self.entries(1).flat_map(|it| it.moment.catalog.mounts());
        let mounts = mounts.filter_map(|it| Some(format!("{} ({})", it.path.as_ref()?, it.fs)));
        let mounts = units::listed(&Vec::from_iter(mounts), 2);
        let header = &self.history.header;
        let mut filters = BTreeSet::from_iter(self.history.query.filter.flags());
        filters.extend(header.filters.clone());
        // The mounts that a filter chose are named anyway.
        filters.retain(|it| !it.starts_with("--mount="));
        let filters: String = filters.into_iter().map(|it| it + " ").collect();
        let left = format!(" {}  {filters}{mounts}", header.host);
        let name = Span::styled("fstrace", self.colour(Color::Cyan).bold());
        let room = room.saturating_sub(name.width() + right.width());
        Line::from(vec![
            name,
            fit(&safe(&left), room, Align::Left).into(),
            right.into(),
        ])
    }

    fn tabs(&self) -> Line<'static> {
        let is_blocked = (self.entries(1)).any(|it| !it.moment.interval.in_flight.is_empty());
        let tab = |(number, (pane, name)): (usize, (Pane, &str))| {
            let style = match pane {
                _ if pane == self.pane() => self.colour(Color::Cyan).reversed(),
                Pane::Blocked if is_blocked => self.colour(Color::Yellow),
                _ => Style::new(),
            };
            [Span::styled(format!("{number} {name}"), style), " ".into()]
        };
        (1..).zip(Pane::ALL).flat_map(tab).collect()
    }

    /// The status line on lost and untraced calls, and on warnings.
    fn gaps(&self, entry: &HistoryEntry) -> Line<'static> {
        let report = &entry.moment.report;
        let in_rows = report.not_traced.iter().map(|gap| match &gap.op {
            Some(op) => op.to_string(),
            None => format!("{} {}", gap.fs, gap.layer),
        });
        let mut names = Vec::from_iter(BTreeSet::from_iter(in_rows));
        names.extend(gaps::other_layer_names(report));
        let (fine, alarm) = (self.colour(Color::Green), self.alarm());
        let (names, coverage) = match units::listed(&names, 2) {
            _ if !entry.is_traced() => ("any call".into(), alarm),
            names if names.is_empty() => ("nothing".into(), fine),
            names if report.not_traced.is_empty() => (names, self.colour(Color::Yellow)),
            names => (names, alarm),
        };
        let lost = if entry.lost == 0 { fine } else { alarm };
        let mut line = Line::from(vec![
            Span::styled(format!("Lost: {}   ", units::count(entry.lost)), lost),
            Span::styled(format!("Not traced: {}   ", safe(&names)), coverage),
        ]);
        if let warnings @ 1.. = self.history.warnings.len() {
            let warnings = units::counted(warnings as u64, "warning");
            line.push_span(Span::styled(format!("{warnings} (8)   "), alarm));
        }
        line
    }

    fn keys(&self) -> Line<'static> {
        let filter = safe(&self.arrangement.filter);
        match (&self.prompt, filter.is_empty()) {
            (Some(Prompt::Filter), _) => format!("Filter: {filter}_").into(),
            (Some(Prompt::Time { text, was_refused }), _) => {
                let style = if *was_refused {
                    self.alarm()
                } else {
                    Style::new().dim()
                };
                let hint = Span::styled("   such as 10:15, yesterday 9:00 or 2h ago", style);
                Line::from(vec![format!("Go to: {}_", safe(text)).into(), hint])
            }
            (None, false) => format!("Filter: {filter}   (Esc clears it)").into(),
            (None, true) => Line::styled(
                "? help  Enter open  Esc back  s sort  / filter  w widen  ←→ time  q quit",
                Style::new().dim(),
            ),
        }
    }
}
