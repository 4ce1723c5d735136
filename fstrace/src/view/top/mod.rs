//! `fstrace top`: what is on the screen, and how keys change it. It touches no terminal.

mod clients;
mod draw;
mod panes;
mod sheet;
mod table;
#[cfg(test)]
mod tests;

use jiff::tz::TimeZone;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use self::sheet::{Arrangement, Sheet};
use super::facts;
use crate::analysis::{GroupKey, History, HistoryEntry};
use crate::units;

/// How many intervals the figures can be taken over.
const SPANS: [usize; 3] = [1, 10, 60];
/// How many intervals `[` and `]` move.
const LONG_STEP: isize = 60;

#[derive(Clone, Copy, PartialEq)]
enum Pane {
    Jobs,
    Servers,
    Blocked,
    Slow,
    JobStats,
    Clients,
    Counters,
    Findings,
    Files,
}

impl Pane {
    const ALL: [(Self, &str); 9] = [
        (Self::Jobs, "Jobs"),
        (Self::Servers, "Servers"),
        (Self::Blocked, "Blocked"),
        (Self::Slow, "Slow"),
        (Self::JobStats, "Jobstats"),
        (Self::Clients, "Ceph"),
        (Self::Counters, "Stats"),
        (Self::Findings, "Findings"),
        (Self::Files, "Files"),
    ];
}

pub struct Top {
    pub history: History,
    is_live: bool,
    zone: TimeZone,
    has_colour: bool,
    /// The number of the entry that is shown. In a capture it may lie ahead of what has been read.
    position: usize,
    is_paused: bool,
    /// The whole capture has been read.
    has_ended: bool,
    /// How many intervals the figures are taken over: one of [`SPANS`].
    span: usize,
    /// `None` until the user chooses a pane.
    pane: Option<Pane>,
    /// The rows that Enter has led into, each with the arrangement that Esc restores.
    entered: Vec<(GroupKey, Arrangement)>,
    arrangement: Arrangement,
    per_target: bool,
    is_typing: bool,
    shows_help: bool,
    /// How many rows the screen had room for.
    page: usize,
}

impl Top {
    pub fn new(history: History, is_live: bool, zone: TimeZone, has_colour: bool) -> Self {
        let pane = history.query.is_by_place().then_some(Pane::Files);
        Self {
            history,
            is_live,
            zone,
            has_colour,
            position: 0,
            is_paused: !is_live,
            has_ended: false,
            span: SPANS[0],
            pane,
            entered: Vec::new(),
            arrangement: Arrangement::default(),
            per_target: false,
            is_typing: false,
            shows_help: false,
            page: 1,
        }
    }

    /// Moves on to the next interval, unless paused. Called once for each interval's length of
    /// time.
    pub fn tick(&mut self) {
        match (self.is_paused, self.is_live) {
            (true, _) => {}
            (false, true) => self.position = self.history.count().saturating_sub(1),
            (false, false) => self.step(1),
        }
    }

    /// Whether more of the capture must be read to show the interval that was asked for.
    pub fn wants_more(&self) -> bool {
        !self.is_live && !self.has_ended && self.position >= self.history.count()
    }

    pub fn end(&mut self, warnings: &[String]) {
        warnings.iter().for_each(|text| self.history.warn(text));
        (self.has_ended, self.is_paused) = (true, true);
        self.step(0);
    }

