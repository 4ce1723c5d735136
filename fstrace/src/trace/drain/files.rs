//! Takes a generation's cells and names of files, and gives the calls at each place.

use std::collections::HashMap;

use fstrace_common::count::Call;
use fstrace_common::files::{FileCell, is_of_generation, order, place, size};

use super::path::DentryNames;
use super::{LeftFaults, NodeState};
use crate::kernel::{Maps, procfs};
use crate::model::{Accesses, FileCalls, Filter, Place, SizeBucket, Verdict};

#[derive(Default)]
pub struct FileCells {
    cells: Vec<FileCell>,
    /// By the id of a place, without its kind. A fault that is left counts in a later generation, so
    /// its name is kept until then.
    names: HashMap<u64, DentryNames>,
}

impl FileCells {
    /// Empties the probes' tables of a generation that they have left.
    pub fn drain(&mut self, maps: &mut Maps, generation: u32) {
        let is_idle = |key: &u64| is_of_generation(*key, generation);
        let mut cells = maps.file_cells.drain(is_idle);
        cells.extend(maps.front_file_cells.drain(generation));
        self.cells = cells.into_iter().map(|(_, cell)| cell).collect();
        for (key, path) in maps.directory_names.drain(is_idle) {
            let names = DentryNames::of_path(&path);
            self.names.extend(names.map(|names| (hash_of(key), names)));
        }
        for (key, file) in maps.file_names.drain(is_idle) {
            let name = procfs::text(procfs::until_nul(&file.name));
            // A file that was opened by its handle has no name, and is called `/`.
            if let Some(directory) = self.names.get(&hash_of(file.directory))
                && !name.contains('/')
            {
                self.names.insert(hash_of(key), directory.joined(&name));
            }
        }
    }

    /// Leaves out the calls of owners that `filter` rejects, which would take the room of others'.
    pub fn take(
        &mut self,
        faults: &LeftFaults,
        filter: &Filter,
        node: &mut NodeState,
    ) -> Vec<(Call, FileCalls)> {
        let mut cells = std::mem::take(&mut self.cells);
        cells.extend(faults.file_cells());
        cells.retain(|cell| {
            cell.count() > 0 && filter.judge_owner(node.owners.peek(cell.call.owner)) != Verdict::No
        });
        let mut places = HashMap::new();
        let calls = cells.iter().map(|cell| {
            let place = (places.entry(cell.place)).or_insert_with(|| self.place(cell, node));
            (cell.call, calls_of(cell, place.clone()))
        });
        let calls = calls.collect();
        let awaited = faults.awaited_places.iter().map(|id| hash_of(*id));
        self.names = (awaited.filter_map(|id| self.names.remove_entry(&id))).collect();
        calls
    }

    fn place(&self, cell: &FileCell, node: &mut NodeState) -> Option<Place> {
        let names = self.names.get(&hash_of(cell.place))?;
        let path = node.path(names, cell.call.mount).text.into();
        match place::kind(cell.place) {
            place::FILE => Some(Place::File(path)),
            place::DIRECTORY => Some(Place::Dir(path)),
            place::OTHER_FILES => Some(Place::OthersIn(path)),
            _ => None,
        }
    }
}

fn hash_of(id: u64) -> u64 {
    place::with_kind(id, 0)
}

fn calls_of(cell: &FileCell, place: Option<Place>) -> FileCalls {
    let bucket = size::low(cell.call.doubling).map(|low_bytes| SizeBucket {
        low_bytes,
        count: cell.count(),
        bytes: cell.bytes,
        total_ns: cell.total_ns,
    });
    FileCalls {
        place,
        count: cell.count(),
        bytes: cell.bytes,
        total_ns: cell.total_ns,
        // The probes write the maximum without a lock, and may lose a race.
        max_ns: cell.max_ns.max(cell.total_ns / cell.count()),
        accesses: Accesses {
            sizes: Vec::from_iter(bucket),
            sequential: cell.counts[order::SEQUENTIAL as usize].into(),
            jumps: cell.counts[order::JUMP as usize].into(),
        },
    }
}
