//! Notes the names of a task's cgroups, which may be gone before user space could look.

use aya_ebpf::bindings::BPF_ANY;
use fstrace_common::identity::{CgroupPath, HIERARCHIES, cgroup};

use crate::maps::{CGROUP_DRAFT, CGROUPS, SETTINGS};
use crate::memory::{found, kernel, kernel_string, load, store};

/// Per-CPU scratch space, as a path is too large for the stack.
#[repr(C)]
pub struct Draft {
    /// Kept off the stack, where the verifier would follow each combination of their values.
    keys: [u64; HIERARCHIES],
    path: CgroupPath,
}

/// Which program is calling. Each has its own [`Draft`], since one may preempt another.
#[derive(Clone, Copy)]
pub enum Occasion {
    Fork,
    Exec,
    Move,
}

#[inline(always)]
pub fn note(task: u64, occasion: Occasion, keys: &mut [u64; HIERARCHIES]) {
    let Some(draft) = found(CGROUP_DRAFT.get_ptr_mut(occasion as u32)) else {
        return;
    };
    let set: u64 = kernel(task + offset!(task_cgroups));
    let offsets = &SETTINGS.offsets.css_set_hierarchies;
    for (index, (key, offset)) in draft.keys.iter_mut().zip(offsets).enumerate() {
        store(key, cgroup::NONE);
        let offset = load(offset);
        if offset == u64::MAX {
            continue;
        }
        let mut group: u64 = kernel(set + offset);
        if index > 0 {
            group = kernel(group + offset!(css_cgroup));
        }
        store(key, note_one(group, &mut draft.path));
    }
    for (key, noted) in keys.iter_mut().zip(&draft.keys) {
        *key = load(noted);
    }
}

#[inline(always)]
fn note_one(group: u64, draft: &mut CgroupPath) -> u64 {
    // A cgroup's serial number is never reused. A root's may be zero, which means `cgroup::NONE`.
    let key = kernel::<u64>(group + offset!(cgroup_serial)) + 1;
    if CGROUPS.get_ptr(key).is_some() {
        return key;
    }
    // Above the root every read fails and leaves an empty name, so the loop needs no exit.
    let mut node: u64 = kernel(group + offset!(cgroup_node));
    for name in &mut draft.names {
        kernel_string(name, kernel(node + offset!(kernfs_name)));
        node = kernel(node + offset!(kernfs_parent));
    }
    match CGROUPS.insert(key, &*draft, BPF_ANY.into()) {
        Ok(()) => key,
        Err(_) => {
            diagnose!("a cgroup is unknown: the table of cgroups is full");
            cgroup::UNKNOWN
        }
    }
}
