//! The running kernel: its types and symbols, and loading and attaching the probes.
//!
//! All of user space's `unsafe` is in this module.

pub mod access;
mod attach;
#[cfg(test)]
mod baseline_tests;
mod btf;
mod call_sites;
pub mod heap;
mod loader;
pub mod lockdown;
mod maps;
mod module;
mod object;
mod offsets;
pub mod other_runs;
mod peek;
mod registers;
mod spawn;
mod symbols;
mod sys;
mod tracefs;

pub use attach::{Link, UserFunction};
#[cfg(test)]
pub use btf::builder::Builder as BtfBuilder;
pub use btf::{Btf, Prototype, Shape};
pub use call_sites::{CallSite, call_sites};
pub use loader::{Description, Diagnostics, Hook, Loader, Program, Sizes, Words};
pub use maps::Maps;
pub use module::ModuleLoad;
pub use object::ProgramName;
pub use offsets::offsets;
pub use peek::{KernelMemory, Peeker};
pub use registers::Context;
pub use spawn::{Credentials, Gate, hold_before_exec};
pub use symbols::{KernelFunction, Lookup, Symbols};
pub use sys::monotonic_ns;
pub use tracefs::{Pool, Tracefs};
