//! Looks up in kallsyms the functions that the clients' tables name. The kernel takes a third of
//! the start-up time to list them, so that is done on a thread of its own.

use std::collections::HashSet;

use anyhow::Result;

use super::attacher::TRAMPOLINES;
use super::{PER_CPU_POOLS, SAFE_TRAMPOLINES, SUPERBLOCK_BIRTH, completions, table};
use crate::bounded::{self, Answer};
use crate::kernel::{ModuleLoad, Symbols, preemption};
use crate::trace::client::{ClientRef, Clients};

#[derive(Default)]
pub struct Kallsyms(Option<Answer<Result<SymbolListing>>>);

pub struct SymbolListing {
    pub symbols: Symbols,
    /// Which load of each client's modules the symbols are from, indexed by the client's kind.
    loads: Vec<Vec<ModuleLoad>>,
}

impl Kallsyms {
    pub fn read_ahead(clients: Clients) -> Self {
        Self(Some(bounded::spawn(move || {
            SymbolListing::read(clients, &HashSet::new())
        })))
    }

    /// The symbols of the modules that are loaded now: those read ahead, unless a module has
    /// changed, or the functions at some `addresses` are wanted too.
    pub fn current(self, clients: Clients, addresses: &HashSet<u64>) -> Result<SymbolListing> {
        let early =
            (self.0.filter(|_| addresses.is_empty())).and_then(|answer| answer.recv().ok()?.ok());
        let early = early.filter(|listing| listing.loads == loads(clients));
        early.map_or_else(|| SymbolListing::read(clients, addresses), Ok)
    }
}

impl SymbolListing {
    fn read(clients: Clients, addresses: &HashSet<u64>) -> Result<Self> {
        // Before the symbols, so that a module that is reloaded meanwhile is noticed.
        let loads = loads(clients);
        let symbols = Symbols::read(&wanted_symbols(clients), addresses)?;
        Ok(Self { symbols, loads })
    }

    pub fn loads_of(&self, client: ClientRef) -> Vec<ModuleLoad> {
        let loads = self.loads.get(client.kind as usize);
        loads.cloned().unwrap_or_default()
    }
}

fn loads(clients: Clients) -> Vec<Vec<ModuleLoad>> {
    let modules = clients.iter().map(|it| it.probes.modules().into_iter());
    (modules.map(|it| it.map(ModuleLoad::current).collect())).collect()
}

pub fn wanted_symbols(clients: Clients) -> HashSet<&'static str> {
    let tables = || clients.iter().map(|it| it.probes);
    let functions = tables()
        .flat_map(|table| table.functions)
        .chain(&table::DIRECTORY_LOCK);
    let protocols = tables().flat_map(|table| table.protocols);
    let points = protocols.flat_map(|it| it.begin.iter().chain([&it.end]).chain(&it.free));
    let names = functions
        .flat_map(|it| it.names.iter().chain(it.unless))
        .copied();
    let slow_paths = tables().flat_map(|table| table.slow_paths);
    let slow_paths = slow_paths.chain([&table::PENDING_LOOKUP]);
    let within = slow_paths.flat_map(|it| it.callers.names.iter().chain(it.callees.names));
    let fixed = TRAMPOLINES
        .into_iter()
        .chain([SUPERBLOCK_BIRTH, PER_CPU_POOLS, SAFE_TRAMPOLINES]);
    names
        .chain(points.map(|point| point.function))
        .chain(within.copied())
        .chain(
            tables()
                .flat_map(|it| it.own)
                .flat_map(|it| it.symbols)
                .copied(),
        )
        .chain(completions::FUNCTIONS)
        .chain([preemption::MODE])
        .chain(fixed)
        .collect()
}
