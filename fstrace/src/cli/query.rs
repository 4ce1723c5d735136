//! The flags that group a report's rows and limit their number.

use clap::Args;

use crate::analysis::{By, Query, Sort};
use crate::model::Filter;

#[derive(Args, Clone, Debug)]
pub struct GroupArgs {
    /// Make a row for each combination of these
    #[arg(
        long,
        value_name = "KEYS",
        value_delimiter = ',',
        ignore_case = true,
        default_value = "job,op"
    )]
    by: Vec<By>,
    /// Show only the first N rows of each layer
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    top: Option<usize>,
}

impl GroupArgs {
    pub fn to_query(&self, filter: Filter, sort: Sort) -> Query {
        let mut by = Vec::new();
        for key in &self.by {
            if !by.contains(key) {
                by.push(*key);
            }
        }
        Query {
            filter,
            by,
            sort,
            top: self.top,
            ..Query::default()
        }
    }
}
