//! Takes a dentry, and gives its path and the id of its place.

use fstrace_common::count::{DentryPath, NAME_BYTES, PATH_BYTES, PATH_DEPTH, SlowCall};
use fstrace_common::discovery::file_type;
use fstrace_common::files::{FileName, place};

use crate::maps::PATH_DRAFT;
use crate::memory::{atomic_add_u32, found, hash, kernel, kernel_string, load, opaque, store};

/// Scratch space for what holds names, which are too large for the stack. Each CPU has one.
#[repr(C)]
pub struct Draft {
    /// How many programs want the draft. An fexit program can be preempted, so there may be two.
    claims: u32,
    pub call: SlowCall,
    pub file: FileName,
}

/// Does nothing if the draft is in use.
#[inline(always)]
pub fn with_draft(work: impl FnOnce(&mut Draft)) {
    let Some(draft) = found(PATH_DRAFT.get_ptr_mut(0)) else {
        return;
    };
    atomic_add_u32(&mut draft.claims, 1);
    if load(&draft.claims) == 1 {
        work(draft);
    }
    atomic_add_u32(&mut draft.claims, -1);
}

#[inline(always)]
pub fn parent(dentry: u64) -> u64 {
    kernel(dentry + offset!(dentry_parent))
}

/// Zero for a name that does not exist.
#[inline(always)]
pub fn inode(dentry: u64) -> u64 {
    kernel(dentry + offset!(dentry_inode))
}

/// The first of an inode's dentries, or zero.
#[inline(always)]
pub fn of_inode(inode: u64) -> u64 {
    match kernel::<u64>(inode + offset!(inode_aliases)) {
        0 => 0,
        link => link - offset!(dentry_alias),
    }
}

/// Addresses are soon used again for another file, so the id is made of the inode's number and
/// generation. The name's hash makes a renamed file another place.
#[inline(always)]
pub fn place(dentry: u64, inode: u64, mount: u32) -> u64 {
    let generation: u32 = kernel(inode + offset!(inode_generation));
    let id = hash(&[
        u64::from(mount) << 32 | u64::from(generation),
        kernel(inode + offset!(inode_number)),
        kernel(dentry + offset!(dentry_hash)),
    ]);
    let mode = kernel::<u16>(inode + offset!(inode_mode)) & file_type::MASK;
    let is_directory = opaque(u64::from(mode ^ file_type::DIRECTORY)).wrapping_sub(1) >> 63;
    place::with_kind(id, place::FILE + opaque(is_directory))
}

#[inline(always)]
pub fn read_name(name: &mut [u8], dentry: u64) -> i64 {
    kernel_string(name, kernel(dentry + offset!(dentry_name)))
}

/// Copies the names from `dentry` upwards. The loop has no branch, as the verifier would follow each
/// through every turn, for every probed function. So it does not stop at the root, which is its own
/// parent and is named `/`.
#[inline(always)]
pub fn read_path(path: &mut DentryPath, mut dentry: u64) {
    const FULL: u64 = PATH_BYTES as u64 - 1;
    store(&mut path.length, 0);
    for _ in 0..PATH_DEPTH {
        let length = u64::from(load(&path.length));
        let past_full = opaque(opaque(FULL.wrapping_sub(length)) >> 63);
        let at = (length | past_full.wrapping_neg()) & FULL;
        let copied = read_name(&mut path.names[at as usize..][..NAME_BYTES], dentry);
        let copied = copied & !opaque((copied >> 63) as u64) as i64;
        store(&mut path.length, (length + copied as u64) as u32);
        dentry = parent(dentry);
    }
}
