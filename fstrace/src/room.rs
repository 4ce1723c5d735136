//! Tables give back the room that a burst of processes took.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};

/// Shrinks a table that is mostly empty. One whose size only wavers is left alone.
pub fn give_back<K: Eq + Hash, V>(table: &mut HashMap<K, V, impl BuildHasher>) {
    const ALWAYS_KEPT: usize = 128;
    let needed = table.len().max(ALWAYS_KEPT);
    if table.capacity() > 8 * needed {
        table.shrink_to(2 * needed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_table_that_is_mostly_empty_shrinks() {
        let mut table: HashMap<u32, ()> = (0..100_000).map(|key| (key, ())).collect();
        table.retain(|key, ()| *key < 50_000);
        give_back(&mut table);
        assert!(table.capacity() >= 57_344);
        table.retain(|key, ()| *key < 10);
        give_back(&mut table);
        assert!(table.capacity() < 1000 && table.len() == 10);
    }
}
