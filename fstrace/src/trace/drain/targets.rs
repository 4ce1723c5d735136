//! The servers' names that have been read from the probes, by their hashes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::kernel::{Maps, procfs};
use crate::model::Text;
use crate::trace::client::Clients;
use crate::trace::mounts::Mounts;
use crate::trace::probes::table::ServerNames;

/// A quarter of what the probes' table holds.
const CROWDED: usize = 4096;

#[derive(Default)]
pub struct ProbedTargets(HashMap<u32, Text>);

impl ProbedTargets {
    pub fn get(&mut self, hash: u32, maps: &Maps) -> Option<Text> {
        if let Entry::Vacant(place) = self.0.entry(hash) {
            let name = maps.targets.get(&hash)?;
            let name = procfs::text(procfs::until_nul(bytemuck::bytes_of(&name)));
            place.insert(name.into());
        }
        self.0.get(&hash).cloned()
    }

    /// Forgets the devices of mounts that have gone. Each mount has devices of its own, so an
    /// automounter would otherwise fill the probes' table.
    pub fn sweep(&mut self, maps: &mut Maps, mounts: &Mounts) {
        for hash in self.forget(mounts.clients, |superblock| {
            mounts.at_address(|it| it == superblock).is_none()
        }) {
            maps.targets.remove(&hash);
        }
    }

    fn forget(&mut self, clients: Clients, is_gone: impl Fn(u64) -> bool) -> Vec<u32> {
        if self.0.len() < CROWDED {
            return Vec::new();
        }
        let protocols = || clients.iter().flat_map(|it| it.probes.protocols);
        let is_stale = |name: &str| {
            protocols().any(|protocol| match protocol.names.servers {
                ServerNames::ByDevice(parse) => parse(name).is_some_and(|(_, it)| is_gone(it)),
                ServerNames::Numbered(_) | ServerNames::ByAddress => false,
            })
        };
        let stale = self.0.extract_if(|_, name| is_stale(name));
        stale.map(|(hash, _)| hash).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_mounts_that_are_gone_make_room() {
        let name = |mount: u32| (mount, format!("a-OST0000-osc-{mount:x}").into());
        let mut names = ProbedTargets((1..=CROWDED as u32).map(name).collect());
        names.0.insert(0, "home-client-2".into());
        assert_eq!(
            names
                .forget(crate::fs::tracing::clients(), |mount| mount != 7)
                .len(),
            CROWDED - 1
        );
        assert!(names.0.contains_key(&0) && names.0.contains_key(&7));
    }
}
