//! Has FUSE requests counted by file for as long as `fop` is the top layer. Under a `vfs` call that
//! would only tell the same again, at a cost.

use fstrace_common::files::InodeTable;
use fstrace_common::settings::Offsets;

use super::drain::NodeState;
use crate::kernel::{KernelReader, KernelTypes, find_inode_table};
use crate::model::Layer;

const NOT_FOUND: &str = "FUSE requests get no paths, as this kernel's table of inodes was not \
                         found; that needs /sys mounted, or a newer fstrace";

pub struct RequestFiles {
    types: KernelTypes,
    offsets: Offsets,
    /// `None` until it has been looked for.
    table: Option<InodeTable>,
}

impl RequestFiles {
    pub fn new(types: KernelTypes, offsets: Offsets) -> Self {
        let table = None;
        Self {
            types,
            offsets,
            table,
        }
    }

    pub fn follow(&mut self, node: &mut NodeState) {
        let is_top = (node.mounts.live()).any(|(_, it)| it.mount.top_layer == Layer::Fop);
        let find = || {
            let memory = KernelReader::new(&node.maps);
            // A chain may change while it is read.
            let search = |btf| (0..3).find_map(|_| find_inode_table(btf, &self.offsets, &memory));
            let btf = self.types.get();
            let found = btf.as_deref().ok().and_then(search);
            found.unwrap_or_else(|| {
                node.journal.warn(NOT_FOUND.to_owned());
                InodeTable::default()
            })
        };
        let table = is_top.then(|| *self.table.get_or_insert_with(find));
        node.maps.control.set_inode_table(table.unwrap_or_default());
    }
}
