//! `fstrace top`: what is on the screen, and how keys change it. It touches no terminal.

mod ceph;
mod draw;
mod history;
mod panes;
mod sheet;
#[cfg(test)]
mod tests;

use jiff::tz::TimeZone;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use self::history::Entry;
pub use self::history::History;
use self::sheet::{Order, Sheet};
use crate::analysis::Key;

/// How many intervals the figures can be taken over.
const SPANS: [usize; 3] = [1, 10, 60];
const LEAP: isize = 60;

#[derive(Clone, Copy, PartialEq)]
enum Pane {
    Jobs,
    Servers,
    Blocked,
    Slow,
    JobStats,
    Ceph,
    Counters,
    Findings,
}

impl Pane {
    const ALL: [(Self, &str); 8] = [
        (Self::Jobs, "Jobs"),
        (Self::Servers, "Servers"),
        (Self::Blocked, "Blocked"),
        (Self::Slow, "Slow"),
        (Self::JobStats, "Jobstats"),
        (Self::Ceph, "Ceph"),
        (Self::Counters, "Counters"),
        (Self::Findings, "Findings"),
    ];
}

/// How the reader has arranged one table.
#[derive(Default)]
struct Place {
    row: usize,
    /// Once a row is chosen, the selection follows it as the order changes.
    chosen: Option<Key>,
    order: Order,
    filter: String,
    /// How many columns are scrolled out to the left.
    shift: usize,
}

pub struct Top {
    pub history: History,
    is_live: bool,
    zone: TimeZone,
    has_colour: bool,
    /// The number of the entry that is shown. In a capture it may lie ahead of what has been read.
    position: usize,
    is_paused: bool,
    /// The capture has no more.
    has_ended: bool,
    span: usize,
    /// None until the reader chooses one.
    pane: Option<Pane>,
    /// The rows that were entered, and how their tables stood.
    trail: Vec<(Key, Place)>,
    place: Place,
    per_target: bool,
    is_typing: bool,
    shows_help: bool,
    /// How many rows the screen had room for.
    page: usize,
}

impl Top {
    pub fn new(history: History, is_live: bool, zone: TimeZone, has_colour: bool) -> Self {
        Self {
            history,
            is_live,
            zone,
            has_colour,
            position: 0,
            is_paused: !is_live,
            has_ended: false,
            span: SPANS[0],
            pane: None,
            trail: Vec::new(),
            place: Place::default(),
            per_target: false,
            is_typing: false,
            shows_help: false,
            page: 1,
        }
    }

    /// An interval's time has passed.
    pub fn tick(&mut self) {
        match (self.is_paused, self.is_live) {
            (true, _) => {}
            (false, true) => self.position = self.history.count().saturating_sub(1),
            (false, false) => self.step(1),
        }
    }

    /// Whether more of the capture must be read to show the place that was asked for.
    pub fn wants_more(&self) -> bool {
        !self.is_live && !self.has_ended && self.position >= self.history.count()
    }

    pub fn end(&mut self, warnings: &[String]) {
        warnings.iter().for_each(|text| self.history.warn(text));
        (self.has_ended, self.is_paused) = (true, true);
        self.step(0);
    }

