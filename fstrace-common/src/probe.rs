//! The description of one probed function, which the loader patches into the shared programs.
//!
//! It is read-only data, so the verifier drops every branch that this function does not take.

use bytemuck::{Pod, Zeroable};

use crate::count::MISSING;
use crate::request::RequestLayout;
use crate::{fuse, sunrpc};

/// The 8-byte words that a program reads from its context: registers, or fentry's arguments.
///
/// The verifier wants a word's offset in the instruction itself. So programs load from a marker
/// offset, and the loader rewrites it for the function, mechanism and architecture.
pub mod word {
    /// The argument that the call is about, such as a file, a dentry or a request.
    pub const SUBJECT: usize = 0;
    /// Another argument that leads to the superblock, where the subject may not.
    pub const ANCHOR: usize = 1;
    /// `FIRST` and `SECOND` are any further arguments that the program needs.
    pub const FIRST: usize = 2;
    pub const SECOND: usize = 3;
    pub const RETURN: usize = 4;
    pub const STACK: usize = 5;
    pub const COUNT: usize = 6;

    pub const fn marker(word: usize) -> i16 {
        0x7000 + 8 * word as i16
    }
}

pub const MAX_HOPS: usize = 3;

/// A way from one kernel pointer to another: load the pointer at each offset, then add `bias`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Route {
    pub offsets: [i64; MAX_HOPS],
    pub hops: u64,
    pub bias: i64,
}

/// Values of [`Probe::mount`]: how a call finds its mount.
pub mod mount_by {
    /// Every superblock that reaches this function is traced.
    pub const SUPERBLOCK: u32 = 0;
    /// Every superblock whose subtype is in the map of subtypes is traced.
    pub const SUBTYPE: u32 = 1;
    /// The function serves any file system, so only superblocks already known are traced.
    pub const KNOWN: u32 = 2;
    /// The mount is that of the `vfs` call that the thread is in.
    pub const ENCLOSING: u32 = 3;
    /// Every superblock of [`super::Probe::fs_type`] is traced.
    pub const TYPE: u32 = 4;
}

/// Values of [`Probe::variant`]: when a call counts as [`Probe::other_op`].
pub mod variant {
    pub const NEVER: u32 = 0;
    /// The call is on a directory. [`super::Probe::mode`] leads from the first word to the mode.
    pub const IF_DIRECTORY: u32 = 1;
    /// The first word is null.
    pub const IF_NULL: u32 = 2;
    /// Like `IF_DIRECTORY`, but calls on anything else are not traced at all.
    pub const ONLY_DIRECTORY: u32 = 3;
}

/// Values of [`Probe::ending`]: what the return value means.
pub mod ending {
    /// A negative errno, or anything else for success.
    pub const STATUS: u32 = 0;
    pub const BYTES: u32 = 1;
    /// A count of bytes. The first word is an `iov_iter` that says how many were asked for.
    pub const ITER_BYTES: u32 = 2;
    /// A dentry, null for the one that was passed, or an error.
    pub const LOOKUP: u32 = 3;
    /// The first word is the file, and the second leads to the flags that say what was done.
    pub const ATOMIC_OPEN: u32 = 4;
    /// `VM_FAULT_*` bits.
    pub const FAULT: u32 = 5;
    pub const NOTHING: u32 = 6;
}

