//! What a report is asked to show.

use super::{By, Choice, Filter, Period, Sort};
use crate::model::{Layer, Op};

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
}

impl Query {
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
            self.filter.ops.named().contains(op) && !Op::FILE_OPERATIONS.contains(&op.as_str())
        };
        layer == top || (layer == Layer::Wait && op.is_some_and(is_named_wait))
    }

    /// The filter, but for every layer: findings draw on layers that are not shown.
    pub fn filter_of_all_layers(&self) -> Filter {
        Filter {
            layers: Choice::Default,
            ..self.filter.clone()
        }
    }
}
