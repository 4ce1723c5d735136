//! Takes what `blocked` and `doctor` found on this node, and orders it for their listings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::analysis::Blocked;
use crate::fs;
use crate::model::{Diagnosis, FileSystem, ServerQueue};

pub struct BlockedListing {
    pub calls: Vec<Blocked>,
    /// The kernel's stacks by thread, if they were asked for.
    pub stacks: Option<HashMap<u32, Vec<String>>>,
    pub servers: Vec<ServerQueue>,
}

impl BlockedListing {
    pub fn stack(&self, call: &Blocked) -> Option<&[String]> {
        Some(self.stacks.as_ref()?.get(&call.caller.tid?)?)
    }

    /// Each stack once with its calls, the commonest first.
    pub fn by_stack(&self) -> Vec<(&[String], Vec<&Blocked>)> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for call in &self.calls {
            if let Some(stack) = self.stack(call) {
                alike.entry(stack).or_default().push(call);
            }
        }
        let mut alike = Vec::from_iter(alike);
        alike.sort_by_key(|(_, calls)| Reverse(calls.len()));
        alike
    }
}

impl Diagnosis {
    pub fn mounted_file_systems(&self) -> impl Iterator<Item = FileSystem> {
        let mounted = self.mounts.iter().map(|mount| mount.fs).unique();
        mounted.sorted_by_key(|it| fs::diagnosis::listing_order(*it))
    }
}
