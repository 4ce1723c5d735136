//! The ids of owners and mounts, and what the probes note of a process while it lives: its
//! ancestors, cgroups and job variables.

use bytemuck::{Pod, Zeroable};

/// Owner ids. The constants stand for no process. A process's id holds its pid, and is larger.
pub mod owner {
    pub const UNKNOWN: u64 = 1;
    pub const BACKGROUND: u64 = 2;
    pub const OVERFLOW: u64 = 3;

    /// The kernel's `PID_MAX_LIMIT`.
    const PID_BITS: u32 = 22;
    /// The two top bits tell the kind of owner.
    const KIND_SHIFT: u32 = 62;
    const PROCESS: u64 = 1;

    /// A process's id. It is unique without an atomic counter, as no pid is born or execs twice in
    /// a microsecond. The time wraps every 13 days, but a pid's former owner is forgotten within
    /// seconds.
    #[inline(always)]
    pub const fn new(now_ns: u64, pid: u32) -> u64 {
        let time = ((now_ns >> 10) << PID_BITS) & ((1 << KIND_SHIFT) - 1);
        PROCESS << KIND_SHIFT | time | pid as u64
    }

    /// The id for all requests that carry the job id with this hash.
    #[inline(always)]
    pub const fn of_request_job(hash: u64) -> u64 {
        hash | 1 << 63
    }

    /// The id for the requests of one user's processes in a job, which user space has numbered.
    pub const fn of_job(number: u32) -> u64 {
        1 << 32 | number as u64
    }

    pub const fn pid(owner: u64) -> Option<u32> {
        if owner >> KIND_SHIFT != PROCESS {
            return None;
        }
        Some((owner & ((1 << PID_BITS) - 1)) as u32)
    }
}

/// Values of [`Process::environment`]. Any other is the key of an [`Environment`].
pub mod environment {
    pub const UNKNOWN: u64 = 0;
    const OLDER: u64 = 1 << 63;

    /// The value for a process that is older than the probes. User space reads the environment of
    /// `pid` itself.
    #[inline(always)]
    pub const fn of_older(pid: u32) -> u64 {
        OLDER | pid as u64
    }

    pub const fn older_pid(environment: u64) -> Option<u32> {
        if environment & OLDER == 0 {
            return None;
        }
        Some(environment as u32)
    }

    #[inline(always)]
    pub const fn key(hash: u64) -> u64 {
        hash >> 1 | 1
    }
}

/// Values of [`Process::cgroups`]. Any other is the key of a [`CgroupPath`].
pub mod cgroup {
    /// The kernel has no such hierarchy, or the process is older than the probes.
    pub const NONE: u64 = 0;
    pub const UNKNOWN: u64 = u64::MAX;
}

/// How many cgroup hierarchies are noted: v2, then the v1 controllers that schedulers use.
pub const HIERARCHIES: usize = 5;
pub const ANCESTORS: usize = 24;

/// A live process, in a map keyed by its pid.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Process {
    pub owner: u64,
    /// The `task_struct` of its first thread.
    pub leader: u64,
    pub environment: u64,
    pub cgroups: [u64; HIERARCHIES],
    /// User space has been told of this owner.
    pub announced: u32,
    /// It or a child of it has used a traced file system, so user space is told of its exit.
    pub is_followed: u32,
    /// Pids, the parent's first. The chain ends at the first process that is older than the probes.
    pub ancestors: [u32; ANCESTORS],
}

/// Sent when an owner first touches a traced file system.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Announcement {
    pub process: Process,
    pub born_ns: u64,
    pub comm: [u8; 16],
    /// This name and the ids below are the calling thread's, as a client may make job ids of them.
    pub thread_comm: [u8; 16],
    pub tid: u32,
    pub uid: u32,
    pub fsuid: u32,
    pub fsgid: u32,
    /// The `flags` of the thread's `task_struct`.
    pub flags: u64,
}

/// Sent when a followed process exits, or a sibling of one. Its owner has been announced before.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Exit {
    pub owner: u64,
    pub time_ns: u64,
}

/// The most environment variables that can be looked for.
pub const VARIABLES: usize = 16;
/// A variable's name, with its `=`, fits in this.
pub const VARIABLE_NAME_BYTES: usize = 48;
/// A value is cut to this, with its NUL.
pub const VARIABLE_VALUE_BYTES: usize = 96;
/// An environment is read in pieces of at most this many bytes. No piece spans two variables.
pub const PIECE_BYTES: usize = 256;
pub const PIECES_PER_ROUND: u32 = 128;
/// The most rounds of one scan. Each round is a tail call, and the kernel allows 32.
pub const ROUNDS: u64 = 32;