/// Values of [`Probe::file_use`]: what a call does with the file that it is about.
pub mod file_use {
    pub const OTHER: u16 = 0;
    /// The call is on a name, and so counts for the directory that holds it.
    pub const NAME: u16 = 1;
    pub const READ: u16 = 2;
    pub const WRITE: u16 = 3;
    /// The call's object is a file that is being opened or closed.
    pub const OPEN_OR_CLOSE: u16 = 4;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Probe {
    /// Leads from the subject word to the object: the file, dentry or inode that the call is about.
    pub object: Route,
    /// Leads to the superblock from the object, or from the anchor word if `anchored`.
    pub superblock: Route,
    /// Leads from the object to the dentry that gives its path, if `has_path`.
    pub dentry: Route,
    pub mode: Route,
    /// For a probe of the `rpc` layer, whose subject is the request.
    pub request: RequestLayout,
    /// The routes of `request` do not come from the module's own BTF. The probe takes them from
    /// its [`crate::calibration::Calibration`] instead, and checks them on each request.
    pub calibrated: u64,
    /// The kretprobe trampoline's address, which the stack holds in place of a return address while
    /// the return probe is armed. Zero if unknown.
    pub guard: u64,
    /// For [`mount_by::TYPE`], the address of the `file_system_type`.
    pub fs_type: u64,
    pub fuse: fuse::KernelLayout,
    pub event: sunrpc::EventFields,
    pub id: u16,
    pub op: u16,
    pub other_op: u16,
    /// The operation that an atomic open counts as when it only looks the name up.
    pub lookup_op: u16,
    /// An errno that asks the caller to try another way, and so is no error.
    pub retry_errno: u16,
    /// An errno that means [`MISSING`].
    pub missing_errno: u16,
    pub layer: u32,
    /// The kind that the probe gives a new mount: see [`crate::identity::mount`].
    pub mount_kind: u32,
    /// The kinds of the mounts that the probe traces, with a bit for each.
    pub mount_kinds: u32,
    /// One of [`crate::discovery::reveals`].
    pub reveals: u32,
    pub mount: u32,
    pub variant: u32,
    pub ending: u32,
    /// The subject is a `kiocb` that begins with its file, its position and its completion.
    pub usual_kiocb: u16,
    /// The offset from the second word to an atomic open's flags. `created_flag` and `opened_flag`
    /// are bits of those flags.
    pub flags_offset: u16,
    pub created_flag: u32,
    pub opened_flag: u32,
    /// The function returns an `int`, so the register's upper half is noise.
    pub narrow: u8,
    pub anchored: u8,
    pub has_path: u8,
    /// The program runs as fentry or fexit, where pointers can be followed without a helper.
    pub trampoline: u8,
    /// The subject is the current `task_struct` rather than an argument.
    pub of_task: u32,
    /// The wait counts only outside a `vfs` call. Inside one, that call's time already includes it.
    pub outermost: u16,
    /// One of [`file_use`].
    pub file_use: u16,
}

pub const ENOENT: u16 = 2;
pub const ECHILD: u16 = 10;
pub const EAGAIN: u16 = 11;
pub const ENODATA: u16 = 61;
pub const EIOCBQUEUED: u16 = 529;
const ENOMEM: u16 = 12;
const EFAULT: u16 = 14;
const MAX_ERRNO: u64 = 4095;

/// The errno in a return value, or zero.
#[inline(always)]
pub const fn errno(value: u64, narrow: bool) -> u16 {
    let value = if narrow { value as i32 as u64 } else { value };
    let negated = value.wrapping_neg();
    if negated <= MAX_ERRNO {
        negated as u16
    } else {
        0
    }
}

/// The value for [`crate::count::Call::errno`]: zero for `retry`, [`MISSING`] for `missing`, and
/// otherwise `errno`.
#[inline(always)]
pub const fn outcome(errno: u16, retry: u16, missing: u16) -> u16 {
    if errno == 0 || errno == retry {
        0
    } else if errno == missing {
        MISSING
    } else {
        errno
    }
}

/// `VM_FAULT_RETRY`: the fault released the mmap lock to wait, and the kernel will try it again.
pub const FAULT_RETRY: u64 = 0x400;

/// The errno that stands for a page fault's result, or zero.
#[inline(always)]
pub const fn fault_errno(result: u64) -> u16 {
    const OUT_OF_MEMORY: u64 = 0x1;
    // SIGBUS, the two kinds of poisoned page, and SIGSEGV.
    const SIGNALS: u64 = 0x2 | 0x10 | 0x20 | 0x40;
    if result & SIGNALS != 0 {
        EFAULT
    } else if result & OUT_OF_MEMORY != 0 {
        ENOMEM
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_int_is_read_from_the_lower_half_of_its_register() {
        assert_eq!(errno(0xffff_fff6, true), ECHILD);
        assert_eq!(errno(0xdead_beef_0000_0000, true), 0);
        assert_eq!(errno(0xffff_fff6, false), 0);
    }

    #[test]
    fn only_the_last_page_of_addresses_holds_errors() {
        assert_eq!(errno(-2_i64 as u64, false), ENOENT);
        assert_eq!(errno(0xffff_8880_0000_1000, false), 0);
        assert_eq!(errno(301, true), 0);
    }

    #[test]
    fn retries_and_missing_names_are_no_errors() {
        assert_eq!(outcome(ECHILD, ECHILD, 0), 0);
        assert_eq!(outcome(ENOENT, 0, ENOENT), MISSING);
        assert_eq!(outcome(ENOENT, 0, 0), ENOENT);
        assert_eq!(outcome(0, 0, 0), 0);
    }

    #[test]
    fn locked_and_retried_faults_succeed() {
        assert_eq!(
            [0x200, 0x400, 0x2, 0x1].map(fault_errno),
            [0, 0, EFAULT, ENOMEM]
        );
    }
}
