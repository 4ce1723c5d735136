//! Counts a finished call for its file. A file that gets no room counts for its directory, and a
//! directory that gets none for no place at all.

use aya_ebpf::bindings::BPF_NOEXIST;
use fstrace_common::count::Call;
use fstrace_common::files::{self, FileCell, FileQuota, cost_slot, is_costly, place};

use crate::maps::{DIRECTORY_NAMES, FILE_CELLS, FILE_NAMES};
use crate::memory::{atomic_add, atomic_add_u32, control, found, load, opaque, store, zeroed};
use crate::{dentry, front};

#[inline(always)]
pub fn is_wanted() -> bool {
    constant!(SETTINGS.files) != 0
}

/// A finished call, as far as it chooses a cell.
pub struct FileCall<'a> {
    pub call: &'a Call,
    /// One of [`files::size`].
    pub size: u8,
    pub duration_ns: u64,
}

/// A dentry and its place.
#[derive(Clone, Copy)]
pub struct Subject {
    dentry: u64,
    pub place: u64,
}

impl Subject {
    /// A call on a name, or on one that does not exist, is about the directory that holds it.
    #[inline(always)]
    pub fn new(mut dentry: u64, is_on_name: bool, mount: u32) -> Self {
        if constant!(SETTINGS.paths) == 0 || dentry == 0 {
            let place = place::NOWHERE;
            return Self { dentry, place };
        }
        let mut inode = if is_on_name { 0 } else { dentry::inode(dentry) };
        if inode == 0 {
            dentry = dentry::parent(dentry);
            inode = dentry::inode(dentry);
        }
        let place = dentry::place(dentry, inode, mount);
        Self { dentry, place }
    }
}

#[inline(always)]
pub fn add(cell: &mut FileCell, duration_ns: u64, bytes: u64, order: u64) {
    atomic_add_u32(&mut cell.counts[opaque(order) as usize % 4], 1);
    atomic_add(&mut cell.total_ns, duration_ns);
    atomic_add(&mut cell.bytes, bytes);
    if duration_ns > load(&cell.max_ns) {
        store(&mut cell.max_ns, duration_ns);
    }
}

impl FileCall<'_> {
    /// Like [`Self::cell_at`], for calls that are likely to come again.
    #[inline(always)]
    pub fn busy_cell_at(&self, place: u64) -> Option<&'static mut FileCell> {
        let key = self.key(place);
        front::file_cell(key, || found(FILE_CELLS.get_ptr_mut(key)))
    }

    /// The cell that such calls have at `place` already.
    #[inline(always)]
    fn cell_at(&self, place: u64) -> Option<&'static mut FileCell> {
        found(FILE_CELLS.get_ptr_mut(self.key(place)))
    }

    /// The cell for the subject, or for the nearest place to it that has room.
    #[inline(always)]
    pub fn cell_for(&self, subject: Subject) -> Option<&'static mut FileCell> {
        if let Some(cell) = self.cell_at(subject.place) {
            return Some(cell);
        }
        let quota = &mut control().files[opaque(self.call.generation.into()) as usize % 2];
        let place = match subject.place {
            place::NOWHERE => place::NOWHERE,
            _ => self.admit(subject, quota),
        };
        if let Some(cell) = self.cell_at(place) {
            return Some(cell);
        }
        let mut empty = FileCell {
            call: *self.call,
            place,
            ..zeroed()
        };
        empty.call.doubling = self.size;
        atomic_add_u32(&mut quota.cells, 1);
        // If another CPU has just added the cell, the lookup finds that one.
        let _ = FILE_CELLS.insert(self.key(place), &empty, BPF_NOEXIST.into());
        self.cell_at(place)
    }

    /// A key of one word makes a lookup far cheaper than the call and its place would.
    #[inline(always)]
    fn key(&self, place: u64) -> u64 {
        files::cell_key(self.call, self.size, place)
    }

    /// The place to count for, whose name user space will find.
    #[inline(always)]
    fn admit(&self, subject: Subject, quota: &mut FileQuota) -> u64 {
        atomic_add(&mut quota.unplaced_ns, self.duration_ns);
        let is_costly = self.spend(subject.place, quota);
        let (mut directory, mut has_costly_directory) = (subject, is_costly);
        if place::kind(subject.place) == place::FILE {
            directory.dentry = dentry::parent(subject.dentry);
            let inode = dentry::inode(directory.dentry);
            directory.place = dentry::place(directory.dentry, inode, self.call.mount);
            has_costly_directory |= self.spend(directory.place, quota);
        }
        if !files::DIRECTORY_CELLS.admits(load(&quota.cells), has_costly_directory)
            || !self.name_directory(directory, has_costly_directory, quota)
        {
            return place::NOWHERE;
        }
        if subject.place == directory.place
            || files::FILE_CELLS.admits(load(&quota.cells), is_costly)
                && self.name_file(subject, directory.place, is_costly, quota)
        {
            return subject.place;
        }
        place::with_kind(directory.place, place::OTHER_FILES)
    }

    /// Adds the call's time to a place's, and gives 1 if that place is now costly.
    #[inline(always)]
    fn spend(&self, place: u64, quota: &mut FileQuota) -> u64 {
        let spent_ns = &mut quota.spent_ns[cost_slot(opaque(place))];
        atomic_add(spent_ns, self.duration_ns);
        opaque(is_costly(load(spent_ns), load(&quota.unplaced_ns)))
    }

    #[inline(always)]
    fn name_directory(&self, directory: Subject, is_costly: u64, quota: &mut FileQuota) -> bool {
        let key = files::key(directory.place, self.call.generation);
        let is_named = || DIRECTORY_NAMES.get_ptr(key).is_some();
        if !is_named() && files::DIRECTORY_NAMES.admits(load(&quota.directory_names), is_costly) {
            atomic_add_u32(&mut quota.directory_names, 1);
            dentry::with_draft(|draft| {
                dentry::read_path(&mut draft.call.path, directory.dentry);
                let _ = DIRECTORY_NAMES.insert(key, &draft.call.path, BPF_NOEXIST.into());
            });
        }
        is_named()
    }

    #[inline(always)]
    fn name_file(
        &self,
        file: Subject,
        directory: u64,
        is_costly: u64,
        quota: &mut FileQuota,
    ) -> bool {
        let key = files::key(file.place, self.call.generation);
        let is_named = || FILE_NAMES.get_ptr(key).is_some();
        if !is_named() && files::FILE_NAMES.admits(load(&quota.file_names), is_costly) {
            atomic_add_u32(&mut quota.file_names, 1);
            dentry::with_draft(|draft| {
                draft.file.directory = directory;
                dentry::read_name(&mut draft.file.name, file.dentry);
                let _ = FILE_NAMES.insert(key, &draft.file, BPF_NOEXIST.into());
            });
        }
        is_named()
    }
}
