//! Which of the kernel's functions there are. The kernel takes a third of the start to list them,
//! so that runs beside the rest.

use std::collections::HashSet;
use std::thread::JoinHandle;

use anyhow::Result;

use super::attacher::TRAMPOLINES;
use super::{PER_CPU_POOLS, SAFE_TRAMPOLINES, SUPERBLOCK_BIRTH, TABLES, Table, completions, table};
use crate::kernel::{ModuleLoad, Symbols};

#[derive(Default)]
pub struct Kallsyms(Option<JoinHandle<Result<Listing>>>);

pub struct Listing {
    pub symbols: Symbols,
    /// The modules that they are of, in the order of [`TABLES`].
    loads: [ModuleLoad; TABLES.len()],
}

impl Kallsyms {
    pub fn read_ahead() -> Self {
        Self(std::thread::Builder::new().spawn(Listing::read).ok())
    }

    /// A list of the modules that are loaded now.
    pub fn current(self) -> Result<Listing> {
        let early = self.0.and_then(|thread| thread.join().ok()?.ok());
        let early = early.filter(|listing| listing.loads == loads());
        early.map_or_else(Listing::read, Ok)
    }
}

impl Listing {
    fn read() -> Result<Self> {
        // First, so that a module that changes meanwhile is noticed.
        let loads = loads();
        let symbols = Symbols::read(&wanted_symbols())?;
        Ok(Self { symbols, loads })
    }

    pub fn load_of(&self, table: &Table) -> Option<ModuleLoad> {
        let mut loads = TABLES.iter().zip(self.loads);
        let found = loads.find(|(it, _)| it.fs == table.fs);
        found.map(|(_, load)| load)
    }
}

fn loads() -> [ModuleLoad; TABLES.len()] {
    TABLES.map(|table| ModuleLoad::current(table.module))
}

pub fn wanted_symbols() -> HashSet<&'static str> {
    let functions = TABLES
        .iter()
        .flat_map(|table| table.functions)
        .chain(&table::DIRECTORY_LOCK);
    let protocols = TABLES.iter().flat_map(|table| table.protocols);
    let points = protocols.flat_map(|it| it.begin.iter().chain([&it.end]).chain(&it.free));
    let names = functions.flat_map(|function| function.names).copied();
    let slow_paths = TABLES.iter().flat_map(|table| table.slow_paths);
    let slow_paths = slow_paths.chain([&table::PENDING_LOOKUP]);
    let within = slow_paths.flat_map(|it| it.callers.names.iter().chain(it.callees.names));
    let fixed = TRAMPOLINES
        .into_iter()
        .chain([SUPERBLOCK_BIRTH, PER_CPU_POOLS, SAFE_TRAMPOLINES]);
    names
        .chain(points.map(|point| point.function))
        .chain(within.copied())
        .chain(completions::FUNCTIONS)
        .chain(fixed)
        .collect()
}
