//! Tells user space which tables are worth reading.

use core::borrow::Borrow;
use core::ops::Deref;

use aya_ebpf::maps::HashMap;

use crate::memory::{control, load, store};

/// Takes one of [`fstrace_common::mark`].
#[inline(always)]
pub fn set(index: usize) {
    let mark = &mut control().marks[index];
    // Every call reads this cache line, so it is written only to change it.
    if load(mark) == 0 {
        store(mark, 1);
    }
}

/// A hash map that sets its mark when it is added to.
#[repr(transparent)]
pub struct MarkedMap<K, V, const MARK: usize>(HashMap<K, V>);

impl<K, V, const MARK: usize> MarkedMap<K, V, MARK> {
    pub const fn with_max_entries(entries: u32) -> Self {
        Self(HashMap::with_max_entries(entries, 0))
    }

    #[inline(always)]
    pub fn insert(&self, key: impl Borrow<K>, value: &V, flags: u64) -> Result<(), i32> {
        let result = self.0.insert(key, value, flags);
        // Afterwards, as user space clears a mark before it reads the table.
        set(MARK);
        result
    }
}

impl<K, V, const MARK: usize> Deref for MarkedMap<K, V, MARK> {
    type Target = HashMap<K, V>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
