//! The running kernel: its types and symbols, and loading and attaching the probes.
//!
//! All of user space's `unsafe` is in this module.

pub mod access;
mod attach;
#[cfg(test)]
mod baseline_tests;
mod btf;
mod call_sites;
#[cfg(all(target_arch = "x86_64", any(target_env = "musl", test)))]
mod copy;
mod event_format;
pub mod heap;
mod hook;
mod inode_table;
mod layout_check;
mod loader;
pub mod lockdown;
mod maps;
mod memory;
mod module;
mod mount_watch;
mod object;
mod offsets;
pub mod open_files;
pub mod other_runs;
mod own_file;
mod pool;
pub mod preemption;
pub mod procfs;
mod return_sites;
mod skipped;
mod spawn;
mod specialise;
mod symbols;
mod sys;
mod syscall_layout;
mod tracefs;

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

pub use attach::{Link, UserFunction};
#[cfg(test)]
pub use btf::builder::Builder as BtfBuilder;
pub use btf::types::MemberType;
pub use btf::{Btf, KernelTypes, Prototype, Shape};
pub use call_sites::{CallSite, call_sites};
pub use event_format::EventFormat;
pub use hook::{BtfFunction, Hook};
pub use inode_table::find_inode_table;
pub use layout_check::{check_constants, check_layout};
pub use loader::{ProbeLoader, Program, ProgramSpec, Words};
pub use maps::{HashTable, Maps, Marks};
pub use memory::{KernelMemory, KernelReader};
pub use module::ModuleLoad;
pub use mount_watch::MountWatch;
pub use object::ProgramName;
pub use offsets::{alias_link, offsets};
pub use pool::{Pool, PoolLayout};
pub use return_sites::return_sites;
pub use spawn::{Credentials, Gate, hold_before_exec};
pub use symbols::{KernelFunction, Symbols};
pub use sys::monotonic_ns;
pub use syscall_layout::{SyscallCalibration, SyscallLayout};
pub use tracefs::Tracefs;

/// Keeps the name of a function, module or file system for the rest of the run, once however often
/// it is met.
pub fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(name).copied().unwrap_or_else(|| {
        let kept = String::leak(name.to_owned());
        names.insert(kept);
        kept
    })
}
