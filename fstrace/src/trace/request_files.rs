//! Has FUSE requests counted by file for as long as `fop` is the top layer. Under a `vfs` call that
//! would only tell the same again, at a cost.

use std::sync::Arc;

use fstrace_common::files::InodeTable;
use fstrace_common::settings::Offsets;

use super::drain::NodeState;
use crate::kernel::{Btf, KernelReader, find_inode_table};
use crate::model::Layer;

const NOT_FOUND: &str = "FUSE requests get no paths, as this kernel's table of inodes was not \
                         found; that needs /sys mounted, or a newer fstrace";

pub struct RequestFiles {
    btf: Arc<Btf>,
    offsets: Offsets,
    /// `None` until it has been looked for.
    table: Option<InodeTable>,
}

impl RequestFiles {
    pub fn new(btf: Arc<Btf>, offsets: Offsets) -> Self {
        let table = None;
        Self {
            btf,
            offsets,
            table,
        }
    }

    pub fn follow(&mut self, node: &mut NodeState) {
        let is_top = (node.mounts.live()).any(|(_, it)| it.mount.top_layer == Layer::Fop);
        let find = || {
            let memory = KernelReader::new(&node.maps);
            // A chain may change while it is read.
            let found = (0..3).find_map(|_| find_inode_table(&self.btf, &self.offsets, &memory));
            found.unwrap_or_else(|| {
                node.journal.warn(NOT_FOUND.to_owned());
                InodeTable::default()
            })
        };
        let table = is_top.then(|| *self.table.get_or_insert_with(find));
        node.maps.control.set_inode_table(table.unwrap_or_default());
    }
}