/// An environment variable that is looked for. Its value goes in [`Environment::values`] at `slot`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Variable {
    pub slot: u32,
    /// The length of the name and its `=`.
    pub prefix_length: u32,
}

/// The job variables of an environment, and nothing else of it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Environment {
    /// How many variables were being looked for when the environment was read.
    pub known: u64,
    pub values: [[u8; VARIABLE_VALUE_BYTES]; VARIABLES],
}

/// A job id as a request carries it, ending in NUL.
pub type RequestJob = [u64; 4];

pub const CGROUP_DEPTH: usize = 16;

/// A cgroup's names from the leaf upwards, as far as the root's empty one.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CgroupPath {
    pub names: [[u8; 80]; CGROUP_DEPTH],
}

/// Mount ids. An id holds the mount's kind, which is an index into the loader's table of clients.
/// So user space knows the file system even of a mount that is gone before it looks.
pub mod mount {
    const KIND_BITS: u32 = 5;
    /// How many clients the loader's table may have.
    pub const KINDS: u32 = 1 << KIND_BITS;
    /// The set of kinds of a probe that serves every file system.
    pub const ALL_KINDS: u32 = u32::MAX;

    #[inline(always)]
    pub const fn new(now_ns: u64, superblock: u64, kind: u32) -> u32 {
        ((now_ns ^ superblock >> 8) as u32) << KIND_BITS | kind
    }

    #[inline(always)]
    pub const fn kind(mount: u32) -> u32 {
        mount % KINDS
    }

    /// Whether the mount is of one of `kinds`, which has a bit for each.
    #[inline(always)]
    pub const fn is_among(mount: u32, kinds: u32) -> bool {
        kinds >> kind(mount) & 1 != 0
    }

    /// The id for a request whose mount only its server can tell.
    #[inline(always)]
    pub const fn unplaced(kind: u32) -> u32 {
        kind
    }

    /// An id for the mount whose superblock's address is written in these hex digits. Lustre's
    /// server names end in such digits, and are all that a request tells of its mount.
    #[inline(always)]
    pub const fn of_address_digits(digits: [u64; 2], kind: u32) -> u32 {
        const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
        let first = digits[0].wrapping_mul(MIX);
        let hash = (first ^ first >> 32 ^ digits[1]).wrapping_mul(MIX);
        ((hash >> (32 + KIND_BITS)) as u32) << KIND_BITS | kind
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_NS: u64 = 86_400_000_000_000;
    /// Around each power of two, where a shifted time would wrap, and on the days that matter.
    fn uptimes() -> impl Iterator<Item = u64> {
        let powers = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]);
        powers.chain([27 * DAY_NS, 400 * DAY_NS, u64::MAX])
    }

    #[test]
    fn a_process_keeps_its_pid_at_any_uptime() {
        for now_ns in uptimes() {
            for pid in [1, 2, 3, 4_194_303] {
                let id = owner::new(now_ns, pid);
                assert_eq!(owner::pid(id), Some(pid), "at {now_ns}");
                assert_ne!(id, owner::new(now_ns.wrapping_add(1024), pid));
            }
        }
    }

    #[test]
    fn no_other_owner_has_a_pid() {
        let jobs = uptimes().map(owner::of_request_job);
        let jobs = jobs.chain([0, u32::MAX].map(owner::of_job));
        for id in jobs.chain([owner::UNKNOWN, owner::BACKGROUND, owner::OVERFLOW]) {
            assert_eq!(owner::pid(id), None, "{id:#x}");
        }
    }

    #[test]
    fn an_environments_key_is_never_one_of_the_special_values() {
        for key in uptimes().map(environment::key) {
            assert_ne!(key, environment::UNKNOWN);
            assert_eq!(environment::older_pid(key), None);
        }
        let older = environment::of_older(u32::MAX);
        assert_eq!(environment::older_pid(older), Some(u32::MAX));
    }

    #[test]
    fn a_mount_keeps_its_file_system_at_any_uptime() {
        for now_ns in uptimes() {
            for kind in 0..mount::KINDS {
                assert_eq!(mount::kind(mount::new(now_ns, u64::MAX, kind)), kind);
                assert_eq!(
                    mount::kind(mount::of_address_digits([now_ns; 2], kind)),
                    kind
                );
            }
        }
    }
}
