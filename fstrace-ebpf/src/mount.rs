//! Takes a superblock, and gives its mount id. A new mount is traced from its first call.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::macros::kprobe;
use aya_ebpf::programs::ProbeContext;
use fstrace_common::fuse::Subtype;
use fstrace_common::identity::mount;
use fstrace_common::probe::{mount_by, word};

use crate::maps::{MOUNTS, SUBTYPES};
use crate::memory::{
    atomic_add_u32, context_word, control, found, kernel, kernel_string, now_ns, number,
};

#[inline(always)]
pub fn known(superblock: u64) -> Option<u32> {
    found(MOUNTS.get_ptr_mut(superblock)).map(|id| *id)
}

/// The id of the mount, which is registered if it is new and the current probe traces it.
#[inline(always)]
pub fn admit(superblock: u64) -> Option<u32> {
    if let Some(id) = known(superblock) {
        return Some(id);
    }
    let superblock = number(superblock);
    let is_of_type =
        || kernel::<u64>(superblock + offset!(superblock_type)) == constant!(PROBE.fs_type);
    let kind = match constant!(PROBE.mount) {
        mount_by::SUPERBLOCK if superblock != 0 => constant!(PROBE.mount_kind),
        mount_by::TYPE if is_of_type() => constant!(PROBE.mount_kind),
        mount_by::SUBTYPE => kind_by_subtype(superblock)?,
        _ => return None,
    };
    let id = mount::new(now_ns(), superblock, kind);
    let _ = MOUNTS.insert(superblock, id, BPF_NOEXIST.into());
    let id = known(superblock);
    if id.is_none() {
        diagnose!("a mount is not traced: the table of mounts is full");
    }
    id
}

#[inline(always)]
fn kind_by_subtype(superblock: u64) -> Option<u32> {
    let mut subtype: Subtype = [0; 3];
    let name = kernel(superblock + offset!(superblock_subtype));
    kernel_string(bytemuck::bytes_of_mut(&mut subtype), name);
    let kind = *found(SUBTYPES.get_ptr_mut(&subtype))?;
    is_in_first_user_namespace(superblock).then_some(kind)
}

/// In a user namespace anybody can mount as many file systems of any name as they like.
#[inline(always)]
fn is_in_first_user_namespace(superblock: u64) -> bool {
    let namespace: u64 = kernel(superblock + offset!(superblock_namespace));
    kernel::<u32>(namespace + offset!(user_namespace_level)) == 0
}

/// Forgets the mount id at a new superblock's address, which a traced one may have had before.
#[kprobe]
fn superblock_born(context: ProbeContext) -> u32 {
    if MOUNTS
        .remove(context_word::<{ word::SUBJECT }>(&context))
        .is_ok()
    {
        atomic_add_u32(&mut control().epoch, 1);
    }
    0
}