    /// Handles a key. Gives false if the user wants to quit.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return !matches!(key.code, KeyCode::Char('c' | '\\' | '4'));
        }
        match key.code {
            code if self.is_typing => self.type_filter(code),
            KeyCode::Char('q') => return false,
            _ if self.shows_help => self.shows_help = false,
            code => self.command(code),
        }
        true
    }

    fn type_filter(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(character) => self.arrangement.filter.push(character),
            KeyCode::Backspace => drop(self.arrangement.filter.pop()),
            KeyCode::Esc => self.arrangement.filter.clear(),
            _ => {}
        }
        self.is_typing = !matches!(code, KeyCode::Enter | KeyCode::Esc);
        (self.arrangement.row, self.arrangement.chosen) = (0, None);
    }

    fn command(&mut self, code: KeyCode) {
        let page = self.page as isize;
        let panes = Pane::ALL.len();
        let pane = (Pane::ALL.iter().position(|it| it.0 == self.pane())).unwrap_or(0);
        match code {
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => self.shows_help = true,
            KeyCode::Char(digit @ '1'..='9') => self.open(digit as usize - '1' as usize),
            KeyCode::Tab => self.open((pane + 1) % panes),
            KeyCode::BackTab => self.open((pane + panes - 1) % panes),
            KeyCode::Down | KeyCode::Char('j') => self.select(1),
            KeyCode::Up | KeyCode::Char('k') => self.select(-1),
            KeyCode::PageDown => self.select(page),
            KeyCode::PageUp => self.select(-page),
            KeyCode::Enter => self.enter(),
            KeyCode::Esc | KeyCode::Backspace => self.back(),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('s') => self.sort(1),
            KeyCode::Char('S') => self.sort(-1),
            KeyCode::Char('r') => self.arrangement.is_reversed ^= true,
            KeyCode::Char('>' | '.') => {
                let most = self.sheet().table.headings.len().saturating_sub(2);
                self.arrangement.shift = most.min(self.arrangement.shift + 1);
            }
            KeyCode::Char('<' | ',') => {
                self.arrangement.shift = self.arrangement.shift.saturating_sub(1)
            }
            KeyCode::Char('t') => self.per_target ^= true,
            KeyCode::Char('w') => {
                let wider = SPANS.into_iter().find(|it| *it > self.span);
                self.span = wider.unwrap_or(SPANS[0]);
            }
            KeyCode::Char(' ') => {
                self.is_paused ^= true;
                self.tick();
            }
            KeyCode::Right => self.seek(1),
            KeyCode::Left => self.seek(-1),
            KeyCode::Char(']') => self.seek(LONG_STEP),
            KeyCode::Char('[') => self.seek(-LONG_STEP),
            KeyCode::End => self.seek(isize::MAX),
            KeyCode::Home => self.seek(isize::MIN),
            _ => {}
        }
    }

    fn open(&mut self, number: usize) {
        self.pane = Some(Pane::ALL[number].0);
        self.entered.clear();
        self.arrangement = Arrangement::default();
    }

    fn select(&mut self, rows: isize) {
        let sheet = self.sheet();
        let row = sheet
            .selected(&self.arrangement)
            .saturating_add_signed(rows);
        self.arrangement.row = row.min(sheet.last_row());
        self.arrangement.chosen = sheet.link(self.arrangement.row).cloned();
    }

    fn enter(&mut self) {
        self.select(0);
        if let Some(key) = self.arrangement.chosen.clone() {
            self.pane = Some(self.pane());
            self.entered
                .push((key, std::mem::take(&mut self.arrangement)));
        }
    }

    fn back(&mut self) {
        if !self.arrangement.filter.is_empty() {
            self.arrangement.filter.clear();
        } else if let Some((_, arrangement)) = self.entered.pop() {
            self.arrangement = arrangement;
        }
    }

    /// Sorts by the next or previous column. After the last comes the table's own order again.
    fn sort(&mut self, columns: isize) {
        let sheet = self.sheet();
        let headings = &sheet.table.headings;
        let now = sheet
            .sorted_column(&self.arrangement)
            .unwrap_or(headings.len());
        let next = (now as isize + columns).rem_euclid(headings.len() as isize + 1);
        self.arrangement.sorted_by = headings.get(next as usize).map(|it| it.name.clone());
    }

    fn seek(&mut self, intervals: isize) {
        self.is_paused = true;
        self.step(intervals);
    }

    fn step(&mut self, intervals: isize) {
        self.position = self.shown().saturating_add_signed(intervals);
        if self.is_live || self.has_ended {
            self.position = self.shown();
        }
    }

    /// The number of the entry that is nearest to the position.
    fn shown(&self) -> usize {
        let last = self.history.count().saturating_sub(1);
        self.position.max(self.history.forgotten).min(last)
    }

    /// The last `most` entries up to the one that is shown.
    fn entries(&self, most: usize) -> impl DoubleEndedIterator<Item = &HistoryEntry> {
        self.history.until(self.shown(), most)
    }

    fn entry(&self) -> Option<&HistoryEntry> {
        self.entries(1).next()
    }

    /// The open pane. Where nothing is traced, as on a server, the default is one of native
    /// counters.
    fn pane(&self) -> Pane {
        let untraced = self.entry().filter(|entry| !entry.is_traced());
        match (self.pane, untraced.map(|entry| &entry.counters)) {
            (Some(chosen), _) => chosen,
            (_, Some(counters)) if counters.job_change().is_some() => Pane::JobStats,
            (_, Some(counters)) if counters.client_totals().next().is_some() => Pane::Clients,
            (_, Some(counters)) if !counters.changes.is_empty() => Pane::Counters,
            _ => Pane::Jobs,
        }
    }

    fn time(&self, time_ns: u64) -> String {
        units::time(time_ns, &self.zone, facts::TIME)
    }

    fn sheet(&self) -> Sheet {
        panes::sheet(self).arranged(&self.arrangement)
    }
}
