//! Takes the replays of one report's captures, and makes each a redacted one.

use std::rc::Rc;

use crate::analysis::{Period, Query, Replay, SharedRedactor};
use crate::model::{Choice, Filter, Layer, Record};

/// Applies the filters that name something while the names are still there, so that no view ever
/// sees a name.
pub struct Redaction {
    /// The query as the user gave it.
    pub asked: Query,
    redactor: SharedRedactor,
    captures: usize,
}

impl Redaction {
    /// Also gives the query for the report, which lacks the filters that name something.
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

    /// False if the filter leaves out the capture's host.
    pub fn apply(&mut self, replay: &mut Replay<impl Iterator<Item = Record>>) -> bool {
        let names = Filter {
            file_systems: Vec::new(),
            ops: Choice::Default,
            ..self.asked.filter_of_all_layers()
        };
        if !names.admits_host(&replay.header.host) {
            return false;
        }
        self.captures += 1;
        // A file may well be named after its job and host.
        replay.name = format!("capture{}", self.captures);
        replay.cut(&names, Period::ALWAYS);
        replay.redact(&self.redactor);
        true
    }
}
