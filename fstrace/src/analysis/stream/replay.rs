//! Takes a capture's records, and gives them whole or cut to a part, with names or pseudonyms.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::analysis::{Extract, Period, Redactor, SteadyClock};
use crate::model::{Filter, Header, Record};

/// Captures that are read side by side must give one name the same pseudonym.
pub type SharedRedactor = Rc<RefCell<Redactor>>;

/// Yields the records that go with [`Self::header`].
pub struct Replay<S> {
    pub name: String,
    pub header: Header,
    /// Yields the capture as it was recorded.
    pub source: S,
    extract: Option<Extract>,
    /// Records that `extract` has given, and that are still to be yielded.
    ready: VecDeque<Record>,
    redactor: Option<SharedRedactor>,
}

impl<S: Iterator<Item = Record>> Replay<S> {
    pub fn new(name: String, header: Header, source: S) -> Self {
        Self {
            name,
            header,
            source,
            extract: None,
            ready: VecDeque::new(),
            redactor: None,
        }
    }

    /// The time from which `--from 90s` counts.
    pub fn steady_start_ns(&self) -> u64 {
        SteadyClock::new(&self.header).reached().steady_ns
    }

    /// Leaves only what passes `filter` within `window`.
    pub fn cut(&mut self, filter: &Filter, window: Period) {
        let extract = Extract::new(&self.header, filter, window);
        self.header = extract.header();
        self.extract = Some(extract);
    }

    /// Reads ahead to the first interval of a cut capture, by whose clock the header then gives
    /// the start. False if the cut leaves no interval.
    pub fn date_by_first_interval(&mut self) -> bool {
        let Some(extract) = &mut self.extract else {
            return true;
        };
        while !extract.has_begun()
            && let Some(record) = self.source.next()
        {
            self.ready.extend(extract.apply(record));
        }
        self.header = extract.header();
        extract.has_begun()
    }

    /// Must be called after any [`Self::cut`], as filters need the true names.
    pub fn redact(&mut self, redactor: &SharedRedactor) {
        self.header = redactor.borrow_mut().header(self.header.clone());
        self.redactor = Some(Rc::clone(redactor));
    }

    pub fn is_redacted(&self) -> bool {
        self.redactor.is_some()
    }
}

impl<S: Iterator<Item = Record>> Iterator for Replay<S> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let record = match &mut self.extract {
            None => self.source.next()?,
            Some(extract) => {
                while self.ready.is_empty() {
                    self.ready = extract.apply(self.source.next()?).into();
                }
                self.ready.pop_front()?
            }
        };
        Some(match &self.redactor {
            Some(redactor) => redactor.borrow_mut().apply(record),
            None => record,
        })
    }
}
