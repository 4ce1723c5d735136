//! Which of the kernel's functions there are. The kernel takes a third of the start to list them,
//! so that runs beside the rest.

use std::collections::HashSet;
use std::thread::JoinHandle;

use anyhow::Result;

use super::attacher::TRAMPOLINES;
use super::{PER_CPU_POOLS, SAFE_TRAMPOLINES, SUPERBLOCK_BIRTH, TABLES, Table, table};
use crate::kernel::{Lookup, Symbols};

#[derive(Default)]
pub struct Kallsyms(Option<JoinHandle<Result<Symbols>>>);

impl Kallsyms {
    pub fn read_ahead() -> Self {
        Self(std::thread::Builder::new().spawn(read).ok())
    }

    /// A list that was made with the modules of `tables` loaded.
    pub fn for_tables(self, tables: &[&Table]) -> Result<Symbols> {
        let early = self.0.and_then(|thread| thread.join().ok()?.ok());
        let early = early.filter(|symbols| tables.iter().all(|table| has_module(symbols, table)));
        early.map_or_else(read, Ok)
    }
}

fn read() -> Result<Symbols> {
    Symbols::read(&wanted_symbols())
}

fn has_module(symbols: &Symbols, table: &Table) -> bool {
    let mut names = table.functions.iter().take(1).flat_map(|it| it.names);
    names.any(|name| symbols.find(name, table.module) != Lookup::Absent)
}

pub fn wanted_symbols() -> HashSet<&'static str> {
    let functions = TABLES
        .iter()
        .flat_map(|table| table.functions)
        .chain(&table::DIRECTORY_LOCK);
    let protocols = TABLES.iter().flat_map(|table| table.protocols);
    let points = protocols.flat_map(|it| it.begin.iter().chain([&it.end]).chain(&it.free));
    let names = functions.flat_map(|function| function.names).copied();
    let fixed = TRAMPOLINES
        .into_iter()
        .chain([SUPERBLOCK_BIRTH, PER_CPU_POOLS, SAFE_TRAMPOLINES]);
    names
        .chain(points.map(|point| point.function))
        .chain(fixed)
        .collect()
}
