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
use crate::model::Record;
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

/// What the keys are typed into.
enum Prompt {
    Filter,
    Time { text: String, was_refused: bool },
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
    prompt: Option<Prompt>,
    /// A time that the user has entered, for the caller to make sense of.
    asked_time: Option<String>,
    /// The time to show, until it has been read.
    wanted_ns: Option<u64>,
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
            prompt: None,
            asked_time: None,
            wanted_ns: None,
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
        let is_ahead = self.wanted_ns.is_some() || self.position >= self.history.count();
        !self.is_live && !self.has_ended && is_ahead
    }

    pub fn push(&mut self, record: Record) {
        self.history.push(record);
        let has_come = |it: &mut u64| self.history.span().is_some_and(|read| *it < read.end_ns);
        if let Some(time_ns) = self.wanted_ns.take_if(has_come) {
            self.go_to(time_ns);
        }
    }

    /// Shows the interval that holds `time_ns`, or else the nearest.
    pub fn go_to(&mut self, time_ns: u64) {
        let number = self.history.number_at(time_ns);
        self.wanted_ns = (number.is_none() && !self.is_live).then_some(time_ns);
        (self.position, self.is_paused) = (number.unwrap_or(usize::MAX), true);
        if self.is_live || self.has_ended {
            self.step(0);
        }
    }

    /// The end of the interval that is shown.
    pub fn shown_ns(&self) -> Option<u64> {
        self.entry().map(HistoryEntry::end_ns)
    }

    pub fn take_asked_time(&mut self) -> Option<String> {
        self.asked_time.take()
    }

    /// Asks again.
    pub fn refuse_time(&mut self, text: String) {
        self.prompt = Some(Prompt::Time {
            text,
            was_refused: true,
        });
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
            code if self.prompt.is_some() => self.type_in(code),
            KeyCode::Char('q') => return false,
            _ if self.shows_help => self.shows_help = false,
            code => self.command(code),
        }
        true
    }

    fn type_in(&mut self, code: KeyCode) {
        let text = match &mut self.prompt {
            Some(Prompt::Time { text, .. }) => text,
            _ => {
                (self.arrangement.row, self.arrangement.chosen) = (0, None);
                &mut self.arrangement.filter
            }
        };
        match code {
            KeyCode::Char(character) => text.push(character),
            KeyCode::Backspace => drop(text.pop()),
            KeyCode::Esc => text.clear(),
            _ => {}
        }
        let ended = self
            .prompt
            .take_if(|_| matches!(code, KeyCode::Enter | KeyCode::Esc));
        if let Some(Prompt::Time { text, .. }) = ended {
            self.asked_time = Some(text).filter(|text| !text.is_empty());
        }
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
            KeyCode::Char('/') => self.prompt = Some(Prompt::Filter),
            KeyCode::Char('g') => {
                self.prompt = Some(Prompt::Time {
                    text: String::new(),
                    was_refused: false,
                })
            }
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
        self.wanted_ns = None;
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