    /// False once the reader wants to quit.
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
            KeyCode::Char(character) => self.place.filter.push(character),
            KeyCode::Backspace => drop(self.place.filter.pop()),
            KeyCode::Esc => self.place.filter.clear(),
            _ => {}
        }
        self.is_typing = !matches!(code, KeyCode::Enter | KeyCode::Esc);
        (self.place.row, self.place.chosen) = (0, None);
    }

    fn command(&mut self, code: KeyCode) {
        let page = self.page as isize;
        let panes = Pane::ALL.len();
        let pane = (Pane::ALL.iter().position(|it| it.0 == self.pane())).unwrap_or(0);
        match code {
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => self.shows_help = true,
            KeyCode::Char(digit @ '1'..='8') => self.open(digit as usize - '1' as usize),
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
            KeyCode::Char('r') => self.place.order.is_reversed ^= true,
            KeyCode::Char('>' | '.') => {
                self.place.shift =
                    (self.place.shift + 1).min(self.sheet().grid.headings.len().saturating_sub(2));
            }
            KeyCode::Char('<' | ',') => self.place.shift = self.place.shift.saturating_sub(1),
            KeyCode::Char('t') => self.per_target ^= true,
            KeyCode::Char('w') => {
                self.span = SPANS
                    .into_iter()
                    .find(|it| *it > self.span)
                    .unwrap_or(SPANS[0])
            }
            KeyCode::Char(' ') => {
                self.is_paused ^= true;
                self.tick();
            }
            KeyCode::Right => self.seek(1),
            KeyCode::Left => self.seek(-1),
            KeyCode::Char(']') => self.seek(LEAP),
            KeyCode::Char('[') => self.seek(-LEAP),
            KeyCode::End => self.seek(isize::MAX),
            KeyCode::Home => self.seek(isize::MIN),
            _ => {}
        }
    }

    fn open(&mut self, number: usize) {
        self.pane = Some(Pane::ALL[number].0);
        self.trail.clear();
        self.place = Place::default();
    }

    fn select(&mut self, rows: isize) {
        let sheet = self.sheet();
        let row = sheet.selected(&self.place).saturating_add_signed(rows);
        self.place.row = row.min(sheet.grid.rows.len().saturating_sub(1));
        self.place.chosen = sheet.links.get(self.place.row).cloned();
    }

    fn enter(&mut self) {
        self.select(0);
        if let Some(key) = self.place.chosen.clone() {
            self.pane = Some(self.pane());
            self.trail.push((key, std::mem::take(&mut self.place)));
        }
    }

    fn back(&mut self) {
        if !self.place.filter.is_empty() {
            self.place.filter.clear();
        } else if let Some((_, place)) = self.trail.pop() {
            self.place = place;
        }
    }

    /// Past the last column comes the table's own order again.
    fn sort(&mut self, columns: isize) {
        let headings = self.sheet().grid.headings;
        let order = &mut self.place.order;
        let now = headings
            .iter()
            .position(|it| Some(&it.0) == order.heading.as_ref());
        let now = now.unwrap_or(headings.len()) as isize;
        let next = (now + columns).rem_euclid(headings.len() as isize + 1);
        order.heading = headings.get(next as usize).map(|it| it.0.clone());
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
    fn entries(&self, most: usize) -> Vec<&Entry> {
        let end = self.shown() + 1 - self.history.forgotten;
        let entries = self.history.entries.iter().take(end);
        entries.skip(end.saturating_sub(most)).collect()
    }

    fn entry(&self) -> Option<&Entry> {
        self.history
            .entries
            .get(self.shown() - self.history.forgotten)
    }

    /// Where nothing is traced, as on a server, the native counters come first.
    fn pane(&self) -> Pane {
        let by_itself = |entry: &Entry| {
            let is_traced = entry
                .moment
                .report
                .captures
                .iter()
                .any(|it| !it.traced.is_empty());
            let is_server = |block: &crate::counters::Block| {
                block.subject.source == crate::counters::source::JOB_STATS
            };
            match () {
                () if is_traced || !entry.moment.interval.rows.is_empty() => Pane::Jobs,
                () if entry.counters.blocks().any(is_server) => Pane::JobStats,
                () if !entry.counters.ceph.is_empty() => Pane::Ceph,
                () if !entry.counters.changes.is_empty() => Pane::Counters,
                () => Pane::Jobs,
            }
        };
        self.pane
            .or(self.entry().map(by_itself))
            .unwrap_or(Pane::Jobs)
    }

    fn sheet(&self) -> Sheet {
        panes::sheet(self).arranged(&self.place)
    }
}
