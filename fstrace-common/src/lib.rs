//! What the probes and user space agree on: the layout of every map, and the pure logic that both
//! sides run or that is better tested outside the kernel.
//!
//! Terms that this crate and the probes use:
//!
//! - The *baseline* is the oldest kernel that the probes run on: Linux 5.5.
//! - An *owner* is whom a call is charged to, most often a process between two execs.
//! - A *target* is the server that a request goes to.
//! - A *doubling* is a range of latency from one power of two to the next.
//! - A *cell* is a map entry that counts alike calls within one doubling.
//! - A *generation* is one of two sets of cells. The probes fill one while user space drains the
//!   other.
//! - The *books* count the calls that entered and those that were lost, so that none goes missing
//!   unnoticed.
//! - A *frame* is the record of a call that a thread is in.
//! - A *place* is the file or directory that a call counts for: see [`files::place`].
//! - A *word* is eight bytes of a program's context: see [`probe::word`].

#![cfg_attr(not(test), no_std)]

pub mod bucket;
pub mod calibration;
pub mod constant;
pub mod count;
pub mod discovery;
pub mod files;
pub mod front;
pub mod fuse;
pub mod identity;
pub mod mark;
pub mod probe;
pub mod ptlrpc;
pub mod request;
pub mod settings;
pub mod sunrpc;
pub mod thread;
