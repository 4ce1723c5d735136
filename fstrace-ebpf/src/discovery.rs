//! Notes the operation tables of the inodes and mappings that calls bring into being. User space
//! cannot find those that are gone again before it looks.

use aya_ebpf::bindings::BPF_NOEXIST;
use fstrace_common::discovery::{SeenTables, file_type, reveals};
use fstrace_common::thread::Frame;

use crate::maps::{PROBE, SEEN_TABLES};
use crate::memory::{kernel, locate};

/// Takes the frame of a call that has just returned.
#[inline(always)]
pub fn note_tables(frame: &Frame) {
    let (addresses, file_type) = match constant!(PROBE.reveals) {
        reveals::INODE => {
            let inode: u64 = kernel(frame.object + offset!(dentry_inode));
            let mapping: u64 = kernel(inode + offset!(inode_mapping));
            let addresses = [
                kernel(inode + offset!(inode_operations)),
                kernel(inode + offset!(inode_file_operations)),
                kernel(mapping + offset!(mapping_operations)),
            ];
            let mode: u16 = kernel(inode + offset!(inode_mode));
            (addresses, mode & file_type::MASK)
        }
        reveals::MAPPING => {
            let table = kernel(locate(frame.saved[0], &PROBE.mode));
            ([table, 0, 0], file_type::MAPPING)
        }
        _ => return,
    };
    let seen = SeenTables {
        addresses,
        mount_kind: constant!(PROBE.mount_kind),
        file_type,
        padding: 0,
    };
    // A lookup takes no lock, unlike an insertion.
    if addresses[0] != 0 && SEEN_TABLES.get_ptr(&seen).is_none() {
        let _ = SEEN_TABLES.insert(&seen, 0, BPF_NOEXIST.into());
    }
}
