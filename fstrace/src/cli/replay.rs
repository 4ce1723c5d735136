//! A capture as a report reads it: as it is, or with pseudonyms for its names.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::output;
use crate::analysis::{Extract, Period, Query, Redactor};
use crate::capture::{Ending, Reader};
use crate::model::{Choice, Filter, Header, Layer, Record};

pub struct Replay {
    name: String,
    header: Header,
    reader: Reader,
    redacting: Option<Redacting>,
}

struct Redacting {
    extract: Extract,
    redactor: Rc<RefCell<Redactor>>,
    ready: VecDeque<Record>,
}

/// Of all the captures of one report. It applies the filters that name something, while the names
/// are still there, so no view ever sees one.
pub struct Redaction {
    /// As the user gave it.
    pub asked: Query,
    redactor: Rc<RefCell<Redactor>>,
    captures: usize,
}

impl Redaction {
    /// With the query for what it gives.
    pub fn new(asked: Query) -> (Self, Query) {
        let filter = &asked.filter;
        let implies_rpc = filter.layers == Choice::Default && !filter.targets.is_empty();
        let nameless = Query {
            filter: Filter {
                file_systems: filter.file_systems.clone(),
                ops: filter.ops.clone(),
                layers: match implies_rpc {
                    true => Choice::Named(vec![Layer::Rpc]),
                    false => filter.layers.clone(),
                },
                ..Filter::default()
            },
            ..asked.clone()
        };
        let redaction = Self {
            asked,
            redactor: Rc::default(),
            captures: 0,
        };
        (redaction, nameless)
    }

    /// None if the filter leaves out its host.
    pub fn apply(&mut self, reader: Reader) -> Option<Replay> {
        let names = Filter {
            file_systems: Vec::new(),
            ops: Choice::Default,
            ..self.asked.filter_of_all_layers()
        };
        if !names.admits_host(&reader.header().host) {
            return None;
        }
        let extract = Extract::new(reader.header(), &names, Period::ALWAYS);
        self.captures += 1;
        Some(Replay {
            // A file may well be named after its job and host.
            name: format!("capture{}", self.captures),
            header: self.redactor.borrow_mut().header(extract.header()),
            reader,
            redacting: Some(Redacting {
                extract,
                redactor: Rc::clone(&self.redactor),
                ready: VecDeque::new(),
            }),
        })
    }
}

impl From<Reader> for Replay {
    fn from(reader: Reader) -> Self {
        Self {
            name: reader.name().to_owned(),
            header: reader.header().clone(),
            reader,
            redacting: None,
        }
    }
}

impl Replay {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn finish(self) -> Ending {
        let mut ending = self.reader.finish();
        if self.redacting.is_some() && !ending.warnings.is_empty() {
            // They name the file, and may quote it.
            output::warn(&ending.warnings);
            ending.warnings = vec![format!("{} is cut short or damaged", self.name)];
        }
        ending
    }
}

impl Iterator for Replay {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let Some(redacting) = &mut self.redacting else {
            return self.reader.next();
        };
        while redacting.ready.is_empty() {
            redacting.ready = redacting.extract.apply(self.reader.next()?).into();
        }
        let record = redacting.ready.pop_front()?;
        Some(redacting.redactor.borrow_mut().apply(record))
    }
}
