//! The flags that group a report's rows, choose their paths and limit their number.

use anyhow::Result;
use clap::Args;
use clap::error::ErrorKind;
use itertools::Itertools;

use crate::analysis::{By, Query, Sort};
use crate::model::{Filter, Text};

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
    #[command(flatten)]
    places: PlaceArgs,
    /// Show only the first N rows of each layer
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    top: Option<usize>,
}

#[derive(Args, Clone, Debug)]
pub struct PlaceArgs {
    /// Count what lies more than N directories below a mount point for the directory above it
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Only this file, or what lies under this directory; can be repeated
    #[arg(long, value_name = "PREFIX", value_parser = prefix)]
    path: Vec<Text>,
}

impl GroupArgs {
    pub fn to_query(&self, filter: Filter, sort: Sort) -> Result<Query> {
        let query = self.places.narrow(Query {
            filter,
            by: self.by.iter().copied().unique().collect(),
            sort,
            top: self.top,
            ..Query::default()
        });
        let needs_quantiles = matches!(sort, Sort::P50 | Sort::P90 | Sort::P99 | Sort::P999);
        let mistake = if query.depth.is_some() && !query.by.contains(&By::Dir) {
            "--depth cuts the directories of --by dir; add that\n"
        } else if query.is_by_place() && needs_quantiles {
            "files and directories have no quantiles; use --sort mean or --sort max\n"
        } else if query.is_by_place() && query.by.contains(&By::Target) {
            "requests to servers are not counted by file; use --by target and --by file one at a time\n"
        } else {
            return Ok(query);
        };
        Err(clap::Error::raw(ErrorKind::ArgumentConflict, mistake).into())
    }
}

impl PlaceArgs {
    pub fn narrow(&self, mut query: Query) -> Query {
        query.depth = self.depth;
        query.filter.paths.clone_from(&self.path);
        query
    }
}

/// Makes the path absolute by its text alone, as its file system may hang or be another node's.
fn prefix(text: &str) -> std::io::Result<Text> {
    let mut parts = Vec::new();
    let absolute = std::path::absolute(text)?;
    for part in absolute.iter().skip(1) {
        match part.to_string_lossy() {
            up if up == ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    Ok(format!("/{}", parts.join("/")).into())
}
