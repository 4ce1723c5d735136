//! Typed access to the probes' queues and hash maps.

use std::collections::HashSet;
use std::os::fd::AsFd;

use anyhow::Result;
use aya::maps::{HashMap, IterableMap, Map, MapData};
use aya_obj::generated::{BPF_ANY, BPF_NOEXIST};
use bytemuck::Pod;

use super::marks::Mark;
use crate::kernel::preemption::undisturbed;
use crate::kernel::sys;

#[repr(transparent)]
#[derive(Clone, Copy)]
pub(super) struct Plain<T>(pub T);

// SAFETY: bytemuck's `Pod` promises all that aya's does.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

pub struct QueueMap<T: Pod>(aya::maps::Queue<MapData, Plain<T>>);

impl<T: Pod> QueueMap<T> {
    pub(super) fn new(map: MapData) -> Result<Self> {
        Ok(Self(Map::Queue(map).try_into()?))
    }

    /// Empties the queue, but stops at its capacity, however fast the probes refill it.
    pub fn drain(&mut self) -> Vec<T> {
        let capacity = self.0.capacity() as usize;
        std::iter::from_fn(|| self.0.pop(0).ok())
            .take(capacity)
            .map(|Plain(item)| item)
            .collect()
    }
}

/// A BPF hash map.
pub struct HashTable<K: Pod, V: Pod> {
    map: HashMap<MapData, Plain<K>, Plain<V>>,
    capacity: usize,
    /// While it is clear, the map is empty.
    mark: Option<Mark>,
}

impl<K: Pod, V: Pod> HashTable<K, V> {
    pub(in crate::kernel) fn new(map: MapData) -> Result<Self> {
        Ok(Self {
            capacity: map.info()?.max_entries() as usize,
            map: Map::HashMap(map).try_into()?,
            mark: None,
        })
    }

    pub(super) fn marked(map: MapData, mark: Mark) -> Result<Self> {
        let mark = Some(mark);
        Ok(Self {
            mark,
            ..Self::new(map)?
        })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    fn set_mark(&self) {
        self.mark.iter().for_each(Mark::set);
    }

    pub fn get(&self, key: &K) -> Option<V> {
        undisturbed(|| self.map.get(&Plain(*key), 0))
            .ok()
            .map(|Plain(value)| value)
    }

    pub fn set(&mut self, key: K, value: V) -> Result<()> {
        undisturbed(|| self.map.insert(Plain(key), Plain(value), BPF_ANY.into()))?;
        self.set_mark();
        Ok(())
    }

    /// The value that `key` has afterwards: the one it had, or else `value`.
    pub fn get_or_insert(&mut self, key: K, value: V) -> Option<V> {
        self.get(&key).or_else(|| {
            let _ = undisturbed(|| {
                self.map
                    .insert(Plain(key), Plain(value), BPF_NOEXIST.into())
            });
            self.set_mark();
            self.get(&key)
        })
    }

    /// Tells whether the key was present.
    pub fn remove(&mut self, key: &K) -> bool {
        undisturbed(|| self.map.remove(&Plain(*key))).is_ok()
    }

    pub fn entries(&self) -> Vec<(K, V)> {
        // Most tables are empty most of the time. Without a mark, asking for a first key is the
        // quickest check.
        if self.mark.as_ref().is_some_and(|mark| !mark.take()) || self.map.keys().next().is_none() {
            return Vec::new();
        }
        self.set_mark();
        // SAFETY: aya compared the sizes of `K` and `V` with the map's.
        undisturbed(|| unsafe { sys::lookup_batches(self.map.map().fd().as_fd()) })
            .unwrap_or_else(|_| self.entries_one_by_one())
    }

    fn entries_one_by_one(&self) -> Vec<(K, V)> {
        // The kernel restarts the walk whenever a probe deletes the current key, so it is bounded.
        let limit = 4 * self.capacity();
        let mut seen = HashSet::new();
        let keys = self.map.keys().take(limit).map_while(Result::ok);
        keys.filter(|Plain(key)| seen.insert(bytemuck::bytes_of(key).to_vec()))
            .filter_map(|Plain(key)| Some((key, self.get(&key)?)))
            .collect()
    }

    /// Removes and gives the entries whose keys are `wanted`.
    pub fn drain(&mut self, wanted: impl Fn(&K) -> bool) -> Vec<(K, V)> {
        let mut entries = self.entries();
        entries.retain(|(key, _)| wanted(key));
        if entries.is_empty() {
            return entries;
        }
        let keys: Vec<K> = entries.iter().map(|(key, _)| *key).collect();
        // SAFETY: as in `entries`.
        if undisturbed(|| unsafe { sys::delete_batch(self.map.map().fd().as_fd(), &keys) }).is_err()
        {
            for key in &keys {
                self.remove(key);
            }
        }
        entries
    }
}
