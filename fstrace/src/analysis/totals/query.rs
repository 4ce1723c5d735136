//! What a report is asked to show.

use jiff::tz::TimeZone;

use crate::analysis::{By, Origin, Period, Sort};
use crate::model::{Choice, Filter, Layer, Op, OpClass, Operation, Row};

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub filter: Filter,
    /// Only the intervals in it count.
    pub window: Period,
    pub by: Vec<By>,
    pub sort: Sort,
    /// The most rows of each layer.
    pub top: Option<usize>,
    /// Whether rows carry their buckets.
    pub histogram: bool,
    /// Whether rows of reads and writes carry their sizes.
    pub sizes: bool,
    /// How far below its mount point a directory may lie, before it counts for one above it.
    pub depth: Option<usize>,
    /// Whether the report explains each job's time.
    pub explains: bool,
    /// Whether all the calls are those of one command, whatever their programs and jobs.
    pub is_of_a_command: bool,
    /// For the times that findings name. `None` is UTC.
    pub zone: Option<TimeZone>,
}

impl Query {
    pub fn is_by_place(&self) -> bool {
        self.by.iter().any(|by| matches!(by, By::File | By::Dir))
    }

    /// Whether it asks about processes or files, which a node's history does not keep.
    pub fn needs_details(&self) -> bool {
        self.by.iter().any(|by| matches!(by, By::Pid | By::Comm))
            || self.is_by_place()
            || self.sizes
            || !(self.filter.pids.is_empty() && self.filter.paths.is_empty())
    }

    /// Whether calls of `layer` make rows, on a mount whose top layer is `top`.
    pub fn shows(&self, layer: Layer, op: Option<&Op>, top: Layer) -> bool {
        if self.filter.layers != Choice::Default {
            return self.filter.layers.admits(&layer);
        }
        // Where only one layer can answer, it need not be named.
        if !self.filter.targets.is_empty() || self.by.contains(&By::Target) {
            return layer == Layer::Rpc;
        }
        let is_named_wait = |op: &Op| {
            let is_no_call = |known: Operation| known.class == OpClass::Wait;
            self.filter.ops.named().contains(op)
                && Operation::named(op.as_str()).is_none_or(is_no_call)
        };
        layer == top
            || (layer, top) == (Layer::Aio, Layer::Vfs)
            || (layer == Layer::Wait && op.is_some_and(is_named_wait))
    }

    pub fn shows_row(&self, origin: Origin, row: &Row) -> bool {
        self.shows(row.layer, Some(&row.op), origin.top_layer())
    }

    /// Whether `row` is a wait outside any call that is not shown, although its mount's calls are.
    /// No row then holds that time.
    pub fn hides_wait(&self, row: &Row, top: Layer) -> bool {
        row.layer == Layer::Wait
            && row.op.is_outside_calls()
            && self.shows(top, None, top)
            && !self.shows(row.layer, Some(&row.op), top)
    }

    /// The filter, but for every layer: findings draw on layers that are not shown.
    pub fn filter_of_all_layers(&self) -> Filter {
        Filter {
            layers: Choice::Default,
            ..self.filter.clone()
        }
    }
}
